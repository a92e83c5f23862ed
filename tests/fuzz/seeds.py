"""Makes each fuzz target's seeds from the tests' own programs. Small ones mutate best."""
import json
import struct
from pathlib import Path
from typing import Callable, Iterator

import harness
import paths
import synthetic
from elf_tools import NAMES, tool
from oracle.matrix import NO_TABLES

COMPACT = ("-shared", "-fPIC", "-w", "-Wl,--build-id,-z,noseparate-code,-z,max-page-size=16",
           "-Wl,-z,common-page-size=16,-z,norelro")
COMPILERS = (("x86_64-linux-gnu-gcc",), ("aarch64-linux-gnu-gcc",),
             ("arm-linux-gnueabihf-gcc", "-mthumb"), ("arm-linux-gnueabihf-gcc", "-marm"))
TABLES = (("-funwind-tables",), (*NO_TABLES, "-g1"), (*NO_TABLES, "-s"))
# What compilers seldom write. The escapes are the CFA of a PLT, and two registers by expression.
RARE_CFI = """.cfi_startproc; .cfi_signal_frame; .cfi_remember_state; .cfi_register 3, 12
.cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
.cfi_escape 0x10, 6, 2, 0x76, 0, 0x16, 13, 5, 0x77, 0x78, 0x06, 0x23, 8
.fill 64, 1, 0x90; .cfi_restore_state; .cfi_val_offset 6, -16; .cfi_undefined 14
.fill 255, 1, 0x90; ret; .cfi_endproc
"""
GO_FUNCTIONS = 16
GO_TABLE_BYTES = 800


def compiled(work: Path, compiler: tuple[str, ...], source: Path, *flags: str) -> bytes:
    tool(*compiler, "-O2", *COMPACT, source, "-o", work / "seed.so", *flags)
    return (work / "seed.so").read_bytes()


def go_start(work: Path) -> Path:
    """Assembly with the first functions of a Go program, and just their part of its tables."""
    tool("go", "build", "-o", work / "go", NAMES / "methods.go")
    tool("objcopy", f"--dump-section=.gopclntab={work}/table", f"--dump-section=.text={work}/text",
         work / "go")
    table = (work / "table").read_bytes()
    *parts, functions = struct.unpack_from("<5Q", table, 32)
    rows = list(struct.unpack_from(f"<{2 * GO_FUNCTIONS + 2}I", table, functions))
    records = table[functions + rows[1]:functions + rows[-1]]
    rows[1::2] = [offset - rows[1] + 4 * len(rows) for offset in rows[1::2]]
    (work / "table").write_bytes(b"".join([
        table[:8], struct.pack("<8Q", GO_FUNCTIONS, 0, 0,
                               *(72 + GO_TABLE_BYTES * i for i in range(5))),
        *(table[start:start + GO_TABLE_BYTES] for start in parts),
        struct.pack(f"<{len(rows)}I", *rows), records]))
    (work / "go.s").write_text(f'.text\n.incbin "{work}/text", 0, {rows[-2]}\n'
                               f'.section .gopclntab, "a"\n.incbin "{work}/table"\n')
    return work / "go.s"


def binary(work: Path) -> Iterator[bytes]:
    for compiler in COMPILERS:
        tool(*compiler, "-O2", "-fPIC", "-w", "-E", paths.TESTS / "oracle" / "workload.c",
             "-o", work / "workload.i")
        for tables in TABLES:
            yield compiled(work, compiler, work / "workload.i", *tables)
    yield compiled(work, COMPILERS[0], paths.PROGRAMS / "chain.c", *TABLES[1], "-gz")
    yield compiled(work, ("x86_64-linux-gnu-g++",), NAMES / "templates.cc")
    (work / "rare.s").write_text(RARE_CFI)
    for source in (work / "rare.s", go_start(work)):
        yield compiled(work, COMPILERS[0], source, "-nostdlib", "-Wl,-z,noexecstack")


def recording(work: Path) -> Iterator[bytes]:
    """Page faults come in the same small number however fast the machine is."""
    output = work / "perf.data"
    for options in (["-o", output], ["-o", output, "-z", "--buildid-mmap"], ["-o", "-"],
                    ["-o", "-", "-e", "minor-faults", "-d", "--sample-cpu"]):
        harness.run(["sh", "-c", '"$@" | cat >"$0"', work / "piped", "perf", "record", "-qNB",
                     "--no-bpf-event", "-e", "page-faults", "-c", "25", "--call-graph=dwarf,256",
                     *options, "--", "sh", "-c", "(:); :"])
        yield (work / "piped").read_bytes() or output.read_bytes()


def stream(_: Path) -> Iterator[bytes]:
    tasks = {"pid": 7, "comm": "a*", "unit": "web", "cgroup": "/a", "container": "c", "pod": "n/p"}
    for request in (
            {"op": "status"}, {"op": "steps", "reason": "whole", "function": "f"},
            {"op": "subscribe", "filter": tasks | {"kind": "off-cpu"}, "after": 3, "detail": True},
            {"op": "subscribe", "interval_ms": 100, "duration_ms": 500, "threads": False},
            {"op": "history", "since_ms": 1, "until_ms": 2, "max_windows": 3, "filter": {}},
            {"op": "attach", "pid": 1, "on_exec": True, "event": "cycles:upp", "frequency": 9},
            {"op": "attach", "machine": True, "kind": "wall", "name": "é", "progress": True},
            {"op": "attach", "cgroup": "/a", "unit": "web"},
            {"op": "name", "path": "a", "addresses": [1]}):
        yield b"R" + json.dumps(request).encode() + b'\r\n{"op":"stop"}\n'
    yield b"M1000 80 first\n0x1040 40 LazyCompile:*f a.js:1\r\n1100 100 _ZN1a1bEv\n1100 10 again\n"

    def record(kind: int, time_ns: int, body: bytes) -> bytes:
        return struct.pack("<IIQ", kind, 16 + len(body), time_ns) + body
    yield b"".join([
        b"D", struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 1, 0, 0),
        record(0, 100, struct.pack("<2I4Q", 1, 1, 0x1000, 0x1000, 32, 1) + b"f\0" + bytes(32)),
        record(0, 900, struct.pack("<2I4Q", 1, 1, 0x1010, 0x1010, 8, 2) + b"_RNvC1a1g\0"),
        record(1, 1500, struct.pack("<2I5Q", 1, 1, 0x1100, 0x1000, 0x1100, 32, 1))])


def profile(work: Path) -> Iterator[bytes]:
    stacks = {"web;main;parse_[i];read_[k]": 3, "db;[incomplete:no-rule];query_[j]": 2}
    yield synthetic.write_folded(work / "seed", stacks).read_bytes()
    yield b"\xef\xbb\xbf# comment\r\n{main};a b;<c>&\"\xc3\xa9 1.5\r\n\r\napp;wait;[sleeping] 2e3"
    yield synthetic.write_saved(work / "seed", [stacks, {"web;main": 1}]).read_bytes()
    yield (paths.TESTS / "exporters" / "version1.json").read_bytes()
    window = {"type": "window", "seq": 1, "start_ms": 1000, "end_ms": 2000, "kind": "off-cpu",
              "count_unit": "microseconds", "period_ns": 1000, "samples": 5, "lost": 1,
              "stacks": [{"stack": "web;main;f", "count": 5, "pid": 7, "unit": "web.service"}]}
    yield "\n".join(map(json.dumps, [window, {"type": "missed"}, window | {"seq": 3}])).encode()


TARGETS: dict[str, Callable[[Path], Iterator[bytes]]] = {
    make.__name__: make for make in (binary, recording, stream, profile)}


def write(target: str, work: Path, corpus: Path) -> list[Path]:
    corpus.mkdir(parents=True, exist_ok=True)
    files = []
    for number, seed in enumerate(TARGETS[target](work)):
        files.append(corpus / f"seed-{number}")
        files[-1].write_bytes(seed)
    return files
