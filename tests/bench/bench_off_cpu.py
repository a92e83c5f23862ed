"""What an off-CPU profile costs a program that does little but wait, beside perf's."""
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import harness  # noqa: E402
import paths  # noqa: E402

ROUNDS = 9
PING_PONG_MS = 300
PERF = ["perf", "record", "-q", "-e", "context-switches", "-c", "1", "--call-graph", "dwarf"]

# Takes what to put before the profiled command, and returns operations a second.
Workload = Callable[[list], float]


def ping_pong(work: Path) -> Workload:
    program = work / "waits"
    subprocess.run(["gcc", "-O2", "-pthread", paths.PROGRAMS / "waits.c", "-o", program],
                   check=True)

    def measure(profiler: list) -> float:
        # On one CPU every message is a switch, and no wake-up from idle hides its cost.
        output = harness.run([*profiler, "taskset", "-c", 0, program, "ping_pong", PING_PONG_MS])
        return 2 * int(output.stdout.split()[1]) * 1000 / PING_PONG_MS
    return measure


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def redis(work: Path, clients: int, requests: int) -> Workload:
    def measure(profiler: list) -> float:
        port = free_port()
        server = ["taskset", "-c", 0, "redis-server", "--bind", "127.0.0.1", "--port", port,
                  "--save", "", "--dir", work]
        with harness.started([*profiler, *server], stdout=subprocess.PIPE,
                             stderr=subprocess.DEVNULL) as process:
            assert any("Ready to accept" in line for line in process.stdout)
            try:
                output = harness.run(["taskset", "-c", 1, "redis-benchmark", "-p", port,
                                      "-t", "get", "-c", clients, "-n", requests, "--csv"]).stdout
            finally:
                harness.run(["redis-cli", "-p", port, "shutdown"], check=False)
                process.wait(60)
        return float(output.splitlines()[-1].split(",")[1].strip('"'))
    return measure


def run(work: Path) -> None:
    profd = [paths.PROFCTL, "record", "-o", work / "waits.folded"]
    profilers = {"none": [], "profd --off-cpu": [*profd, "--off-cpu", "--"],
                 "profd --wall": [*profd, "--wall", "--"]}
    if shutil.which("perf"):
        profilers["perf"] = [*PERF, "--no-buildid", "-o", work / "waits.data", "--"]
    workloads = {"pipe ping-pong, switches/s": ping_pong(work)}
    if shutil.which("redis-server"):
        workloads["redis, 50 clients, requests/s"] = redis(work, 50, 60_000)
        workloads["redis, 1 client, requests/s"] = redis(work, 1, 12_000)

    print("| | " + " | ".join(profilers) + " |\n|---" + "|---" * len(profilers) + "|")
    for title, measure in workloads.items():
        rounds = [[measure(profiler) for profiler in profilers.values()] for _ in range(ROUNDS)]
        alone, *profiled = map(statistics.median, zip(*rounds))
        cells = [f"{rate:,.0f} ({alone / rate - 1:+.1%} time)" for rate in profiled]
        print(f"| {title} | {alone:,.0f} | " + " | ".join(cells) + " |", flush=True)
    for leftover in work.glob("waits.data*"):
        leftover.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        run(Path(directory))
