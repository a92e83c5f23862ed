"""History, through the real daemon: queries, resuming, crashes and bad disks."""
import os
import random
import re
import shutil
import sqlite3
import time

import pytest

import harness
import paths
import service

FAST = ("--interval", "100ms")


@pytest.fixture
def daemon(start_daemon, build):
    """One that has stored some samples of chain.c."""
    started = start_daemon(*FAST)
    with service.busy(started, build("chain.c")):
        service.wait_for_samples(started)
    return started


def export(*arguments, **options):
    return harness.profctl("export", "--format", "folded", *arguments, **options)


def in_order(window):
    return window | {"stacks": sorted(window["stacks"], key=str)}


@pytest.mark.threaded
def test_history_holds_what_was_streamed(start_daemon, build):
    daemon = start_daemon(*FAST)
    with service.busy(daemon, build("chain.c")), daemon.connect() as client:
        seen = service.take(client.send(op="subscribe"), 5)
    found, done = service.stored(daemon, since_ms=seen[0]["start_ms"], until_ms=seen[-1]["end_ms"])
    assert list(map(in_order, found)) == list(map(in_order, seen))
    assert done["covered"] == [{"start_ms": seen[0]["start_ms"], "end_ms": seen[-1]["end_ms"]}]
    joined, _ = service.stored(daemon, until_ms=seen[-1]["end_ms"], since_ms=seen[0]["start_ms"],
                               max_windows=1)
    assert joined[0]["windows"][0]["samples"] == sum(window["samples"] for window in seen)


@pytest.mark.threaded
def test_clients_resume_across_a_restart(daemon, start_daemon):
    with daemon.connect() as client:
        seen = service.take(client.send(op="subscribe"), 1)
        assert daemon.stop() == 0
        *rest, done = client.until_done()
    assert done["reason"] == "shutdown"
    last = (seen + rest)[-1]

    daemon = start_daemon(*FAST)
    assert last in service.stored(daemon)[0], "a clean stop loses nothing"
    with daemon.connect() as client:
        count = daemon.status()["continuous"]["seq"] + 3
        assert service.numbers(service.take(client.send(op="subscribe", after=1), count)) \
            == list(range(2, count + 2))


def test_export_states_its_range_and_gaps(daemon, start_daemon):
    whole = export("--socket", daemon.socket, "--until", "now", "--comm", "chain")
    assert harness.Stacks.from_folded(whole.stdout).chains("main", "inner") \
        == {("main", "outer", "middle", "inner")}
    daemon.stop()
    time.sleep(0.1)
    daemon = start_daemon(*FAST)
    harness.wait_for(lambda: daemon.status()["history"]["stored_windows"], "a window")

    report = export("--socket", daemon.socket, "--since", "1 hour ago").stderr
    assert re.search(r"history covers [-\d]+ [\d:]+ \w+ to ", report)
    assert len(re.findall("gap: nothing is stored", report)) == 2 and "(59min" in report

    nothing = export("--socket", daemon.socket, "--since", "1h", "--comm", "nginx", check=False)
    assert nothing.returncode == 5 and re.search("comm present:.* chain", nothing.stderr)
    early = export("--socket", daemon.socket, "--since", "3d", "--until", "2d", check=False)
    assert early.returncode == 5 and "It runs from" in early.stderr


def test_kill_9_loses_no_window_that_was_sent(start_daemon, build):
    chance = random.Random(6)
    seen = []
    for _ in range(5):
        daemon = start_daemon(*FAST)
        with service.busy(daemon, build("chain.c")), daemon.connect() as client:
            seen += service.take(client.send(op="subscribe"), 2)
            time.sleep(chance.choice([0, 0.098, 0.1, 0.102]))
            daemon.process.kill()
            daemon.process.wait()
    found, done = service.stored(start_daemon())
    service.assert_consecutive(found)
    assert done["damaged_windows"] == 0
    assert [window for window in map(in_order, seen) if window not in map(in_order, found)] == []


@pytest.mark.parametrize("files", ["db db-wal db-shm", "db db-wal", "stopped"])
def test_a_copy_from_a_dead_host_is_read_and_left_alone(daemon, tmp_path, files):
    daemon.stop() if files == "stopped" else daemon.process.kill()
    daemon.process.wait()
    for suffix in files.replace("stopped", "db").split():
        os.chmod(shutil.copy(daemon.state / f"history.{suffix}", tmp_path), 0o400)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert ";middle;inner" in export("--state-dir", tmp_path).stdout
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_copy_that_is_no_history_gets_a_clear_error(tmp_path):
    def complaint():
        result = export("--state-dir", tmp_path, check=False)
        assert result.returncode
        return result.stderr

    assert "history.db: No such file" in complaint()
    sqlite3.connect(tmp_path / "history.db").execute("CREATE TABLE other (x)").connection.close()
    assert "not a history of profd" in complaint()
    (tmp_path / "history.db").write_text("hello\n" * 1000)
    assert "is damaged" in complaint()


@pytest.mark.parametrize("start", [0, 4096], ids=["header", "tables"])
def test_a_damaged_file_is_kept_and_reported(daemon, start_daemon, start):
    daemon.stop()
    with open(daemon.state / "history.db", "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(start)
        file.write(b"\xa5" * (size - start))
    damaged = (daemon.state / "history.db").read_bytes()

    daemon = start_daemon(*FAST)
    with daemon.connect() as client:
        service.assert_consecutive(service.take(client.send(op="subscribe"), 3))
    assert (daemon.state / "damaged.db").read_bytes() == damaged
    assert "is damaged" in daemon.log.read_text()
    assert "damaged history" in daemon.status()["problems"][0]
    assert len(service.stored(daemon)[0]) >= 3


@pytest.mark.threaded
def test_a_full_disk_stops_neither_the_stream_nor_history_for_good(start_daemon, public_path):
    state = public_path / "state"
    state.mkdir()
    if harness.run(["mount", "-t", "tmpfs", "-o", "size=2m,mode=750", "test", state],
                   check=False).returncode:
        pytest.skip("needs to mount a tmpfs")
    try:
        daemon = start_daemon(*FAST)
        with daemon.connect() as client:
            seen = service.take(client.send(op="subscribe"), 2)
            harness.run(["dd", "if=/dev/zero", f"of={state}/filler", "bs=4096"], check=False)
            harness.wait_for(lambda: daemon.status()["history"]["failed_windows"] > 1, "failures")
            # A failure closes the file, and its log's space may then take a window or two.
            problems = harness.wait_for(lambda: daemon.status()["problems"], "a complaint")
            assert re.search("full|No space", problems[0])
            (state / "filler").unlink()
            stored = daemon.status()["history"]["stored_windows"]
            harness.wait_for(lambda: daemon.status()["history"]["stored_windows"] > stored + 2,
                             "history to recover")
            assert not daemon.status()["problems"]
            newest = daemon.status()["continuous"]["seq"]
            seen += service.take(client, newest - seen[-1]["seq"])
        service.assert_consecutive(seen)
        found, done = service.stored(daemon)
        assert seen[0] in found and seen[-1] in found and len(done["covered"]) > 1
        with daemon.connect() as client:
            client.send(op="subscribe", after=0)
            resumed = [client.receive() for _ in range(len(found) + len(done["covered"]) - 1)]
        assert sum(message.get("windows", 0) for message in resumed) \
            == daemon.status()["history"]["failed_windows"]
        daemon.stop()
    finally:
        harness.run(["umount", "--lazy", state])


def test_history_can_be_switched_off(start_daemon):
    daemon = start_daemon(*FAST, config="history = no")
    harness.wait_for(lambda: daemon.status()["continuous"]["seq"] >= 2, "two windows")
    assert "keeps no history" in export("--socket", daemon.socket, "--since", "1h",
                                        check=False).stderr
    with daemon.connect() as client:
        missed = client.send(op="subscribe", after=1).receive()
        assert client.receive()["seq"] == 1 + missed["windows"] + 1
    assert not daemon.state.exists()


@pytest.mark.plain
def test_the_stacks_of_a_busy_host_fit_in_one_segment(tmp_path):
    """Otherwise they are stored, and read by each query, several times for every hour."""
    harness.run([paths.BUILD / "tests" / "bench" / "fill_history", tmp_path, 1, 16])
    db = sqlite3.connect(tmp_path / "history.db")
    windows, segments = db.execute(
        "SELECT count(*), count(DISTINCT segment) FROM windows").fetchone()
    assert (windows, segments) == (360, 1)
