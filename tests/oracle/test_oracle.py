"""A slice of the oracle's matrix, with each choice in it at least once."""
import platform

import pytest

from oracle.matrix import Case, faults, run, share, total

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64",
                                reason="the guest tests step Arm programs")
ENTRY = "--from-entry"
HARDENED = ("-fstack-clash-protection", "-fstack-protector-strong", "-fcf-protection")


def plain(*arguments, **settings):
    return pytest.param(Case(*arguments, **settings), marks=pytest.mark.plain)


@pytest.mark.parametrize("case", [
    Case("gcc", "-O2", options=(ENTRY, "--signal-every=151")),
    Case("gcc", "-Os", link="static", linker="mold", libc="musl", tables="none"),
    plain("clang", "-O0", True, "non-pie", "lld", options=(ENTRY, "--bare")),
    plain("clang", "-O2", linker="mold", tables="debug_frame"),
    plain("clang", "-Os", True, "static", tables="none"),
    plain("gcc", "-O2", True, tables="none", extra=HARDENED),
    plain("gcc", "-O0", libc="musl", options=()),
], ids=str)
def test_right_at_every_instruction(case, tmp_path):
    report = run(case, tmp_path / "program")
    cfi, no_cfi = report["cfi"], report["no_cfi"]
    assert total(cfi) + total(no_cfi) > 10_000
    assert cfi["right"] == total(cfi), faults(report)
    assert no_cfi["wrong"] == 0 and share(no_cfi, "right") >= 99, faults(report)


@pytest.mark.parametrize("case, most_marked", [
    (Case(source="exceptions.cc", frame_pointers=True), 12),
    (Case(arguments=("coroutines",)), 40),
], ids=["exceptions", "coroutines"])
@pytest.mark.plain
def test_only_the_moment_of_changing_stacks_is_marked(case, most_marked, tmp_path):
    report = run(case, tmp_path / "program")
    assert report["cfi"]["right"] > 4000
    assert report["cfi"]["wrong"] == report["no_cfi"]["wrong"] == 0, faults(report, "wrong")
    assert report["cfi"]["marked"] <= most_marked, faults(report)


def test_skewed_samples_are_repaired(tmp_path):
    skewed = run(Case(options=(ENTRY, "--skew")), tmp_path / "program")["skewed"]
    assert total(skewed) > 10_000
    assert share(skewed, "right") >= 95 and share(skewed, "wrong") < 0.1, skewed
