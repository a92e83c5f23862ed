"""profctl diff, on files."""
import random
import re
from collections import Counter

import pytest

from exporters import profctl
from exporters.test_formats import svg_frames
from synthetic import write_folded, write_saved


def changes(text):
    """The table of changes in self, as {function: (before, after, ratio)}."""
    table = text.partition("(self, in")[2].partition("\n\n")[0].splitlines()[1:]
    return {name: (float(before), float(after), ratio)
            for before, after, _, ratio, name in (row.split(None, 4) for row in table)}


def diff(tmp_path, before, after, *arguments, **after_fields):
    return profctl("diff", write_saved(tmp_path / "a.json", [before]),
                   write_saved(tmp_path / "b.json", [after], **after_fields), *arguments).stdout


def test_uniform_doubling_shows(tmp_path):
    text = diff(tmp_path, {"app;f": 300, "app;g": 200}, {"app;f": 600, "app;g": 400})
    assert "cores: 0.500 before, 1.000 after (+100.0%)" in text
    assert "500 ms before, 1.00 s after" in text
    assert changes(text) == {"f": (0.3, 0.6, "+100%"), "g": (0.2, 0.4, "+100%")}


def test_rate_and_length_are_not_changes(tmp_path):
    text = diff(tmp_path, {"app;f": 900}, {"app;f": 270}, period_ns=10_000_000, window_ms=3000)
    assert "0.900 before, 0.900 after" in text and "No function changed" in text


def test_folded_files_compare_shares(tmp_path):
    text = profctl("diff", write_folded(tmp_path / "a", {"app;f": 500, "app;g": 500}),
                   write_folded(tmp_path / "b", {"app;f": 1500, "app;g": 500})).stdout
    assert "shares" in text and "1,000 samples" in text and "2,000 samples" in text
    assert changes(text) == {"f": (50, 75, "+50%"), "g": (50, 25, "-50%")}


@pytest.mark.parametrize("unit", [1, 1_001_001])
def test_noise_is_left_out_and_a_real_change_is_not(unit, tmp_path):
    rng = random.Random(7)
    stacks = [f"app;main;f{i}" for i in range(500)]
    weights = [1 / (i + 1) for i in range(500)]

    def sample(name):
        counts = Counter(rng.choices(stacks, weights, k=20_000))
        return write_folded(tmp_path / name, {stack: n * unit for stack, n in counts.items()})

    for _ in range(5):
        assert changes(profctl("diff", sample("a"), sample("b")).stdout) == {}
    weights[20] *= 2
    assert list(changes(profctl("diff", tmp_path / "a", sample("b")).stdout)) == ["f20"]


def test_differences_between_builds_are_not_changes(tmp_path):
    pairs = [("libz.so.1.2+0x1a2b0;libz.so.1.2+0x40", "libz.so.1.3+0x1c000"), ("0x7f01", "0x7f99"),
             ("main;scan_[i]", "main;scan"), ("main;load;peek_[i];read", "main;load;read"),
             ("parse.isra.0", "parse"), ("run [clone .cold]", "run"),
             ("hash;hash.constprop.0.part.3", "hash.cold"), ("walk.llvm.123", "walk.lto_priv.0"),
             ("map::h0123456789abcdef", "map::hfedcba9876543210")]
    sides = [{f"app;{name}": 1000 for name in names} for names in zip(*pairs)]
    assert "No function changed" in diff(tmp_path, *sides, build_id="ff")
    lines = diff(tmp_path, *sides, "--format", "folded", build_id="ff").splitlines()
    assert [line.endswith(" 1000 1000") for line in lines] == [True] * len(pairs)


def test_offsets_within_one_build_are_functions(tmp_path):
    text = diff(tmp_path, {"app;libz.so+0x10": 1000}, {"app;libz.so+0x20": 1000})
    assert set(changes(text)) == {"libz.so+0x10", "libz.so+0x20"}


def test_names_that_only_look_like_suffixes_differ(tmp_path):
    text = diff(tmp_path, {"app;main.part": 1000}, {"app;main.partition": 1000})
    assert set(changes(text)) == {"main.part", "main.partition"}


def test_graph_shows_what_vanished_and_what_is_new(tmp_path):
    sides = {"app;same": 500, "app;old": 500}, {"app;same": 505, "app;young": 500}
    assert {name: row[2] for name, row in changes(diff(tmp_path, *sides)).items()} == {
        "old": "gone", "young": "new"}
    frames = {title.split()[0]: frame
              for title, frame in svg_frames(diff(tmp_path, *sides, "--format", "svg")).items()}
    assert frames["old"]["width"] == frames["young"]["width"]
    warmth = {name: int(frame["fill"][1:3], 16) - int(frame["fill"][5:], 16)
              for name, frame in frames.items()}
    assert warmth["old"] < -50 and abs(warmth["same"]) < 10 and warmth["young"] > 50
    assert re.search("^app;old 500 0$", diff(tmp_path, *sides, "--format", "folded"), re.M)


def test_what_cannot_be_compared(tmp_path):
    cpu = write_saved(tmp_path / "cpu.json", [{"app;f": 1}])
    wall = write_saved(tmp_path / "wall.json", [{"app;f": 1}], kind="wall")
    assert "different things" in profctl("diff", cpu, wall, code=1).stderr
    assert "BEFORE and AFTER" in profctl("diff", cpu, code=2).stderr
    assert "not json" in profctl("diff", cpu, cpu, "-o", tmp_path / "d.json", code=2).stderr
    assert "No such file" in profctl("diff", cpu, "../missing.json", code=5).stderr
