"""profctl export and top against a real daemon; top in a real terminal."""
import json
import re
import shlex
import shutil
import signal
import subprocess

import pytest

import harness
from exporters import export, profctl
from paths import PROFCTL


@pytest.fixture
def program(build):
    return build("two_callers.c")


@pytest.fixture
def daemon(start_daemon, cgroup, program):
    started = start_daemon("-F", "499")
    with harness.started(cgroup.wrap([program])):
        yield started


def test_export_covers_its_duration(daemon, tmp_path):
    saved = tmp_path / "p.json"
    profctl("export", "--socket", daemon.socket, "-d", "1500ms", "--comm", "two_*", "-o", saved)
    windows = json.loads(saved.read_text())["windows"]
    assert len(windows) == 2 and 1400 < windows[1]["end_ms"] - windows[0]["start_ms"] < 2500
    assert any(";main;often;hot" in stack for stack in export(saved))
    missing = profctl("export", "--socket", daemon.socket, "-d", "300ms", "--comm", "x", code=5)
    assert "two_callers" in missing.stderr


@pytest.mark.parametrize("ending", ["signal", "daemon"])
def test_export_writes_what_it_has_when_ended(daemon, ending):
    with harness.started([PROFCTL, "export", "--socket", daemon.socket], stdout=subprocess.PIPE,
                         stderr=subprocess.PIPE) as process:
        assert "Ctrl-C" in process.stderr.readline()
        profctl("export", "--socket", daemon.socket, "-d", "500ms")
        if ending == "signal":
            process.send_signal(signal.SIGINT)
        else:
            daemon.stop()
        assert ";hot" in process.communicate(timeout=60)[0] and process.returncode == 0


def test_history_is_exported_and_compared(start_daemon, cgroup, program, tmp_path):
    daemon = start_daemon("-F", "499", "--interval", "500ms")
    with daemon.connect() as client:
        client.send(op="subscribe")
        idle = [client.receive() for _ in range(2)][-1]
        with harness.started(cgroup.wrap([program])):
            busy = []
            while sum(window["samples"] for window in busy) < 200 or len(busy) < 2:
                busy.append(client.receive())
            client.receive()

    def span(first, last):
        return f"@{first['start_ms'] / 1000:.3f}", f"@{last['end_ms'] / 1000:.3f}"

    since, until = span(busy[0], busy[-1])
    stacks = export("--socket", daemon.socket, "--since", since, "--until", until)
    assert sum(stacks.values()) == sum(window["samples"] for window in busy)
    text = profctl("diff", "..".join(span(idle, idle)), f"{since}..{until}",
                   "--socket", daemon.socket).stdout
    assert re.search(r"^ +0.000 .* new  hot$", text, re.M), text


class Terminal:
    def __init__(self, directory):
        self.command = ["tmux", "-S", directory / "tmux", "-f", "/dev/null"]

    def tmux(self, *arguments, **options):
        return harness.run([*self.command, *arguments], **options).stdout

    def run_top(self, *arguments, prefix=""):
        command = shlex.join(map(str, [PROFCTL, "top", *arguments]))
        self.tmux("new-session", "-d", "-x", 100, "-y", 24,
                  f"{prefix} {command}; echo exit $?; read line")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def wait_for(self, pattern):
        def found():
            self.screen = self.tmux("capture-pane", "-p")
            return re.search(pattern, self.screen, re.M)
        try:
            return harness.wait_for(found, pattern)
        except AssertionError:
            pytest.fail(f"no {pattern} in:\n{self.screen}")


@pytest.fixture
def terminal(public_path):
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    opened = Terminal(public_path)
    yield opened
    opened.tmux("kill-server", check=False)


def test_top_shows_functions_and_their_callers(daemon, terminal):
    terminal.run_top("--socket", daemon.socket, "--comm", "two_callers")
    terminal.wait_for(r"\*self +total +samples +function\n.* hot$")
    terminal.press("Enter")
    terminal.wait_for(r"callers of hot\n +[6-8]\d.*often\n +[1-3]\d.*rarely$")
    terminal.press("Down", "Enter")
    terminal.wait_for(r"callers of rarely\n.* main$")
    terminal.press("Left", "Left", "t")
    terminal.wait_for(r"\*total(.*\n)+ +0.0% +(100.0|9\d.\d)% .* main$")
    terminal.press("p")
    terminal.wait_for("^Paused")
    terminal.tmux("resize-window", "-x", 30, "-y", 3)
    terminal.tmux("resize-window", "-x", 90, "-y", 12)
    terminal.wait_for(r"function(\n.*){7}q quit")
    daemon.stop()
    terminal.wait_for("^profd has stopped")
    terminal.press("q")
    terminal.wait_for("^exit 0")


def test_top_of_a_process_needs_no_service(root, program, terminal):
    with harness.started([program]) as target:
        terminal.run_top(target.pid, prefix="NO_COLOR=1")
        terminal.wait_for(r"999 Hz(.*\n)+.* hot$")
        assert not re.search(r"\x1b\[3[1-7]m", terminal.tmux("capture-pane", "-ep"))
    terminal.wait_for("^The process has exited")


def test_top_reports_a_missing_process(daemon, terminal):
    terminal.run_top("--socket", daemon.socket, 2**31 - 1)
    terminal.wait_for(r"^profctl: .*2147483647.*\n+exit 5")
