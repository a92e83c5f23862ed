"""What the service costs at its defaults, and how fast its history answers."""
import contextlib
import os
import sqlite3
import sys
import time
from pathlib import Path

import harness
import paths

CPUS = len(os.sched_getaffinity(0))
HISTORY_CPUS = 16
HOUR_MS = 3_600_000
PYTHON_WORK = """import json, re, sqlite3, zlib
db = sqlite3.connect(":memory:")
db.execute("create table t (k primary key, v)")
for i in range(10**12):
    text = json.dumps({str(n): [n, i, "x" * (n % 40)] for n in range(200)})
    db.execute("replace into t values (?, ?)", (i % 999, zlib.compress(text.encode())))
    sorted(re.findall(r"\\d+", text)), json.loads(text)"""


def processes(daemon: harness.Daemon) -> list[Path]:
    main = Path(f"/proc/{daemon.process.pid}")
    children = "".join(file.read_text() for file in main.glob("task/*/children")).split()
    return [main] + [Path("/proc", pid) for pid in children]


def total(files: list[Path], *fields: str) -> int:
    return sum(int(line.split()[1]) for file in files for line in file.read_text().splitlines()
               if line.startswith(fields))


def wakeups(daemon: harness.Daemon) -> int:
    return total([file for process in processes(daemon) for file in process.glob("task/*/status")],
                 "voluntary_ctxt_switches")


def after_window(daemon: harness.Daemon) -> dict:
    """Returns the status half a second after the open window has closed."""
    elapsed = daemon.status()["uptime_ms"] / 1000
    time.sleep((elapsed // 10 + 1) * 10 + 0.5 - elapsed)
    return daemon.status()


def cost_row(daemon: harness.Daemon, label: str, command: list) -> None:
    with contextlib.ExitStack() as running:
        for _ in range(CPUS if command else 0):
            running.enter_context(harness.started(daemon.cgroup.wrap(command)))
        start = after_window(daemon)
        woken = wakeups(daemon)
        end = after_window(daemon)
        woken = wakeups(daemon) - woken
    seconds = (end["uptime_ms"] - start["uptime_ms"]) / 1000
    share = (end["cpu_ms"] - start["cpu_ms"]) / 1000 / seconds / CPUS
    rate = (end["continuous"]["samples"] - start["continuous"]["samples"]) / seconds
    libraries = total([processes(daemon)[0] / "status"], "RssFile") << 10
    megabytes = (end["memory_bytes"] + libraries) / 2**20
    print(f"| {label} | {rate:.0f} | {share:.3%} | {megabytes:.0f} | {woken / seconds:.1f} |")


def measure_cost(work: Path) -> None:
    harness.run(["gcc", "-O2", paths.PROGRAMS / "many_stacks.c", "-o", work / "many_stacks"])
    print(f"| Work on each of {CPUS} CPUs | Samples/s | Of the machine | MB | Wake-ups/s |")
    print("|---|--:|--:|--:|--:|")
    cgroup = harness.Cgroup(work.name)
    daemon = harness.Daemon(work, cgroup)
    try:
        cost_row(daemon, "Python with json, re, zlib and SQLite",
                 [sys.executable, "-c", PYTHON_WORK])
        cost_row(daemon, "2,000 stacks of 30 frames", [work / "many_stacks", 10**6, 30])
        cost_row(daemon, "gcc in a loop",
                 ["sh", "-c", 'while gcc -O2 -c "$0" -o "$1$$"; do :; done',
                  paths.TESTS / "oracle" / "workload.c", work / "o"])
        cost_row(daemon, "None", [])
    finally:
        daemon.stop()
        cgroup.remove()


def repeat_hour(path: Path, hours: int) -> None:
    """Writing a day takes minutes, and reading costs the same if its hours are alike."""
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        (count,) = db.execute("SELECT max(id) FROM windows").fetchone()
        db.execute("UPDATE windows SET start_ms = start_ms - ?1, end_ms = end_ms - ?1",
                   [(hours - 1) * HOUR_MS])
        for hour in range(1, hours):
            db.execute("INSERT INTO windows SELECT id + ?1, segment, kind, seq + ?1, start_ms + ?2,"
                       " end_ms + ?2, period_ns, lost, missed_system_ns FROM windows"
                       " WHERE id <= ?3", [hour * count, hour * HOUR_MS, count])
            db.execute("INSERT INTO counts SELECT window + ?, data FROM counts WHERE window <= ?",
                       [hour * count, count])


def measure_history(work: Path) -> None:
    copy = work / "busy"
    copy.mkdir()
    harness.run([paths.BUILD / "tests" / "bench" / "fill_history", copy, 1, HISTORY_CPUS])
    repeat_hour(copy / "history.db", 24)
    megabytes = (copy / "history.db").stat().st_size / 2**20
    print(f"\n| History of {HISTORY_CPUS} busy CPUs, {megabytes:.0f} MB a day | An hour | A day |")
    print("|---|--:|--:|")
    for label, options in (("One unit of 40, to HTML", ["--unit", "app3", "-o", work / "x.html"]),
                           ("Everything, to HTML", ["-o", work / "x.html"]),
                           ("Everything, to pprof", ["-o", work / "x.pb.gz"])):
        cells = []
        for since in ("1h", "24h"):
            start = time.monotonic()
            harness.profctl("export", "--state-dir", copy, "--since", since, *options)
            cells.append(f"{time.monotonic() - start:.2f} s")
        print(f"| {label} | {' | '.join(cells)} |")


def run(work: Path) -> None:
    if os.geteuid() == 0:
        measure_cost(work)
    else:
        print("The service's cost is measured in a cgroup, which needs root.")
    measure_history(work)
