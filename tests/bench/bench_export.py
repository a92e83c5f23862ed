"""Exporting 100,000 distinct stacks, beside flamegraph.pl, and opening the page in Chromium."""
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from paths import PROFCTL  # noqa: E402
from synthetic import FLAMEGRAPH_PL, random_stacks, write_folded, write_saved  # noqa: E402

STACKS = 100_000
WINDOWS = 30

# Until the frame that shows the change has been produced.
TIMED_ACTION = """
    const done = arguments[0], start = performance.now();
    %s;
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));"""
ACTIONS = {
    "zoom in": "zoomTo(graph.rows[12][0].box)",
    "zoom out": "undoOne()",
    "search": "update({q: 'function_12'})",
    "switch to callers": "showView('callers')",
    "switch to the table": "showView('table')",
}


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list, output: Path, runs: int) -> tuple[float, float]:
    """The median wall and CPU time, in seconds."""
    walls, cpus = [], []
    for _ in range(runs):
        with output.open("wb") as stdout:
            wall, cpu = time.perf_counter(), children_cpu()
            subprocess.run(command, stdout=stdout, check=True)
            walls.append(time.perf_counter() - wall)
            cpus.append(children_cpu() - cpu)
    return statistics.median(walls), statistics.median(cpus)


def time_exports(work: Path) -> None:
    stacks = list(random_stacks(STACKS).items())
    folded = write_folded(work / "stacks.folded", dict(stacks))
    saved = write_saved(work / "stacks.json", [dict(stacks[i::WINDOWS]) for i in range(WINDOWS)])
    print(f"| {STACKS:,} distinct stacks of 20 to 40 frames | wall | CPU | output |")
    print("|---|---|---|---|")

    def row(label: str, command: list, output: Path, runs: int = 3) -> float:
        wall, cpu = measure(command, output, runs)
        print(f"| {label} | {wall:.2f} s | {cpu:.2f} s | {output.stat().st_size / 1e6:.1f} MB |")
        return wall

    walls = {(source, name): row(f"profctl, {source.suffix[1:]} to {name}",
                                 [PROFCTL, "export", source, "--format", name],
                                 work / f"out.{name}")
             for source, name in [(folded, "svg"), (folded, "html"), (saved, "html"),
                                  (saved, "pprof")]}
    if FLAMEGRAPH_PL:
        wall = row("flamegraph.pl, folded to svg", ["perl", FLAMEGRAPH_PL, folded],
                   work / "peer.svg", runs=1)
        print(f"\nprofctl writes SVG {wall / walls[folded, 'svg']:.0f} times as fast.")


def time_page(page: Path) -> None:
    from browser import start_browser

    times: dict[str, list[float]] = {name: [] for name in ["open", *ACTIONS]}
    with start_browser() as driver:
        for _ in range(5):
            driver.get("about:blank")
            driver.get(page.as_uri())
            times["open"].append(driver.execute_async_script(
                "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now())))"))
            for name, action in ACTIONS.items():
                times[name].append(driver.execute_async_script(TIMED_ACTION % action))
    print("\n| That page in Chromium | median of 5 |\n|---|---|")
    for name, values in times.items():
        print(f"| {name} | {statistics.median(values):.0f} ms |")


def run(work: Path) -> None:
    time_exports(work)
    if shutil.which("chromedriver"):
        time_page(work / "out.html")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        run(Path(directory))
