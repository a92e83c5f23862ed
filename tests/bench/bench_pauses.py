"""For how long one sample holds up its target, by the shape of the stack, beside perf."""
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import harness  # noqa: E402
import paths  # noqa: E402

# Far above the kernel's tick, so that the median interruption is a sample.
FREQUENCY = 2999
SHAPES = {"shallow": "12 frames, 2 KB", "deep": "900 frames, 100 KB",
          "large_frame": "a written 300 KB frame", "unwritten_array": "an unwritten 40 KB array",
          "alternate_stack": "a handler on a `sigaltstack`", "coroutine": "a coroutine, 100 KB"}


def run(work: Path) -> None:
    program = work / "deep_stacks"
    subprocess.run(["gcc", "-O2", "-pthread", paths.PROGRAMS / "deep_stacks.c", "-o", program],
                   check=True)
    profilers = {"profd": [paths.PROFCTL, "record", "-o", work / "pauses.folded"]}
    if shutil.which("perf"):
        perf = ["perf", "record", "-q", "--no-buildid", "-e", "cpu-clock", "-m", "8M",
                "-o", work / "pauses.data", "--call-graph"]
        profilers |= {"perf (8 KB)": [*perf, "dwarf"], "perf (64 KB)": [*perf, "dwarf,65528"]}

    print("| Pause, µs | " + " | ".join(profilers) + " |\n|---" + "|---" * len(profilers) + "|")
    for shape, title in SHAPES.items():
        target = ["-F", FREQUENCY, "--", program, shape, "main", 200, "pauses"]
        pauses = [min(int(harness.run([*profiler, *target]).stdout) for _ in range(3)) / 1000
                  for profiler in profilers.values()]
        print(f"| {title} | " + " | ".join(f"{pause:.1f}" for pause in pauses) + " |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        run(Path(directory))
