"""On Debian's own kernel and settings: the whole machine, and what an ordinary user is told."""
import json

import pytest

import harness
import paths
from harness import Stacks

pytestmark = pytest.mark.guest
CHAIN = ("main", "outer", "middle", "inner")
NOBODY = " ".join(harness.AS_NOBODY)


def test_whole_machine(amd64):
    chain = amd64.build(paths.PROGRAMS / "chain.c", "-O2", name="chain")
    output = amd64.run(f"""
        cp {chain} /tmp/early
        /tmp/early 600000 & early=$!
        profd --socket /tmp/machine.sock --state-dir /tmp/machine --interval 1s & daemon=$!
        until profctl status --socket /tmp/machine.sock >/dev/null 2>&1; do sleep 0.1; done
        echo '{{"op":"subscribe"}}' | socat -t 600 - UNIX:/tmp/machine.sock >/tmp/windows &
        client=$!
        until [ -s /tmp/windows ]; do sleep 0.1; done
        for i in $(seq 30); do {chain} 20; done
        dd if=/dev/zero of=/dev/null bs=1M count=2000 2>/dev/null
        kill $early $daemon
        wait $daemon $client
        cat /tmp/windows
        """).stdout
    stacks = Stacks.from_windows(harness.windows_in(map(json.loads, output.splitlines())))
    assert stacks.chains("main", "inner") == {CHAIN}
    assert {stack[:2] for stack in stacks.through("inner")} == {("early", "_start"),
                                                                ("chain", "_start")}
    assert stacks.through("dd").through("vfs_read_[k]")
    assert stacks.whole_share() > 0.95


def test_ordinary_user_is_told_the_cure_and_it_works(amd64):
    chain = amd64.build(paths.PROGRAMS / "chain.c", "-O2", name="chain")
    command = f"{NOBODY} profctl record -o - -- {chain} 300"
    refused = amd64.run(command, check=False)
    assert refused.returncode != 0
    assert "perf_event_paranoid is 3" in refused.stderr

    cure = refused.stderr.split("run: sudo ")[1].strip()
    try:
        cured = amd64.run(f"{cure} >/dev/null; {command}")
    finally:
        amd64.run("sysctl kernel.perf_event_paranoid=3")
    assert Stacks.from_folded(cured.stdout).chains("main", "inner") == {CHAIN}
    assert "user mode only" in cured.stderr


def test_an_attach_keeps_its_children_when_a_cpu_comes_back(amd64):
    chain = amd64.build(paths.PROGRAMS / "chain.c", "-O2", name="chain")
    online = "/sys/devices/system/cpu/cpu1/online"
    amd64.run(f"""
        echo 0 >{online}
        profctl record -o /tmp/hotplug.folded -- sh -c '
            (sleep 5; exec taskset -c 1 {chain} 300) &
            echo 1 >{online}; wait'
        """)
    stacks = Stacks.from_folded(amd64.run("cat /tmp/hotplug.folded").stdout)
    assert stacks.chains("main", "inner") == {CHAIN}


def test_wall_clock_stepped_back_and_forth(amd64):
    chain = amd64.build(paths.PROGRAMS / "chain.c", "-O2", name="chain")
    output = amd64.run(f"""
        {chain} 600000 & target=$!
        profd --socket /tmp/clock.sock --state-dir /tmp/clock --interval 500ms & daemon=$!
        until profctl status --socket /tmp/clock.sock >/dev/null 2>&1; do sleep 0.1; done
        touch /tmp/steps
        echo '{{"op":"subscribe"}}' | socat -t 600 - UNIX:/tmp/clock.sock >/tmp/steps & client=$!
        for step in '' '2 hours ago' '2 hours' ''; do
            [ -z "$step" ] || date -s "$step" >/dev/null
            lines=$(wc -l </tmp/steps)
            until [ $(wc -l </tmp/steps) -gt $((lines + 1)) ]; do sleep 0.1; done
        done
        kill $daemon $target
        wait $daemon $client
        cat /tmp/steps
        profctl export --state-dir /tmp/clock --since 1d >/tmp/stored.folded
        """).stdout
    windows = harness.windows_in(map(json.loads, output.splitlines()))
    steps = [after["start_ms"] - before["end_ms"] for before, after in zip(windows, windows[1:])]
    assert [round(step / 3_600_000) for step in steps if step] == [-2, 2]
    assert all(0 <= window["end_ms"] - window["start_ms"] < 60_000 for window in windows)
    assert windows[-1]["seq"] - windows[0]["seq"] == len(windows) - 1
    stored = Stacks.from_folded(amd64.run("cat /tmp/stored.folded").stdout)
    assert stored.through("inner").total() >= Stacks.from_windows(windows).through("inner").total()
