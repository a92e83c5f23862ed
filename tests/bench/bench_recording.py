"""From one perf.data file of 100,000 samples to named stacks."""
import shutil
import subprocess
import time
from pathlib import Path

import harness
import paths

SAMPLES = 100_000
RATE = 19_999


def seconds(command: list, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.monotonic()
        subprocess.run(command, env=harness.ENVIRONMENT, stdout=subprocess.DEVNULL,
                       stderr=subprocess.DEVNULL, check=True)
        times.append(time.monotonic() - start)
    return min(times)


def run(work: Path) -> None:
    if not shutil.which("perf"):
        print("This needs perf.")
        return
    program, recording = work / "many_stacks", work / "perf.data"
    harness.run(["gcc", "-O2", paths.PROGRAMS / "many_stacks.c", "-o", program])
    print("| perf.data | Samples | profctl export | perf script | Ratio |\n|---|--:|--:|--:|--:|")
    for title, options in (("Plain", []), ("Compressed", ["-z"])):
        harness.run(["perf", "record", "-N", "--no-bpf-event", "-m", "64M", "-e", "cpu-clock",
                     "-F", RATE, "--call-graph=dwarf", *options, "-o", recording, "--",
                     "timeout", "--preserve-status", "-s", "INT", 1.03 * SAMPLES / RATE,
                     program, 10**6, 30], check=False)
        samples = harness.Stacks.from_folded(harness.profctl("export", recording).stdout).total()
        ours = seconds([paths.PROFCTL, "export", recording], 3)
        theirs = seconds(["perf", "script", "--no-inline", "-i", recording], 1)
        print(f"| {title} | {samples:,.0f} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.0f} |")
        recording.unlink()
