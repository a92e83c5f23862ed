"""A synthetic host of 256 CPUs beside smaller ones, and two workers beside one."""
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import scale  # noqa: E402
from paths import BUILD  # noqa: E402

FULL = {"cpus": 256, "processes": 20000, "dsos": 5000}
HALF = {"cpus": 128, "processes": 10000, "dsos": 2500}
TENTH = {"cpus": 26, "processes": 2000, "dsos": 500}
MB = 2**20
PARTS = {"workers": ("worker", "loader"), "tracker and helper": ("tracker", "helper"),
         "naming": ("namer", "readers"), "JSON tables": ("json",)}
# On 32 CPUs, the second worker comes between these rates. The rings are the same.
RATES = {1: 780, 2: 790}


def measure_host(directory: Path, size: dict[str, int]) -> dict[str, float]:
    start, first, second = scale.replay(directory, **size, windows=2, real_time=1)
    if second["wrong"]:
        sys.exit(f"{second['wrong']} samples have the wrong stack")

    def window_ms(*threads: str) -> float:
        return sum(second["cpu_ns"][name] - first["cpu_ns"][name] for name in threads) / 1e6

    return {
        "CPUs": size["cpus"], "processes": size["processes"], "DSOs": size["dsos"],
        "samples in a window": first["written"],
        "distinct stacks in it": first["stacks"],
        "samples lost": second["lost"],
        "CPU to follow every process's start, ms": sum(start["cpu_ns"].values()) / 1e6,
        "CPU for the first window, ms":
            (sum(first["cpu_ns"].values()) - sum(start["cpu_ns"].values())) / 1e6,
        "CPU for the second, ms": window_ms(*second["cpu_ns"]),
        **{f"of which {part}": window_ms(*threads) for part, threads in PARTS.items()},
        "rings, MB": second["ring_bytes"] / MB,
        "other memory, MB": second["heap_bytes"] / MB,
        "of which the DSO cache": second["cache_bytes"] / MB,
        "descriptors": second["descriptors"],
    }


def measure_workers(directory: Path, count: int) -> tuple[float, float]:
    """Samples a second while the rings are not empty, and microseconds of CPU for each."""
    _, warm, end = scale.replay(directory, cpus=32, processes=200, dsos=48,
                                frequency=RATES[count], seconds=10, windows=3)
    assert end["workers"] == count and end["right"] - warm["right"] == 20 * 32 * RATES[count]
    samples = end["written"] - warm["written"]
    return (samples * 1e9 / (end["draining_ns"] - warm["draining_ns"]),
            (end["cpu_ns"]["worker"] - warm["cpu_ns"]["worker"]) / samples / 1000)


def run(work: Path) -> None:
    subprocess.run(["make", "-s", "-C", BUILD, scale.PROGRAM], check=True,
                   stdout=subprocess.DEVNULL)
    scale.make_dsos(work, FULL["dsos"])
    tenth, half, full = (measure_host(work, size) for size in (TENTH, HALF, FULL))
    print("| synthetic host | a tenth | a half | whole | whole to a tenth | to a half |\n"
          "|---|--:|--:|--:|--:|--:|")
    for row, whole in full.items():
        ratios = (f"{whole / part[row]:.1f}" if part[row] else "" for part in (tenth, half))
        print(f"| {row} | {tenth[row]:,.0f} | {half[row]:,.0f} | {whole:,.0f} |",
              " | ".join(ratios), "|")

    results = {count: measure_workers(work, count) for count in RATES}
    print("\n| workers | samples a second | ratio | CPU for a sample, µs |\n|---|--:|--:|--:|")
    for count, (rate, cpu) in results.items():
        print(f"| {count} | {rate:,.0f} | {rate / results[1][0]:.2f} | {cpu:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        run(Path(directory))
