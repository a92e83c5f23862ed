"""Runs the real profd and profctl on programs of our own, and reads what they write."""
import collections
import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import paths
import schema

# Stack copies hold the environment, so programs under test get a bare one.
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8",
               "G_SLICE": "always-malloc", "G_DEBUG": "fatal-criticals"}
PARANOIA = Path("/proc/sys/kernel/perf_event_paranoid")
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def wait_for(condition, what, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return result


def check_no_crash(stderr):
    assert "Sanitizer" not in stderr and "runtime error" not in stderr, stderr
    assert "CRITICAL" not in stderr, stderr


def run(command, check=True, env=None, timeout=120, **options):
    """Runs a command in the bare environment plus `env`, and captures its output as text."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run([str(word) for word in command], env=ENVIRONMENT | (env or {}),
                            capture_output=True, errors="replace", timeout=timeout, **options)
    check_no_crash(result.stderr)
    assert not check or result.returncode == 0, f"{command}: {result.returncode}\n{result.stderr}"
    return result


def profctl(*arguments, **options):
    return run([paths.PROFCTL, *arguments], **options)


@contextlib.contextmanager
def started(command, env=None, **options):
    """A process that is killed when the block ends."""
    options.setdefault("stdin", subprocess.DEVNULL)
    with subprocess.Popen([str(word) for word in command], env=ENVIRONMENT | (env or {}),
                          text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def samply_allowed():
    """samply refuses to start above perf_event_paranoid 1, even as root. For benchmarks only."""
    before = PARANOIA.read_text()
    PARANOIA.write_text(str(min(int(before), 1)))
    try:
        yield
    finally:
        PARANOIA.write_text(before)


def go_build(directory, output, *arguments, arch=""):
    """`arch` is Debian's name for another architecture to build for."""
    environment = os.environ | {"GOCACHE": str(paths.BUILD / "go-cache"), "GOARM": "7",
                                "GOPATH": str(output.parent), "GOARCH": arch.removesuffix("hf")}
    subprocess.run(["go", "build", "-buildvcs=false", "-o", output, *arguments], cwd=directory,
                   env=environment, check=True)
    return output


class Stacks(collections.Counter):
    """Counts by stack, each a tuple that starts with the process's name."""

    @classmethod
    def from_folded(cls, text):
        stacks = cls()
        for line in text.splitlines():
            stack, count = line.rsplit(" ", 1)
            stacks[tuple(stack.split(";"))] += float(count)
        return stacks

    @classmethod
    def from_windows(cls, windows):
        stacks = cls()
        for window in windows:
            for entry in window["stacks"]:
                stacks[tuple(entry["stack"].split(";"))] += entry["count"]
        return stacks

    def where(self, condition):
        return Stacks({stack: count for stack, count in self.items() if condition(stack)})

    def through(self, frame):
        return self.where(lambda stack: frame in stack)

    def incomplete(self):
        return self.where(lambda stack: len(stack) > 1 and stack[1].startswith("[incomplete:"))

    def with_user_frames(self):
        return self.where(lambda stack: len(stack) > 1 and not stack[1].endswith("_[k]"))

    def whole_share(self):
        return 1 - self.incomplete().total() / self.with_user_frames().total()

    def chains(self, first, last):
        """Each distinct run of real frames from `first` to `last`, in stacks that have `last`."""
        found = set()
        for stack in self.through(last):
            frames = [frame for frame in stack[1:] if not frame.endswith("_[i]")]
            end = len(frames) - frames[::-1].index(last)
            found.add(tuple(frames[frames.index(first) if first in frames else 0:end]))
        return found


def record(command, *options, using=(paths.PROFCTL,), **run_options):
    """Profiles a command with `profctl record`. `using` is how profctl is run."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o1777)
        output = Path(directory, "profile.folded")
        run([*using, "record", "-o", output, *options, "--", *command], **run_options)
        return Stacks.from_folded(output.read_text())


class Cgroup:
    """A cgroup of our own, which is the only thing that a test's daemon samples."""

    def __init__(self, name):
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        roots = [mount[1] for mount in mounts if mount[2] == "cgroup" and "perf_event" in mount[3]]
        roots += [mount[1] for mount in mounts if mount[2] == "cgroup2"]
        self.path = Path(roots[0]) / name
        self.path.mkdir()

    def wrap(self, command):
        """The command, to be run inside."""
        return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.path, *command]

    def remove(self):
        def removed():
            for directory, _, _ in os.walk(self.path, topdown=False):
                for pid in Path(directory, "cgroup.procs").read_text().split():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(int(pid), 9)
                with contextlib.suppress(OSError):
                    os.rmdir(directory)
            return not self.path.exists()
        wait_for(removed, f"{self.path} to empty")


class Client:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        self.socket.connect(str(path))
        self.lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lines.close()
        self.socket.close()

    def send(self, **request):
        self.socket.sendall(json.dumps(request).encode() + b"\n")
        return self

    def receive(self):
        """The next message, or None at the end."""
        line = self.lines.readline()
        return schema.validate(json.loads(line)) if line else None

    def until_done(self):
        """All messages up to and with `done`."""
        messages = [self.receive()]
        while messages[-1]["type"] != "done":
            assert messages[-1]["type"] != "error", messages[-1]
            messages.append(self.receive())
        return messages


def windows_in(messages):
    return [message for message in messages if message["type"] == "window"]


class Daemon:
    """profd on one cgroup, with its socket, state and log in `directory`."""

    def __init__(self, directory, cgroup, *options, config=""):
        self.cgroup = cgroup
        self.socket = directory / "profd.sock"
        self.state = directory / "state"
        self.log = directory / "profd.log"
        self.config = directory / "profd.conf"
        self.config.write_text(config)
        command = [paths.PROFD, "--config", self.config, "--socket", self.socket,
                   "--state-dir", self.state, "--cgroup", cgroup.path, *options]
        with self.log.open("a") as log:
            self.process = subprocess.Popen([str(word) for word in command], env=ENVIRONMENT,
                                            stdin=subprocess.DEVNULL, stderr=log)
        wait_for(self._answers, "profd to start")

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with contextlib.suppress(OSError):
            return self.status()

    def connect(self):
        return Client(self.socket)

    def status(self):
        with self.connect() as client:
            return client.send(op="status").receive()

    def stop(self):
        """Returns the exit status."""
        self.process.terminate()
        status = self.process.wait(60)
        check_no_crash(self.log.read_text(errors="replace"))
        return status
