"""The continuous profile of a cgroup, read from the socket."""
import json
import signal
import socket
import time
import xml.etree.ElementTree

import pytest

import harness
from harness import Stacks, profctl, started, windows_in

CHAIN = ("main", "outer", "middle", "inner")
UNLIMITED = "cpu-limit = 100%\n"


def windows_until(client, condition):
    windows = []

    def reached():
        windows.extend(windows_in([client.receive()]))
        return condition(windows)

    harness.wait_for(reached, "windows")
    return windows


def enough_of(frame, samples):
    return lambda windows: Stacks.from_windows(windows).through(frame).total() >= samples


def lost_in(windows):
    return sum(window["lost"] for window in windows)


@pytest.mark.threaded
def test_subscribers_get_the_same_adjoining_windows(build, cgroup, start_daemon):
    with started(cgroup.wrap([build("chain.c"), 600_000])) as early, \
            started([build("chain.c", name="outsider"), 600_000]):
        daemon = start_daemon("--interval", "100ms")
        with daemon.connect() as first, daemon.connect() as second:
            for client in (first, second):
                client.send(op="subscribe").socket.shutdown(socket.SHUT_WR)
            windows = windows_until(first, enough_of("inner", 20))
            others = windows_until(second, lambda seen: seen[-1]["seq"] >= windows[-1]["seq"])

    assert others[-1] == windows[-1]
    assert Stacks.from_windows(windows).chains("main", "inner") == {CHAIN}
    assert {entry["pid"] for window in windows for entry in window["stacks"]} == {early.pid}
    for before, window in zip(windows, windows[1:]):
        assert (window["seq"], window["start_ms"]) == (before["seq"] + 1, before["end_ms"])
        assert window["samples"] == sum(entry["count"] for entry in window["stacks"])
        assert (window["kind"], window["count_unit"], window["period_ns"], window["lost"]) == (
            "cpu", "samples", 10101010, 0)


def test_empty_windows_are_sent(start_daemon):
    with start_daemon("--interval", "100ms").connect() as client:
        window = client.send(op="subscribe").receive()
    assert (window["samples"], window["stacks"]) == (0, [])


@pytest.mark.threaded
def test_short_processes_and_one_that_is_moved_in(build, cgroup, start_daemon):
    daemon = start_daemon("--interval", "300ms", "-F", "499", config=UNLIMITED)
    with daemon.connect() as client, started([build("chain.c", name="moved"), 600_000]) as moved:
        client.send(op="subscribe")
        daemon.status()
        script = f"for i in $(seq 20); do {build('chain.c')} 20; done"
        harness.run(cgroup.wrap(["sh", "-c", script]))
        (cgroup.path / "cgroup.procs").write_text(str(moved.pid))
        stacks = Stacks.from_windows(windows_until(client, enough_of("moved", 20)))
    assert stacks.chains("main", "inner") == {CHAIN}
    assert stacks.through("chain").through("inner").total() > 20 * 10 * 0.6
    assert not stacks.through("inner").incomplete()


def test_lost_samples_are_counted(build, cgroup, start_daemon):
    daemon = start_daemon("--interval", "200ms", "-F", "9999", config=UNLIMITED)
    with daemon.connect() as client:
        client.send(op="subscribe").receive()
        daemon.process.send_signal(signal.SIGSTOP)
        script = f"{build('many_stacks.c')} 30 600; times"
        used = harness.run(cgroup.wrap(["sh", "-c", script])).stdout.split()[-2:]
        daemon.process.send_signal(signal.SIGCONT)
        # A loss that a ring tells of goes in the window in which the worker gets that far.
        windows = windows_until(
            client, lambda seen: 0 < lost_in(seen) == daemon.status()["continuous"]["lost"])
    expected = 9999 * sum(float(time[2:-1]) for time in used)
    assert lost_in(windows) + Stacks.from_windows(windows).total() \
        == pytest.approx(expected, rel=0.3)


def test_stalled_client_slows_nobody_and_is_told_what_it_missed(build, cgroup, start_daemon):
    daemon = start_daemon("--interval", "100ms", "-F", "999", config=UNLIMITED)
    with started(cgroup.wrap([build("many_stacks.c"), 100_000, 100])), \
            daemon.connect() as stalled, daemon.connect() as reader:
        first = stalled.send(op="subscribe").receive()
        windows = windows_until(reader.send(op="subscribe"), lambda seen: len(seen) >= 60)
        assert [w["seq"] for w in windows] == list(range(windows[0]["seq"], windows[-1]["seq"] + 1))

        messages = [first]
        while messages[-1].get("seq", 0) <= windows[-1]["seq"]:
            messages.append(stalled.receive())
    missed = sum(message["windows"] for message in messages if message["type"] == "missed")
    assert missed > 0
    assert missed + len(windows_in(messages)) == messages[-1]["seq"] - first["seq"] + 1


@pytest.mark.parametrize("line, code", [
    (b"hello", "bad-request"),
    (b"[1]", "bad-request"),
    (b"{}", "bad-request"),
    (b'{"op":"dance"}', "bad-request"),
    (b'{"op":"\xff"}', "bad-request"),
    (b'{"op":"subscribe","intervall_ms":1000}', "bad-request"),
    (b'{"op":"attach"}', "bad-request"),
    (b'{"op":"attach","pid":"1"}', "bad-request"),
    (b'{"op":"attach","pid":-1}', "bad-request"),
    (b'{"op":"attach","pid":4194303}', "not-found"),
    (b'{"op":"replay"}', "denied"),
    (b'{"op":"explain"}', "denied"),
    (b'{"op":"steps"}', "denied"),
    (b"[" * 10_000, "bad-request"),
    (b"x" * 1_000_000, "too-long"),
], ids=lambda value: repr(value[:40]))
def test_bad_request_gets_an_error_and_the_connection_goes_on(start_daemon, line, code):
    with start_daemon().connect() as client:
        client.socket.sendall(line + b'\n\r\n{"op":"status"}\r\n')
        error = client.receive()
        assert (error["type"], error["code"]) == ("error", code) and error["message"]
        assert client.receive()["type"] == "status"


def test_clean_stop_sends_the_open_window(build, cgroup, start_daemon):
    daemon = start_daemon("--interval", "1h")
    with daemon.connect() as client:
        assert client.send(op="subscribe").send(op="status").receive()["type"] == "status"
        harness.run(cgroup.wrap([build("chain.c"), 200]))
        assert daemon.stop() == 0
        messages = client.until_done()
    assert Stacks.from_windows(windows_in(messages)).chains("main", "inner") == {CHAIN}
    assert messages[-1]["reason"] == "shutdown"


@pytest.mark.parametrize("extension", ["svg", "folded", "json"])
def test_export_covers_its_duration_whatever_the_windows(build, cgroup, start_daemon, tmp_path,
                                                         extension):
    daemon = start_daemon("--interval", "1h", "-F", "499", config=UNLIMITED)
    output = tmp_path / f"cpu.{extension}"
    with started(cgroup.wrap([build("chain.c"), 600_000])):
        time.sleep(0.3)
        profctl("export", "--socket", daemon.socket, "-d", "300ms", "-o", output)
    if extension == "svg":
        assert "inner" in "".join(xml.etree.ElementTree.parse(output).getroot().itertext())
        return
    assert Stacks.from_folded(profctl("export", output).stdout).chains("main", "inner") == {CHAIN}
    if extension == "json":
        (window,) = json.loads(output.read_text())["windows"]
        assert 290 <= window["end_ms"] - window["start_ms"] < 600
