"""JIT code is named from perf maps and jitdumps. Each test has a /tmp of its own."""
import platform
import shutil

import pytest

import harness
import paths
from elf_tools import tool

pytestmark = pytest.mark.usefixtures("root")


@pytest.fixture(scope="module")
def tiny_jit(build):
    if platform.machine() != "x86_64":
        pytest.skip("the tiny runtime writes x86-64 code")
    return build("names/tiny_jit.c")


def record_contained(script, directory):
    """Runs a script as PID 1 of a namespace, in `directory`, with an empty /tmp."""
    return harness.record(["unshare", "--mount", "--pid", "--fork", "sh", "-ec",
                           f"cd {directory}; mount -t tmpfs none /tmp; {script}"])


def jit_leaves(stacks):
    leaves = harness.Stacks()
    for stack, count in stacks.items():
        if stack[-1].endswith("_[j]"):
            leaves[stack[-1].removesuffix("_[j]")] += count
    return leaves


@pytest.mark.threaded
@pytest.mark.parametrize("steps", ["map first second", "dump /tmp first second",
                                   "map first second unlink", "map first fork - map second"])
def test_address_that_is_reused(tiny_jit, steps):
    leaves = jit_leaves(record_contained(f"exec ./tiny_jit {steps}", tiny_jit.parent))
    assert leaves.keys() - {"[jit]"} == {"first", "second"}
    assert leaves["second"] > 30 and leaves["first"] > 30
    assert 0.4 < leaves["first"] / leaves["second"] / (2 if "fork" in steps else 1) < 2.5


def test_two_roots_on_one_directory_have_their_own_maps(tiny_jit, build):
    stacks = record_contained("""
        mkdir -p /tmp/jail/tmp; cp tiny_jit /tmp/jail; cd /tmp
        for name in first second; do
            mkdir $name; mount --bind jail $name; mount -t tmpfs none $name/tmp
            /usr/sbin/chroot $name /tiny_jit map $name &
        done; wait""", build("names/tiny_jit.c", "-static").parent)
    assert jit_leaves(stacks).keys() == {"first", "second"}


def test_awkward_name_is_one_frame(tiny_jit):
    stacks = record_contained("exec ./tiny_jit map 'La/B;::run x'", tiny_jit.parent)
    assert stacks.most_common(1)[0][0][-2:] == ("main", "La/B:::run x_[j]")


@pytest.mark.parametrize("preparation, name", [
    ("cp /tmp/names $map", "planted"),
    ("ln -s /tmp/names $map", "planted"),
    ("cp /tmp/names $map; touch -d '1 minute ago' $map", "[jit]"),
    ("cp /tmp/names $map; chown 4242 $map", "[jit]"),
    ("chmod 600 /tmp/names; ln -s /tmp/names $map", "[jit]"),
    ("mkfifo $map", "[jit]"),
    ("ln -s /dev/zero $map", "[jit]"),
], ids=["plain", "link", "stale", "another user's", "unreadable", "fifo", "device"])
def test_map_must_be_the_targets_own(tiny_jit, preparation, name):
    stacks = record_contained(
        f"map=/tmp/perf-1.map; echo 10000000 10 planted >/tmp/names; {preparation}; "
        f"exec {' '.join(harness.AS_NOBODY)} ./tiny_jit -", tiny_jit.parent)
    assert jit_leaves(stacks).keys() == {name}


@pytest.mark.parametrize("option", ["--perf-basic-prof", "--perf-prof"])
def test_node(tmp_path, option):
    script = "function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2) }"
    leaves = jit_leaves(record_contained(
        f"exec {shutil.which('node')} {option} -e '{script}; fibonacci(36)'", tmp_path))
    assert leaves.where(lambda name: "fibonacci" in name).total() > 0.9 * leaves.total() > 20


@pytest.mark.plain
def test_jvm(tmp_path):
    tool("javac", "-d", tmp_path, paths.PROGRAMS / "names/Hot.java")
    stacks = record_contained(
        f"exec {shutil.which('java')} -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
        "-XX:+PreserveFramePointer -cp /proc/self/cwd Hot", tmp_path)
    leaves = jit_leaves(stacks)
    assert leaves.most_common(1)[0][0] == "int Hot.fibonacci(int)"
    assert leaves["[jit]"] < 0.1 * leaves.total()
