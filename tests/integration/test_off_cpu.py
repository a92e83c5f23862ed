"""Off-CPU and wall profiles, against what tests/programs/waits.c measures of itself."""
import collections
import contextlib
import re
import subprocess

import pytest

import harness
import paths
from harness import Stacks

SLEEPING, ON_IO, QUEUED = "[sleeping]", "[waiting for I/O]", "[waiting for a CPU]"
Truth = collections.namedtuple("Truth", "elapsed running")


@pytest.fixture
def waits(build, root):
    return build("waits.c")


def record(waits, directory, option, scene, milliseconds):
    """Returns the profile, and the program's own times by function."""
    result = harness.profctl("record", option, "-o", "profile.folded", "--", waits, scene,
                             milliseconds, cwd=directory)
    truth = collections.defaultdict(lambda: Truth(0, 0))
    for name, elapsed, running in map(str.split, result.stdout.splitlines()):
        truth[name] = Truth(truth[name].elapsed + int(elapsed), truth[name].running + int(running))
    return Stacks.from_folded((directory / "profile.folded").read_text()), truth


def assert_matches(stacks, expected):
    """Each share is within 2 points, and the total within 2%."""
    found = {name: stacks.through(name).total() for name in expected}
    assert sum(found.values()) == pytest.approx(sum(expected.values()), rel=0.02)
    for name in expected:
        assert found[name] / sum(found.values()) == pytest.approx(
            expected[name] / sum(expected.values()), abs=0.02), name


@contextlib.contextmanager
def hung(command):
    with harness.started(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


@pytest.mark.threaded
def test_known_waits(waits, tmp_path):
    stacks, truth = record(waits, tmp_path, "--off-cpu", "mixed", 2000)
    assert_matches(stacks, {name: times.elapsed - times.running for name, times in truth.items()})
    assert stacks.whole_share() > 0.995
    assert stacks.chains("main", "nap") == {("main", "mixed", "take_steps", "nap")}
    assert {stack[-1] for stack in stacks} <= {SLEEPING, ON_IO, QUEUED}
    assert stacks.through("read_pipe").through("vfs_read_[k]").through(SLEEPING)
    assert stacks.through("take_mutex").through("pthread_mutex_lock").through(SLEEPING)
    assert not stacks.through("nap").through(ON_IO)
    assert not stacks.through("sync_file").through(SLEEPING)


def test_fsync_waits_for_io(waits, tmp_path):
    if harness.run(["stat", "-fc%T", tmp_path]).stdout.strip() in ("tmpfs", "ramfs"):
        pytest.skip("the temporary directory has no disk to wait for")
    stacks, _ = record(waits, tmp_path, "--off-cpu", "mixed", 800)
    assert stacks.through("sync_file").through(ON_IO)


@pytest.mark.threaded
def test_wall_time_adds_up(waits, tmp_path):
    stacks, truth = record(waits, tmp_path, "--wall", "mixed", 4000)
    assert_matches(stacks, {name: times.elapsed for name, times in truth.items()})
    partner = stacks.where(lambda stack: "clone" in stack[1] or "thread_start" in stack[1])
    assert partner.total() == pytest.approx(stacks.through("mixed").total(), rel=0.02)


@pytest.mark.plain
def test_more_threads_than_cpus(waits, tmp_path):
    stacks, truth = record(waits, tmp_path, "--wall", "crowd", 700)
    elapsed, running = truth["compute"]
    assert stacks.through("compute").total() == pytest.approx(elapsed, rel=0.02)
    assert stacks.through("compute").through(QUEUED).total() / elapsed == pytest.approx(
        1 - running / elapsed, abs=0.02)


@pytest.mark.plain
def test_total_holds_when_most_waits_are_skipped(waits, tmp_path):
    """400 threads wait 40,000 times a second, each time for longer than a period."""
    stacks, truth = record(waits, tmp_path, "--wall", "swarm", 1500)
    assert stacks.through("flit").total() == pytest.approx(truth["flit"].elapsed, rel=0.02)


@pytest.mark.plain
def test_long_waits_that_end_together_all_count(waits, tmp_path):
    """On a busy machine the worker may fall behind, but then the rest must count as lost."""
    herd = 4000
    result = harness.profctl("record", "--off-cpu", "-o", "profile.folded", "--", waits, "herd",
                             1000, cwd=tmp_path)
    lost = int(re.search(r"([\d,]+) lost", result.stderr)[1].replace(",", ""))
    stacks = Stacks.from_folded((tmp_path / "profile.folded").read_text())
    share = stacks.through("graze").total() / int(result.stdout.split()[1])
    assert lost < herd / 5
    assert 0.98 - lost / herd <= share <= 1.02


def test_inside_a_pid_namespace(waits, tmp_path):
    stacks = harness.record([waits, "mixed", 200], "--wall", cwd=tmp_path,
                            using=["unshare", "--pid", "--fork", "--mount-proc", paths.PROFCTL])
    assert stacks.chains("main", "nap") == {("main", "mixed", "take_steps", "nap")}


@pytest.mark.threaded
def test_hung_process_is_shown_without_being_woken(waits):
    def switches(pid):
        return [line for line in open(f"/proc/{pid}/status") if "ctxt_switches" in line]

    with hung([waits, "hung", 0]) as process:
        harness.wait_for(lambda: "pipe" in open(f"/proc/{process.pid}/wchan").read(), "its read")
        before = switches(process.pid)
        stacks = Stacks.from_folded(
            harness.profctl("attach", process.pid, "--off-cpu", "-d", "300ms").stdout)
        assert switches(process.pid) == before
    assert len(stacks) == 2 and not stacks.incomplete()
    assert stacks.chains("main", "get") == {("main", "hung", "get")}
    assert stacks.chains("hang", "pthread_mutex_lock") == {("hang", "pthread_mutex_lock")}
    assert all(stack[-1] == SLEEPING and stack[-2].endswith("_[k]") for stack in stacks)


@pytest.mark.parametrize("target", ["pid", "cgroup"])
def test_wait_is_split_among_windows(waits, cgroup, start_daemon, target):
    if target == "cgroup" and not (cgroup.path / "cgroup.controllers").exists():
        pytest.skip("perf events are bound to cgroups of version 1 here")
    daemon = start_daemon()
    with hung(cgroup.wrap([waits, "hung", 0])) as process, hung([waits, "hung", 0]):
        with daemon.connect() as client:
            client.send(op="attach", kind="off-cpu", interval_ms=300, duration_ms=900,
                        **{target: process.pid if target == "pid" else str(cgroup.path)})
            windows = harness.windows_in(client.until_done())
    assert len(windows) >= 2
    assert {(window["kind"], window["count_unit"]) for window in windows} == {
        ("off-cpu", "microseconds")}
    assert {entry["pid"] for window in windows for entry in window["stacks"]} == {process.pid}
    for window in windows:
        assert Stacks.from_windows([window]).through("hang").total() / 1000 == pytest.approx(
            window["end_ms"] - window["start_ms"], abs=100)


def test_service_keeps_waits_apart(waits, cgroup, start_daemon):
    if not (cgroup.path / "cgroup.controllers").exists():
        pytest.skip("perf events are bound to cgroups of version 1 here")
    daemon = start_daemon("--interval", "200ms", config="off-cpu = yes\n")
    with hung(cgroup.wrap([waits, "hung", 0])):
        waiting, running = (
            Stacks.from_folded(harness.profctl("export", "--socket", daemon.socket, "-d", "400ms",
                                               *kind, check=False).stdout)
            for kind in (["--kind", "off-cpu"], []))
    assert waiting.through("hang").through(SLEEPING).total() == pytest.approx(400_000, rel=0.3)
    assert not running.through(SLEEPING)


def test_missing_privilege_is_named(nobody, public_profctl, public_path):
    result = harness.run([*nobody, public_profctl, "record", "--off-cpu", "-o",
                          public_path / "profile.folded", "--", "true"], check=False)
    assert result.returncode != 0
    assert "CAP_BPF" in result.stderr and "sudo" in result.stderr


def test_event_that_is_not_time_is_refused(root):
    result = harness.profctl("record", "--wall", "-e", "page-faults", "--", "true", check=False)
    assert result.returncode != 0
    assert "-e" in result.stderr
