"""profctl push, from the real daemon to the receiver of pyroscope.py."""
import base64
import configparser
import contextlib
import json
import socket
import time

import pytest

import harness
import paths
import pyroscope
import service

FAST = ("--interval", "100ms")


@pytest.fixture
def receiver(tmp_path):
    with pyroscope.Receiver(tmp_path) as server:
        yield server


@pytest.fixture
def pushing(receiver, tmp_path):
    """with pushing(socket, *options): runs push, with its log and state in tmp_path."""
    @contextlib.contextmanager
    def run(path, *options, trust=True):
        command = [paths.PROFCTL, "push", receiver.url, "--socket", path, "--state-file",
                   tmp_path / "state", *["--ca-file", receiver.certificate] * trust, *options]
        with open(tmp_path / "log", "a") as log, harness.started(command, stderr=log) as process:
            yield
            process.terminate()
            assert process.wait() == 0, (tmp_path / "log").read_text()
    return run


def counted(tmp_path, outcome):
    state = configparser.ConfigParser()
    state.read(tmp_path / "state")
    return state.getint("windows", outcome, fallback=0)


def wait_until_sent(receiver, daemon):
    window = service.wait_for_samples(daemon)
    harness.wait_for(lambda: any(push.start_ms >= window["start_ms"] for push in receiver.pushes),
                     "a window to be pushed")


def test_profiles_arrive_with_labels_and_credentials(start_daemon, build, receiver, pushing,
                                                     tmp_path):
    daemon = start_daemon(*FAST)
    (tmp_path / "secret").write_bytes("\ufeff1234:glc_token\r\n".encode())
    with service.busy(daemon, build("chain.c")), \
            pushing(daemon.socket, "--credentials", tmp_path / "secret", "--tenant", "team",
                    "--label", 'env=a "b"', "--comm", "chain"):
        wait_until_sent(receiver, daemon)
        (tmp_path / "secret").write_text("rotated\n")
        harness.wait_for(lambda: receiver.attempts[-1][2]["Authorization"] == "Bearer rotated",
                         "the new token")

    headers = receiver.attempts[0][2]
    assert headers["Authorization"] == "Basic " + base64.b64encode(b"1234:glc_token").decode()
    assert headers["X-Scope-OrgID"] == "team"
    push = receiver.pushes[-1]
    assert push.labels == {"__name__": "process_cpu", "service_name": "chain", "env": 'a "b"',
                           "host": socket.gethostname()}
    assert push.types == ["cpu/nanoseconds"] * 2
    assert harness.Stacks(push.stacks).chains("main", "inner") \
        == {("main", "outer", "middle", "inner")}


def test_it_backs_off_and_catches_up_with_nothing_lost(start_daemon, build, receiver, pushing):
    daemon = start_daemon(*FAST)
    receiver.refusals += [(429, {"Retry-After": "1"}), (503, {})]
    with service.busy(daemon, build("chain.c")):
        with pushing(daemon.socket, "--comm", "chain"):
            wait_until_sent(receiver, daemon)
            daemon.stop()
            daemon = start_daemon(*FAST)
            wait_until_sent(receiver, daemon)
        service.wait_for_samples(daemon)
        service.wait_for_samples(daemon)
        with pushing(daemon.socket, "--comm", "chain"):
            wait_until_sent(receiver, daemon)

    first, second, third = (attempt[0] for attempt in receiver.attempts[:3])
    assert second - first >= 1 and third - second >= 1
    # A request that is cut short by a stop is sent again, and the server drops the copy.
    sent = {push.start_ms: push.stacks.total() for push in receiver.pushes}
    assert len(receiver.pushes) - len(sent) <= 1
    found, _ = service.stored(daemon, since_ms=min(sent), until_ms=max(sent) + 1,
                              filter={"comm": "chain"})
    assert sent == {window["start_ms"]: window["samples"] * window["period_ns"]
                    for window in found if window["samples"]}


def test_it_counts_what_is_too_old_or_rejected(start_daemon, build, receiver, pushing, tmp_path):
    daemon = start_daemon(*FAST)
    receiver.refusals.append((400, {}))
    with service.busy(daemon, build("chain.c")):
        with pushing(daemon.socket):
            wait_until_sent(receiver, daemon)
            harness.wait_for(lambda: counted(tmp_path, "rejected") == 1, "the count")
        time.sleep(1.5)
        start_ms, before = time.time() * 1000, len(receiver.pushes)
        with pushing(daemon.socket, "--max-age", "1s"):
            wait_until_sent(receiver, daemon)
            harness.wait_for(lambda: counted(tmp_path, "skipped"), "the count")
    assert all(push.start_ms > start_ms - 1000 for push in receiver.pushes[before:])
    assert "skipped" in (tmp_path / "log").read_text()


def test_an_untrusted_certificate_gets_nothing(start_daemon, build, receiver, pushing, tmp_path):
    daemon = start_daemon(*FAST)
    with service.busy(daemon, build("chain.c")), pushing(daemon.socket, trust=False):
        harness.wait_for(lambda: "certificate" in (tmp_path / "log").read_text(), "a complaint")
    assert receiver.attempts == []


def big_window(tasks):
    """Each task has a stack 1,500 deep, and the first has 40,000 more, of long names."""
    deep, wide = 1500, 40000
    names = [f"deep{i}" for i in range(deep)] + [f"wide{i:080}" for i in range(wide)]
    nodes = [(1 if i < deep else i + 1, i + 1) for i in range(deep + wide)]
    stacks = [(deep, task + 1, 0) for task in range(len(tasks))]
    stacks += [(deep + i + 1, 1, 0) for i in range(wide)]

    def table(rows):
        return ",".join(" ".join(map(str, row)) for row in rows)

    now_ms = int(time.time() * 1000)
    return {"type": "window", "seq": 1, "start_ms": now_ms, "end_ms": now_ms + 10000,
            "period_ns": 1000, "samples": len(stacks), "lost": 0, "kind": "off-cpu",
            "count_unit": "microseconds", "counts": table((i + 1, 1) for i in range(len(stacks))),
            "tables": {"objects": [], "tasks": [task | {"pid": 7} for task in tasks],
                       "strings": names, "nodes": table(nodes), "stacks": table(stacks),
                       "frames": table((0, 0, 0, i + 1, 0, 0) for i in range(len(names)))}}


def test_large_windows_fit_the_limits_and_services_are_named(receiver, pushing, public_path):
    services = {
        "nginx": {"unit": "nginx.service"},
        "sshd": {"unit": "sshd@3-10.0.0.1:22-10.0.0.2:5123.service"},
        "session": {"unit": "session-c12.scope"},
        "run": {"unit": "run-r5d1e9a0c4b.scope"},
        "shop/web": {"namespace": "shop", "pod": "web-5d9c7b6f4d-x7k2p", "container_name": "app"},
        "shop/redis-cache": {"namespace": "shop", "pod": "redis-cache-2"},
        "container/3f1c0a5be9d8": {"container": "3f1c0a5be9d8" + "0" * 52, "unit": "docker.scope"},
        "kworker": {"comm": "kworker/3:1"},
    }
    window = big_window(list(services.values()))
    with socket.create_server(str(public_path / "s"), family=socket.AF_UNIX) as daemon, \
            pushing(public_path / "s", "--kind", "off-cpu"), daemon.accept()[0] as client:
        client.sendall(json.dumps(window).encode() + b"\n")
        harness.wait_for(lambda: receiver.faults or sum(
            push.stacks.total() for push in receiver.pushes) == window["samples"] * 1000, "it all")

    assert {push.labels["service_name"] for push in receiver.pushes} == set(services)
    assert {(push.labels["__name__"], push.types[0]) for push in receiver.pushes} \
        == {("off_cpu", "off_cpu/nanoseconds")}
    assert len({(str(push.labels), push.start_ms) for push in receiver.pushes}) \
        == len(receiver.pushes) > len(services)
    (deep,) = receiver.pushes[-1].stacks
    assert deep[:2] == ("kworker/3:1", "deep0") and deep[-1] == "deep1499"
    assert deep.count("[frames left out]") == 1


@pytest.mark.parametrize("arguments, complaint", [
    ([], "needs one URL"),
    (["localhost:1"], "must look like https://"),
    (["https://user:secret@127.0.0.1:1"], "--credentials file"),
    (["http://pyroscope.invalid", "--credentials", "token"], "only over https"),
    (["https://127.0.0.1:1", "--credentials", "lines"], "must be one line"),
    (["https://127.0.0.1:1", "--label", "a-b=c"], "letters, digits and underscores"),
    (["https://127.0.0.1:1", "--label", "env"], "NAME=VALUE"),
    (["https://127.0.0.1:1", "--tenant", "a\r\nX: y"], "control character"),
    (["https://127.0.0.1:1", "--state-file", "token"], "holds something else"),
])
def test_mistakes_are_caught_before_anything_is_sent(tmp_path, arguments, complaint):
    (tmp_path / "token").write_text("secret\n")
    (tmp_path / "lines").write_text("user\nsecret\n")
    result = harness.profctl("push", "--socket", "none", *arguments, cwd=tmp_path, check=False,
                             env={"HOME": str(tmp_path)})
    assert result.returncode == 2 and complaint in result.stderr and "secret" not in result.stderr
