"""Churn and faults: the daemon must level off, recover, and account for every sample.

PROFD_SOAK_SECONDS sets the length of the churn; `make soak` gives it half an hour.
"""
import concurrent.futures
import contextlib
import itertools
import os
import random
import resource
import shutil
import signal
import statistics
import threading
import time
from pathlib import Path

import pytest

import harness
from harness import Stacks, started, windows_in

SECONDS = float(os.environ.get("PROFD_SOAK_SECONDS", 12))
CHAIN = ("main", "outer", "middle", "inner")
RATE = 999


@pytest.fixture
def daemon(start_daemon):
    # With a short term, history too is full and turning over within the soak.
    return start_daemon("--interval", "500ms", "-F", RATE,
                        config="cpu-limit = 100%\nhistory-max-age = 2m\n")


def helper_of(daemon):
    pid = daemon.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


def open_files(daemon):
    files = []
    for pid in (daemon.process.pid, helper_of(daemon)):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                files.append(os.readlink(link))
    return files


def private_megabytes(daemon):
    statuses = [Path(f"/proc/{pid}/status").read_text()
                for pid in (daemon.process.pid, helper_of(daemon))]
    return sum(int(status.split("RssAnon:")[1].split()[0]) for status in statuses) / 1000


def samples_due(cgroup):
    return RATE * int((cgroup.path / "cpu.stat").read_text().split()[1]) / 1e6


class Ledger:
    """Follows the stream to its end, and keeps totals only."""

    def __init__(self, daemon):
        self.client = daemon.connect()
        assert self.client.send(op="subscribe").send(op="status").receive()
        self.samples = self.lost = self.incomplete = self.in_inner = 0
        self.chains = set()
        self.thread = threading.Thread(target=self.follow, daemon=True)
        self.thread.start()

    def follow(self):
        with self.client:
            for window in windows_in_stream(self.client):
                stacks = Stacks.from_windows([window])
                whole = Stacks(stacks - stacks.incomplete())
                self.chains |= whole.chains("main", "inner")
                self.incomplete += stacks.incomplete().total()
                self.in_inner += whole.through("inner").total()
                self.lost += window["lost"]
                self.samples += window["samples"]

    def wait_for_inner(self, more):
        goal = self.in_inner + more
        harness.wait_for(lambda: self.in_inner >= goal, "whole stacks")

    def settle(self, daemon):
        """Once nothing runs, the windows hold exactly what the daemon counted."""
        def agrees():
            counted = daemon.status()["continuous"]
            time.sleep(0.6)
            return (counted["samples"], counted["lost"]) == (self.samples, self.lost)
        harness.wait_for(agrees, "the counts to add up")


def windows_in_stream(client):
    while message := client.receive():
        yield from windows_in([message])


class Churn:
    """Each kind of churn is one round, and is repeated by a thread of its own."""

    def __init__(self, daemon, build, directory):
        self.daemon, self.directory = daemon, directory
        self.chain, self.jit = build("chain.c"), build("names/tiny_jit.c")
        self.changes, self.threads = build("names/changes.c"), build("crowd.c")
        self.plugin = build("names/plugin.c", "-shared", "-fPIC")
        self.numbers = itertools.count()
        self.chance = random.Random(1)

    def run(self, *command):
        harness.run(self.daemon.cgroup.wrap(command))

    @contextlib.contextmanager
    def new_copy(self, file):
        copy = Path(shutil.copy(file, self.directory / f"new-{next(self.numbers)}"))
        yield copy
        copy.unlink()

    def short_processes(self):
        self.run("sh", "-c", f"for i in $(seq 10); do /bin/true; {self.chain} 1; done")

    def new_binaries(self):
        # A copy cannot be run while another thread's child still has it open for writing.
        copy = self.directory / f"new-{next(self.numbers)}"
        self.run("sh", "-c", 'cp "$0" "$1" && "$1" 20 && rm "$1"', self.chain, copy)

    def jit_code(self):
        self.run(self.jit, "map", f"function_{next(self.numbers)}", "unlink")

    def libraries(self):
        with self.new_copy(self.plugin) as library:
            self.run(self.changes, "library", library)

    def many_threads(self):
        self.run(self.threads, 2000)

    def clients(self):
        with self.daemon.connect() as client:
            client.send(**self.chance.choice([
                {"op": "status"}, {"op": "nonsense"}, {"op": "subscribe", "detail": True},
                {"op": "subscribe", "interval_ms": 100},
                {"op": "attach", "cgroup": str(self.daemon.cgroup.path), "frequency": 99},
                {"op": "history", "since_ms": round(1000 * time.time()) - 5000}]))
            time.sleep(self.chance.random())

    def keep_up(self, until):
        def repeat(round_):
            while (start := time.monotonic()) < until:
                round_()
                time.sleep(min(6 * (time.monotonic() - start), max(0, until - time.monotonic()))
                           if round_ != self.clients else 0)

        rounds = [self.short_processes, self.new_binaries, self.jit_code, self.libraries,
                  self.many_threads, self.clients]
        with concurrent.futures.ThreadPoolExecutor(len(rounds)) as pool:
            list(pool.map(repeat, rounds))


@pytest.mark.threaded
def test_soak(daemon, build, public_path):
    churn, ledger = Churn(daemon, build, public_path), Ledger(daemon)
    idle_files = len(open_files(daemon))
    memory, descriptors = [], []
    with daemon.connect() as stalled, concurrent.futures.ThreadPoolExecutor() as pool:
        stalled.send(op="subscribe")
        churning = pool.submit(churn.keep_up, time.monotonic() + SECONDS)
        while not concurrent.futures.wait([churning], SECONDS / 60).done:
            memory.append(private_megabytes(daemon))
            descriptors.append(len(open_files(daemon)))
        churning.result()

    ledger.settle(daemon)
    harness.wait_for(lambda: not [name for name in open_files(daemon) if "new-" in name or
                                  "perf-" in name], "deleted files to be closed")
    (_, memory_then, memory_now), (_, files_then, files_now) = (
        [statistics.median(readings[third * len(readings) // 3:(third + 1) * len(readings) // 3])
         for third in range(3)] for readings in (memory, descriptors))
    print(f"\n{SECONDS:.0f} s, {next(churn.numbers)} new binaries and JIT maps; {ledger.samples} "
          f"samples of {samples_due(daemon.cgroup):.0f} due, {ledger.lost} lost, "
          f"{ledger.incomplete:.0f} incomplete; in the middle and last thirds {memory_then:.1f} "
          f"and {memory_now:.1f} MB, {files_then:.0f} and {files_now:.0f} descriptors")
    print("MB over time:", *(f"{reading:.1f}" for reading in memory))

    assert ledger.chains == {CHAIN}
    assert ledger.samples + ledger.lost == pytest.approx(samples_due(daemon.cgroup), rel=0.25)
    assert len(open_files(daemon)) < idle_files + 50
    # Caches, and the stalled client's queue, take longer than the short form to fill.
    if SECONDS >= 300:
        assert memory_now < 1.1 * memory_then
        assert files_now < 1.2 * files_then
        assert ledger.incomplete < 0.01 * ledger.samples


@pytest.mark.plain
def test_stopped_for_5_s_while_rings_overflow(daemon, build):
    ledger = Ledger(daemon)
    with started(daemon.cgroup.wrap([build("many_stacks.c"), 100_000, 600])):
        daemon.process.send_signal(signal.SIGSTOP)
        harness.run(daemon.cgroup.wrap(["sh", "-c", "for i in $(seq 800); do /bin/true; done"]))
        # Its start is among the process events that found no room.
        with started(daemon.cgroup.wrap([build("chain.c"), 600_000])):
            time.sleep(5)
            daemon.process.send_signal(signal.SIGCONT)
            ledger.wait_for_inner(500)
    ledger.settle(daemon)
    assert ledger.lost > 0 and ledger.chains == {CHAIN}
    assert ledger.samples + ledger.lost == pytest.approx(samples_due(daemon.cgroup), rel=0.15)


def test_descriptor_limit(daemon, build):
    ledger = Ledger(daemon)
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]

    def set_limit(soft):
        user = Path(f"/proc/{daemon.process.pid}/status").read_text()
        uid, gid = (user.split(field)[1].split()[0] for field in ("Uid:", "Gid:"))
        harness.run(["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "prlimit",
                     f"--pid={daemon.process.pid}", f"--nofile={soft}:{limit}"])

    # The lowest free number is the first that a new descriptor would get.
    used = {int(name) for name in os.listdir(f"/proc/{daemon.process.pid}/fd")}
    set_limit(next(number for number in itertools.count() if number not in used))
    with started(daemon.cgroup.wrap([build("chain.c"), 600_000])):
        harness.wait_for(lambda: ledger.incomplete > 100, "marked stacks")
        with daemon.connect() as waiting:
            waiting.send(op="status")
            set_limit(limit)
            assert waiting.receive()["type"] == "status"
        ledger.wait_for_inner(100)
    ledger.settle(daemon)
    assert ledger.chains == {CHAIN}


def test_helper_killed(daemon, start_daemon, build):
    """The daemon sends and stores what it has, and fails, so that systemd starts it again."""
    with started(daemon.cgroup.wrap([build("chain.c"), 600_000])):
        ledger = Ledger(daemon)
        ledger.wait_for_inner(100)
        os.kill(helper_of(daemon), signal.SIGKILL)
        assert daemon.process.wait(30) == 1
        assert "helper has died" in daemon.log.read_text()
        ledger.thread.join()

        restarted_ms = round(1000 * time.time())
        again = start_daemon("--interval", "200ms")
        Ledger(again).wait_for_inner(10)
    with again.connect() as client:
        stored = windows_in(client.send(op="history", until_ms=restarted_ms).until_done())
    assert sum(window["samples"] for window in stored) >= ledger.samples
