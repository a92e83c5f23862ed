"""A machine with enough CPUs for two workers."""
import json

import pytest

import harness
import paths
from guest.machine import Guest
from harness import Stacks

pytestmark = pytest.mark.guest
CPUS = 34
EVENTS_PER_CPU = 4  # two rings, and an event that writes to each
# Emulated CPUs that wait for each other are slow, so most start late and get no other work.
KERNEL_ARGUMENTS = f"maxcpus=1 isolcpus=2-{CPUS - 1} nowatchdog tsc=reliable lpj=1000000"


@pytest.fixture(scope="module")
def seen():
    """What profd showed while a program visited each CPU, as text by name."""
    with Guest("amd64", cpus=CPUS, kernel_arguments=KERNEL_ARGUMENTS) as guest:
        guest.install_profd()
        tour = guest.build(paths.PROGRAMS / "tour.c", "-O2")
        guest.run(f"""
            for cpu in /sys/devices/system/cpu/cpu*/online; do echo 1 >$cpu; done
            echo 'cpu-limit = 100%' >profd.conf
            profd --config profd.conf --socket machine.sock --state-dir machine & daemon=$!
            until [ -S machine.sock ]; do sleep 0.2; done
            echo '{{"op":"subscribe","interval_ms":2000}}' |
                socat -t 600 - UNIX:machine.sock,retry=60 >windows & client=$!
            until [ -s windows ]; do sleep 0.2; done
            {tour} {CPUS}
            echo '{{"op":"status"}}' | socat -t 600 - UNIX:machine.sock >status
            grep perf_event /proc/$daemon/maps >rings
            ls -l /proc/$daemon/fd | awk '/perf_event/ {{ print $9 }}' >events
            grep -Hs ^tfd: /proc/$daemon/fdinfo/* >watches || true
            kill $daemon
            wait $daemon $client
            cp status windows rings events watches /share
            """, timeout=600)
        return {name: (guest.share / name).read_text()
                for name in ("status", "windows", "rings", "events", "watches")}


def test_every_cpu_delivers_whole_stacks(seen):
    windows = harness.windows_in(map(json.loads, seen["windows"].splitlines()))
    stacks = Stacks.from_windows(windows).through("visit")
    assert {stack[:2] for stack in stacks} == {(f"on{cpu}", "_start") for cpu in range(CPUS)}
    assert stacks.chains("main", "visit") == {("main", "visit")}
    assert sum(window["lost"] for window in windows) == 0


def test_rings_and_descriptors(seen):
    status = json.loads(seen["status"])["continuous"]
    assert (status["cpus"], status["workers"], status["bpf"]) == (CPUS, 2, True)
    spans = [[int(address, 16) for address in ring.split()[0].split("-")]
             for ring in seen["rings"].splitlines()]
    assert len(spans) == 2 * CPUS
    assert sum(end - start - 4096 for start, end in spans) == status["ring_bytes"]
    assert status["ring_bytes"] == CPUS * (1024 + 128) * 1024
    assert len(seen["events"].split()) == EVENTS_PER_CPU * CPUS


def test_each_ring_has_one_reader(seen):
    events = seen["events"].split()
    shares = {}
    for epoll, fd, *_ in map(str.split, seen["watches"].splitlines()):
        if fd in events:
            shares.setdefault(epoll, set()).add(fd)
    # Two workers, and the tracker.
    assert sorted(map(len, shares.values())) == [CPUS // 2, CPUS // 2, CPUS]
    assert len(set().union(*shares.values())) == 2 * CPUS
