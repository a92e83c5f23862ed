"""Exact chains, through the real daemon, from each source of rules."""
import os
import platform
import shutil
import subprocess

import pytest

import harness
import scenes
from paths import PROGRAMS

pytestmark = [pytest.mark.usefixtures("root"),
              pytest.mark.skipif(platform.machine() != "x86_64", reason="guests cover Arm")]

SOURCES = PROGRAMS / "unwinding"
CHAIN = ("main", "outer", "middle", "inner")
NO_TABLES = "-fno-asynchronous-unwind-tables"


def assert_only_chain(stacks, chain, root="_start"):
    through = stacks.through(chain[-1])
    assert through.total() >= 20
    assert stacks.chains(chain[0], chain[-1]) == {chain}
    assert {stack[1] for stack in through} == {root}


def test_assembly_with_no_or_wrong_cfi(build):
    stacks = harness.record([build("unwinding/assembly.c"), 200])
    assert_only_chain(stacks, ("main", "realigned", "pushes", "wrong_cfi", "helper"))
    assert not stacks.incomplete()


@pytest.mark.parametrize("flags, compiler", [
    ((NO_TABLES,), "gcc"),
    ((NO_TABLES, "-O0"), "clang"),
    ((NO_TABLES, "-static"), "musl-gcc"),
    ((NO_TABLES, "-g"), "gcc"),
    (("-Wl,--no-eh-frame-hdr",), "gcc"),
], ids=["no tables", "no tables at -O0", "musl", ".debug_frame", "no .eh_frame_hdr"])
def test_tables(build, flags, compiler):
    assert_only_chain(harness.record([build("chain.c", *flags, compiler=compiler), 100]), CHAIN)


@pytest.mark.parametrize("place", ["zlib", "zlib-gnu", "debug file"])
def test_debug_frame_says_what_the_code_cannot(build, tmp_path, place):
    program = shutil.copy(build("unwinding/debug_frame.c", NO_TABLES, "-g"), tmp_path)
    if place == "debug file":
        subprocess.run(["objcopy", "--only-keep-debug", program, f"{program}.debug"], check=True)
        harness.run(["objcopy", "-g", f"--add-gnu-debuglink={program}.debug", program])
    else:
        subprocess.run(["objcopy", f"--compress-debug-sections={place}", program], check=True)
    assert_only_chain(harness.record([program]), ("main", "opaque", "inner"))


def test_code_that_nothing_explains_is_marked(build):
    stacks = harness.record([build("unwinding/debug_frame.c", NO_TABLES, "-s", "-g")])
    assert stacks.whole_share() < 0.2
    assert "[incomplete:no-rule]" in {stack[1] for stack in stacks.incomplete()}


@pytest.mark.parametrize("kind", ["makecontext", "zero"])
def test_a_coroutine_ends_at_its_own_root(build, kind):
    stacks = harness.record([build("unwinding/coroutines.c"), kind, 100]).through("inner")
    assert stacks.total() >= 20 and not stacks.incomplete()
    assert stacks.chains("task", "inner") == {("task", "inner")}
    assert {stack.index("task") for stack in stacks} == {2 if kind == "makecontext" else 1}


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
@pytest.mark.parametrize("rbp", ["-DUSES_RBP", "-DLEAVES_RBP"])
def test_generated_code_without_a_frame_pointer(build, flag, rbp):
    stacks = harness.record([build("unwinding/generated.c", flag, rbp)])
    assert_only_chain(stacks, ("main", "call_generated", "[jit]_[j]"))


@pytest.mark.plain
def test_stripped_go(tmp_path):
    program = harness.go_build(SOURCES, tmp_path / "stacks", "-ldflags=-s -w", "stacks.go")
    stacks = harness.record([program, 200])
    assert_only_chain(stacks, ("runtime.main", "main.main", "main.compute", "main.inner"),
                      root="runtime.goexit")
    for callee in "runtime.systemstack", "time.now":
        across = stacks.through(callee).through("main.main")
        assert any(stack[-1] != callee for stack in across), f"nothing under {callee}"
    assert stacks.whole_share() >= 0.98


@pytest.mark.plain
def test_go_to_c_and_back(tmp_path):
    stacks = harness.record([harness.go_build(SOURCES / "cgo", tmp_path / "cgo"), 200])
    chains = {tuple(frame for frame in chain if not frame.startswith(("runtime.", "_cgo")))
              for chain in stacks.chains("main.main", "c_spin")}
    into_c = ("main.main", "main._Cfunc_c_outer", "c_outer")
    assert chains == {(*into_c, "c_spin"),
                      (*into_c, "goCallback", "crosscall2", "main.goCallback",
                       "main._Cfunc_c_spin", "c_spin")}
    assert {stack[1] for stack in stacks.through("c_spin")} == {"runtime.goexit"}


@pytest.mark.plain
@pytest.mark.parametrize("tiers, whole", [("", 0.97), ("--no-opt", 0.9),
                                          ("--no-opt --no-sparkplug", 0.75)])
def test_node_skips_no_caller(tmp_path, tiers, whole):
    stacks = harness.record(["sh", "-c", 'echo $$ >pid; exec "$@"', "sh", *scenes.NODE,
                             *tiers.split(), SOURCES / "calls.js", 500], "-F", 4999, cwd=tmp_path)
    os.unlink(f"/tmp/perf-{int((tmp_path / 'pid').read_text())}.map")
    scenes.check_script_calls(stacks)
    assert stacks.whole_share() >= whole
