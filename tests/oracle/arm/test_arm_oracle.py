"""A slice of the Arm oracle, and the analysis against the CFI of large libraries."""
import re
from collections import Counter

import pytest

import harness
from guest import cross
from oracle.arm.matrix import STEPPER, Case, run, share_of_possible
from oracle.matrix import faults, share, total

pytestmark = pytest.mark.plain

ENTRY = "--from-entry"
# Between loading lr and loading sp, glibc's longjmp on aarch64 holds no return address.
LONGJMP_INSTRUCTIONS = 10


@pytest.mark.parametrize("case", [
    Case("pac", "clang", page_size=65536, options=(ENTRY, "--signal-every=997")),
    Case("aarch64", level="-Os", tables="none", link="static", options=("--follow-thread",)),
    Case("thumb", options=(ENTRY, "--follow-thread")),
    Case("thumb", "clang", frame_pointers=True, tables="debug_frame", link="static"),
    Case("arm", tables="none", link="static", options=("--signal-every=997",)),
    Case("thumb", "clang", tables="none", options=(ENTRY, "--signal-every=151")),
    Case("arm", frame_pointers=True, tables="none", extra=("-mapcs-frame",)),
], ids=str)
def test_every_instruction(case, tmp_path):
    report = run(case, tmp_path / "program")
    cfi, no_cfi = report["cfi"], report["no_cfi"]
    assert total(cfi) + total(no_cfi) > 10_000
    assert cfi["wrong"] == no_cfi["wrong"] == 0, faults(report, "wrong")
    assert cfi["marked"] <= LONGJMP_INSTRUCTIONS * (case.arch == "arm64"), faults(report)
    assert share(no_cfi, "right") >= 99, faults(report)


def test_a_throw_is_unwound_until_libgcc_erases_its_caller(tmp_path):
    counts = run(Case("thumb", source="exceptions.cc"), tmp_path / "program")["no_cfi"]
    assert counts["wrong"] == 0
    assert share(counts, "right") >= 85 and share_of_possible(counts) >= 97


@pytest.mark.parametrize("arch, name", [("armhf", "libubsan.so.1"), ("arm64", "libm.so.6")])
def test_analysis_agrees_with_cfi(arch, name):
    triplet = cross.TRIPLETS[arch]
    library = f"/usr/{triplet}/lib/{name}"
    listing = harness.run([f"{triplet}-objdump", "-d", "-j", ".text", library]).stdout
    # Thumb instructions are listed in halfwords, and data as directives.
    addresses = [f"{int(address, 16) | (len(word) == 4):x}" for address, word
                 in re.findall(r"^ +(\w+):\t(\w+) [^\t]*\t[^.]", listing, re.MULTILINE)][::5]
    lines = harness.run([STEPPER.with_name("compare"), library],
                        input="\n".join(addresses)).stdout.splitlines()
    counts = Counter(line.split()[0] for line in lines)
    assert counts["same"] > 5000
    assert counts["other"] + counts["mode"] <= 0.0005 * counts["same"], counts
    assert counts["none"] <= 0.001 * counts["same"], counts
    assert counts["start"] <= (0.03 if arch == "armhf" else 0.25) * counts["same"], counts
