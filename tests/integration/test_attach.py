"""profctl attach, with a private daemon and with a running one."""
import contextlib
import os
import pty
import re
import select
import signal
import subprocess
from pathlib import Path

import pytest

import harness
import paths
from harness import Stacks, profctl, started

CHAIN = ("main", "outer", "middle", "inner")
pytestmark = pytest.mark.usefixtures("root")


@pytest.fixture
def target(build):
    with started([build("chain.c"), 600_000]) as process:
        yield process


def cpu_ms(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return 10 * (int(fields[11]) + int(fields[12]))


class Terminal:
    """profctl attach with its messages on a terminal."""

    def __init__(self, stack, *arguments, using=(paths.PROFCTL,), pipe=True, **options):
        self.fd, far_end = pty.openpty()
        stack.callback(os.close, self.fd)
        self.text = ""
        self.process = stack.enter_context(started(
            ["env", "--default-signal", "setsid", "--ctty", *using, "attach", *arguments],
            stdin=far_end, stderr=far_end, stdout=subprocess.PIPE if pipe else far_end, **options))
        os.close(far_end)

    def read(self):
        with contextlib.suppress(OSError):
            while select.select([self.fd], [], [], 0)[0]:
                self.text += os.read(self.fd, 65536).decode(errors="replace")
        return self.text

    def wait_for(self, pattern):
        harness.wait_for(lambda: re.search(pattern, self.read()), pattern)

    def finish(self):
        output, _ = self.process.communicate(timeout=60)
        harness.check_no_crash(self.read())
        assert self.process.returncode == 0, self.text
        return Stacks.from_folded(output or "")


@pytest.fixture
def attach():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: Terminal(stack, *arguments, **options)


SAMPLING = r"[1-9][\d,]* samples, [\d.]+% whole, \d+ lost"


def test_duration_and_folded_stacks_into_a_pipe(target):
    result = profctl("attach", target.pid, "-d", "300ms")
    stacks = Stacks.from_folded(result.stdout)
    assert stacks.chains("main", "inner") == {CHAIN}
    assert 0 < stacks.total() < 600
    assert "0 lost" in result.stderr
    assert target.poll() is None


@pytest.mark.threaded
@pytest.mark.parametrize("privileged", [True, False])
def test_covers_threads_and_children_and_ends_with_the_target(build, attach, public_profctl,
                                                              request, privileged):
    user = [] if privileged else request.getfixturevalue("nobody")
    with started([*user, build("family.c"), 100, build("chain.c"), 100], stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE) as family:
        family.stdout.readline()
        terminal = attach(family.pid, using=[*user, public_profctl])
        terminal.wait_for("samples")
        family.stdin.close()
        stacks = terminal.finish()
    for function in ("old_thread", "new_thread", "forked_child", "inner"):
        assert 60 <= stacks.through(function).total() <= 150, function
        # After the fork, a stack's page is unmapped for a moment while the kernel copies it.
        assert all("do_wp_page_[k]" in stack for stack in stacks.through(function).incomplete())
    assert stacks.chains("main", "forked_child") == {("main", "forked_child")}
    assert {stack[0] for stack in stacks.through("inner")} == {"chain"}


def test_threads_that_start_during_the_attach_count_once(build, nobody, public_profctl):
    with started([*nobody, build("churn.c"), 3000]) as churn:
        harness.wait_for(lambda: cpu_ms(churn.pid) > 20, "the threads")
        before = cpu_ms(churn.pid)
        result = harness.run([*nobody, public_profctl, "attach", churn.pid, "-d", "500ms"])
        assert 0 < Stacks.from_folded(result.stdout).total() <= cpu_ms(churn.pid) - before + 20


@pytest.mark.parametrize("ending", ["Ctrl-C", signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_every_ending_writes_the_result(target, attach, ending):
    terminal = attach(target.pid)
    terminal.wait_for(SAMPLING)
    if ending == "Ctrl-C":
        os.write(terminal.fd, b"\x03")
    else:
        terminal.process.send_signal(ending)
    assert terminal.finish().chains("main", "inner") == {CHAIN}
    assert target.poll() is None


def test_terminal_gets_the_hottest_functions_and_two_new_files(target, attach, tmp_path):
    terminal = attach(target.pid, "-d", "600ms", pipe=False, cwd=tmp_path)
    terminal.finish()
    assert re.search(SAMPLING, terminal.text)
    assert re.search(r"\d%.* inner", terminal.text)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".html", ".json"]
    assert all(path.name in terminal.text for path in tmp_path.iterdir())


def test_target_is_never_stopped_or_signalled(build, tmp_path):
    with started([build("chain.c"), 600_000]) as process:
        profctl("attach", process.pid, "-d", "200ms")
        changes = os.WSTOPPED | os.WCONTINUED | os.WEXITED | os.WNOHANG
        assert os.waitid(os.P_PID, process.pid, changes) is None


@pytest.mark.threaded
def test_uses_the_running_daemon_and_stays_out_of_its_stream(target, attach, start_daemon):
    daemon = start_daemon("--interval", "200ms")
    with daemon.connect() as subscriber:
        subscriber.send(op="subscribe", duration_ms=600)
        result = profctl("attach", target.pid, "-d", "300ms", env={"PROFD_SOCKET": daemon.socket})
        assert not Stacks.from_windows(harness.windows_in(subscriber.until_done()))
    assert Stacks.from_folded(result.stdout).chains("main", "inner") == {CHAIN}
    assert daemon.status()["cache"]["rules"] > 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_result_survives_the_daemon(target, attach, start_daemon, ending):
    daemon = start_daemon()
    terminal = attach(target.pid, "--socket", daemon.socket)
    terminal.wait_for(SAMPLING if ending == signal.SIGTERM else r"2\.\d s")
    daemon.process.send_signal(ending)
    assert terminal.finish().chains("main", "inner") == {CHAIN}
    assert ("are missing" in terminal.text) == (ending == signal.SIGKILL)


def test_clear_errors(target, nobody, public_profctl, build):
    def error(*command):
        result = harness.run(command, check=False)
        assert result.returncode != 0 and not result.stdout
        return result.stderr

    assert "no process 4194303" in error(paths.PROFCTL, "attach", 4194303)
    assert "'nginx' is not a process ID" in error(paths.PROFCTL, "attach", "nginx")
    assert "/proc/p.svg" in error(paths.PROFCTL, "attach", target.pid, "-o", "/proc/p.svg")
    assert "use sudo" in error(*nobody, public_profctl, "attach", target.pid)
    with started([build("churn.c"), 1000]) as churn:
        threads = harness.wait_for(lambda: os.listdir(f"/proc/{churn.pid}/task")[1:], "threads")
        assert "is a thread" in error(paths.PROFCTL, "attach", threads[0])


def test_old_output_stays_until_the_new_one_is_whole(target, attach, tmp_path):
    output = tmp_path / "p.folded"
    output.write_text("old 1\n")
    terminal = attach(target.pid, "-o", output)
    terminal.wait_for(SAMPLING)
    terminal.process.kill()
    terminal.process.wait()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old 1\n"]
