"""Names that need another machine: a board's, a kernel module's, and a secretive kernel's."""
import shutil

import pytest

import harness
from elf_tools import NAMES, split
from guest import cross, debian
from harness import Stacks

pytestmark = pytest.mark.guest

NAMED = ("main", "outer", "middle_[i]", "inner_[i]", "burn_[i]")


def test_board_profile_is_named_on_a_workstation(armhf, tmp_path):
    binary = cross.compile_program("armhf", NAMES / "inlining.c", tmp_path / "app", "-O2", "-g")
    sysroot = tmp_path / "sysroot"
    (sysroot / "opt").mkdir(parents=True)
    shutil.copy(binary, sysroot / "opt")
    split(binary, tmp_path / "debug/app.debug", prefix="arm-linux-gnueabihf-")
    armhf.put(binary, "/opt/app")
    armhf.run("profctl record -F 199 -o p.json -- /opt/app 500")
    saved = armhf.get("/tmp/p.json", tmp_path / "p.json")
    assert not Stacks.from_folded(harness.profctl("export", saved).stdout).through("outer")

    for options in ("--sysroot", sysroot), ("--debug-dir", tmp_path / "debug"):
        harness.profctl("export", saved, *options, "-o", tmp_path / "named.json")
        stacks = Stacks.from_folded(harness.profctl("export", tmp_path / "named.json").stdout)
        assert stacks.most_common(1)[0][0][-5:] == NAMED
        assert str(NAMES / "inlining.c") in (tmp_path / "named.json").read_text()


@pytest.mark.parametrize("arch", ["armhf", "arm64"])
def test_compressed_debug_information_is_read_on_the_board(request, arch):
    guest = request.getfixturevalue(arch)
    program = guest.build(NAMES / "inlining.c", "-O2", "-g", "-gz")
    guest.run(f"profctl record -F 199 -o p.folded -- {program} 300")
    assert Stacks.from_folded(guest.run("cat p.folded").stdout).most_common(1)[0][0][-5:] == NAMED


def run_daemon(guest, setting, script):
    """Runs a script beside a daemon that has already named kernel frames.

    `sample NAME SCRIPT` runs a script in the sampled cgroup until a window has such a frame.
    """
    result = guest.run(f"""
        printf '%s\\n' '{setting}' 'cpu-limit = 100%' 'history = no' >names.conf
        group=/sys/fs/cgroup/names
        # The perf_event controller reaches new cgroups only once any controller has been enabled.
        echo +pids >/sys/fs/cgroup/cgroup.subtree_control
        mkdir -p $group; rm -f names.log
        profd --config names.conf --socket /tmp/names.sock --cgroup $group --interval 500ms \\
            2>names.log &
        trap "cat names.log >&2; kill $!; wait; rm -f names.sock; rmdir $group" EXIT
        until grep -qs sampling names.log; do kill -0 $!; sleep 0.2; done
        sample() {{
            sh -c "echo 0 >$group/cgroup.procs; $2" >/dev/null &
            for try in $(seq 20); do
                profctl export --socket names.sock -d 1s >names.folded
                grep -q "$1" names.folded && break
            done
            kill $!
        }}
        sample '_.k.' 'exec cat /dev/zero'
        {script}
        cat names.folded""")
    return Stacks.from_folded(result.stdout), result.stderr


@pytest.mark.parametrize("bpf", ["yes", "no"])
def test_module_loaded_later(amd64, bpf):
    module = amd64.put(next((debian.kernel("amd64") / "initramfs").glob("*-overlay.ko")))
    amd64.run("busybox rmmod overlay || true; mkdir -p lower1 lower2 merged")
    stacks, _ = run_daemon(amd64, f"bpf = {bpf}", f"""
        busybox insmod {module}
        mount -t overlay -o lowerdir=lower1:lower2 none merged
        sample ovl_iterate 'while :; do echo merged/*; done'
        umount -l merged""")
    assert stacks.through("ovl_iterate_[k]")


def test_hidden_kernel_addresses_are_mentioned_once(amd64):
    before = amd64.run("sysctl -n kernel.kptr_restrict").stdout.strip()
    amd64.run("sysctl kernel.kptr_restrict=2")
    try:
        stacks, log = run_daemon(amd64, "bpf = no", "sample ';read;' 'exec cat /dev/zero'")
    finally:
        amd64.run(f"sysctl kernel.kptr_restrict={before}")
    assert {name for stack in stacks for name in stack if name.endswith("_[k]")} == {"[kernel]_[k]"}
    assert stacks.through("read")
    assert log.count("kptr_restrict") == 1
