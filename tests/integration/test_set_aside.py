"""A binary that crashes libdw inside the daemon."""
import signal

import pytest

import harness
from harness import Stacks, started, windows_in

CHAIN = ("main", "outer", "middle", "inner")
pytestmark = pytest.mark.plain  # a sanitizer would report the crash as its own finding


def stacks_of(daemon, *names):
    stacks = Stacks()
    with daemon.connect() as client:
        client.send(op="subscribe")

        def enough():
            stacks.update(Stacks.from_windows(windows_in([client.receive()])))
            return all(stacks.through(name).total() >= 10 for name in names)
        harness.wait_for(enough, "samples")
    return [stacks.through(name) for name in names]


def test_it_costs_one_restart_and_its_own_frames(build, cgroup, start_daemon, monkeypatch):
    fatal = build("chain.c", "-DFRAME_BYTES=5000", name="fatal")
    faulty = build("faulty_libdw.c", "-D_GNU_SOURCE", "-shared", "-fPIC")
    sound = build("chain.c")

    def start():
        with monkeypatch.context() as patch:
            patch.setitem(harness.ENVIRONMENT, "LD_PRELOAD", str(faulty))
            return start_daemon("--interval", "100ms", config="cpu-limit = 100%\n")

    daemon = start()
    with started(cgroup.wrap([sound, 600_000])), started(cgroup.wrap([fatal, 600_000])):
        assert daemon.process.wait(60) == -signal.SIGSEGV
        assert f"crashed while reading {fatal}\n" in daemon.log.read_text()
        for _ in range(2):
            daemon = start()
            refused, others = stacks_of(daemon, "fatal", "chain")
            assert others.chains("main", "inner") == {CHAIN}
            assert refused.through("[incomplete:no-file]") and not refused.through("main")
            reason = f"set aside after crashing or hanging profd: {fatal}"
            assert reason in daemon.log.read_text()
            assert any(problem.startswith(reason) for problem in daemon.status()["problems"])
            assert daemon.stop() == 0

    daemon = start()
    fatal.write_bytes(sound.read_bytes())
    with started(cgroup.wrap([fatal, 600_000])):
        assert stacks_of(daemon, "fatal")[0].chains("main", "inner") == {CHAIN}
