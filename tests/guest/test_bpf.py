"""The BPF programs under the verifier and scheduler of Debian's kernel."""
import pytest

import paths
from guest import cross
from harness import Stacks
from scenes import CHAINS, RECURSION, check_shape

pytestmark = pytest.mark.guest


@pytest.fixture(params=["amd64", "arm64"])
def guest(request):
    return request.getfixturevalue(request.param)


def record(guest, arguments, before=""):
    return Stacks.from_folded(guest.run(
        f"{before}\nprofctl record -o out.folded {arguments} >/dev/null; cat out.folded").stdout)


def record_shapes(guest, program, shapes, thread="main"):
    script = "; ".join(f"{program} {shape} {thread} 250" for shape in shapes)
    return record(guest, f"-F 199 -- sh -c '{script}'")


def test_deep_stacks_are_whole(guest):
    program = guest.build(paths.PROGRAMS / "deep_stacks.c", "-O2")
    for thread in ("main", "thread"):
        stacks = record_shapes(guest, program, CHAINS, thread)
        for shape in CHAINS:
            check_shape(stacks, shape)


def test_deep_stacks_of_a_32_bit_task_are_whole(arm64):
    program = cross.compile_program("armhf", paths.PROGRAMS / "deep_stacks.c",
                                    arm64.work / "deep_stacks", "-O2", "-g")
    arm64.put(program, "/armhf/deep_stacks")
    stacks = record_shapes(arm64, "chroot /armhf /deep_stacks", CHAINS, "thread")
    for shape in CHAINS:
        check_shape(stacks, shape)


@pytest.mark.parametrize("kind", ["", "--wall"])
def test_only_the_tree_is_sampled(amd64, kind):
    """Each CPU's timer and the scheduler's hooks see every task, and must drop the others."""
    program = amd64.build(paths.PROGRAMS / "deep_stacks.c", "-O2")
    bystander = f"cp {program} bystander; timeout 60 ./bystander shallow main 60000 & echo $! >pid"
    # The second is orphaned at once, and the third leaves the tree as it does under perf.
    script = (f"{program} shallow thread 300; ({program} deep main 300 &) | cat; "
              "./set_id large_frame main 300")
    try:
        stacks = record(amd64, f"{kind} -- sh -c '{script}'",
                        f"{bystander}; install -o nobody -m 4755 {program} set_id")
    finally:
        amd64.run("kill $(cat pid); rm set_id")
    assert {stack[0] for stack in stacks} <= {"sh", "cat", "deep_stacks", "set_id", "profctl"}
    assert stacks.chains("shallow", "spin") >= {("shallow", *["recurse"] * 10, "spin")}
    assert stacks.chains("deep", "spin") >= {("deep", *RECURSION, "spin")}
    assert not stacks.through("large_frame")


def test_service_profiles_the_waits_of_the_whole_machine(amd64):
    program = amd64.build(paths.PROGRAMS / "waits.c", "-O2")
    stacks = Stacks.from_folded(amd64.run(f"""
        echo 'off-cpu = yes' >waits.conf
        profd --config waits.conf --socket waits.sock --state-dir waits.state & daemon=$!
        until profctl status --socket waits.sock >/dev/null; do kill -0 $daemon; sleep 0.2; done
        mkfifo ready; {program} hung 0 >ready & read -r _ <ready; rm ready
        profctl export --socket waits.sock --kind off-cpu -d 1s || true
        kill $! $daemon; wait $daemon""").stdout)
    assert stacks.through("hang").total() == pytest.approx(1e6, rel=0.3)
    assert not stacks.through("hang").incomplete()
    assert not any(stack[0].startswith("kworker") for stack in stacks)


def test_waits_that_end_and_waits_that_do_not(guest):
    program = guest.build(paths.PROGRAMS / "waits.c", "-O2")
    stacks = record(guest, f"--off-cpu -- {program} mixed 1000")
    assert stacks.whole_share() > 0.995
    assert stacks.through("nap").through("[sleeping]").total() > 50_000

    stacks = Stacks.from_folded(guest.run(f"""
        mkfifo ready; {program} hung 0 >ready & read -r _ <ready; rm ready
        profctl attach $! --off-cpu -d 1s; kill $!""").stdout)
    assert not stacks.incomplete()
    assert stacks.through("hang").total() == pytest.approx(1e6, rel=0.3)


def test_waits_are_refused_where_there_is_no_bpf(armhf):
    result = armhf.run("profctl record --off-cpu -o out.folded -- true", check=False)
    assert result.returncode != 0
    assert "64-bit" in result.stderr
