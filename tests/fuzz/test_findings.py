"""What fuzzing has found, each rebuilt as the smallest input that shows it."""
import json
import struct

import pytest

import paths
from elf_tools import tool
from harness import profctl, run

SAMPLE_FIELDS = 0x2 | 0x4 | 0x100 | 0x1000 | 0x2000  # TID, TIME, PERIOD, REGS_USER, STACK_USER
LOST, SAMPLE, ATTRIBUTES = 2, 9, 64


def record(kind, body):
    return struct.pack("<IHH", kind, 0, 8 + len(body)) + body


def recording(*records):
    """In the piped form, of cpu-clock."""
    attributes = struct.pack("<IIQQQ", 1, 128, 0, 1000, SAMPLE_FIELDS).ljust(128, b"\0")
    return b"".join([b"PERFILE2", struct.pack("<Q", 16), record(ATTRIBUTES, attributes), *records])


def sample(period=1000, time_ns=1):
    return record(SAMPLE, struct.pack("<IIQQQQ", 7, 7, time_ns, period, 0, 0))


def saved(tmp_path, content):
    """The input as a saved profile, which must itself be readable."""
    (tmp_path / "input").write_bytes(content)
    profctl("export", tmp_path / "input", "-o", tmp_path / "saved.json")
    return json.loads(profctl("export", tmp_path / "saved.json", "--format", "json").stdout)


@pytest.mark.parametrize("records", [[sample(), record(LOST, struct.pack("<QQ", 0, 2**64 - 1))],
                                     [sample(period=2**64 - 1)]], ids=["lost", "period"])
def test_an_absurd_number_in_a_recording_does_not_cost_its_samples(tmp_path, records):
    assert saved(tmp_path, recording(*records))["windows"][0]["samples"] == 1


@pytest.mark.parametrize("text, total", [(f"a {2**64 - 1}\n", 2**64), ("a 1e20\n" * 2, 1e20)])
def test_the_largest_counts_can_be_saved_and_read_again(tmp_path, text, total):
    assert saved(tmp_path, text.encode())["windows"][0]["samples"] == pytest.approx(total)


def test_an_fde_that_wraps_around_memory_is_not_read_from_end_to_end(tmp_path):
    source, library = tmp_path / "loop.s", tmp_path / "loop.so"
    source.write_text(".cfi_startproc; 1: .fill 998, 1, 0x90; jmp 1b; .cfi_endproc\n")
    tool("x86_64-linux-gnu-gcc", "-shared", "-nostdlib", source, "-o", library)
    content = bytearray(library.read_bytes())
    size_at = content.index(struct.pack("<IB", 1003, 0), content.index(b"zR\0"))
    struct.pack_into("<ii", content, size_at - 4, 0x1000_0000, -1)
    library.write_bytes(content)
    assert run([paths.BUILD / "tests/fuzz/binary", library], timeout=20).stdout.strip().isdigit()
