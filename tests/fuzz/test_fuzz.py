"""Keeps the fuzz targets working: each of their seeds must get all the way through its parser."""
import random

import pytest

import harness
import paths
from fuzz import seeds


ROUNDS = 150


def damaged(seed, rng):
    """Hits one neighbourhood, so that the rest still leads there."""
    content = bytearray(seed.read_bytes())
    start = rng.randrange(len(content))
    for _ in range(rng.choice([1, 4, 30])):
        content[(start + rng.randrange(256)) % len(content)] = rng.randrange(256)
    return content[:start] if rng.random() < 0.1 else content


def yields(target, files):
    return list(map(int, harness.run([paths.BUILD / "tests/fuzz" / target, *files]).stdout.split()))


@pytest.mark.parametrize("target", seeds.TARGETS)
def test_seeds_are_understood_and_damage_is_survived(target, tmp_path, request):
    if target == "recording":
        request.getfixturevalue("root")
    files = seeds.write(target, tmp_path, tmp_path / "corpus")
    found = yields(target, files)
    assert len(found) == len(files) and all(found), found

    rng = random.Random(1)
    inputs = [tmp_path / f"damaged-{number}" for number in range(ROUNDS)]
    for path in inputs:
        path.write_bytes(damaged(rng.choice(files), rng))
    assert len(yields(target, inputs)) == ROUNDS
