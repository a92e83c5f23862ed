"""Unwinding alone: a frame whose rule is cached, and the first look-up of an address."""
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from paths import BUILD  # noqa: E402

PROGRAM = Path("tests/bench/time_walks")


def run(work: Path) -> None:
    subprocess.run(["make", "-s", "-C", BUILD, PROGRAM], check=True, stdout=subprocess.DEVNULL)
    library = max(Path("/usr/lib").glob("*/libLLVM*.so*"), key=lambda path: path.stat().st_size)
    runs = [subprocess.check_output([BUILD / PROGRAM, library]).split() for _ in range(5)]
    warm, cold = (statistics.median(map(float, column)) for column in zip(*runs))
    print("| unwinding alone | CPU |\n|---|--:|")
    print(f"| a frame, warm, over 2,000 distinct stacks | {warm:.1f} ns |")
    print(f"| a new address, of 8,000 in {library.name}, with loading | {cold / 1000:.2f} µs |")


if __name__ == "__main__":
    run(Path())
