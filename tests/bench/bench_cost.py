"""What profiling costs, from the start to named stacks, counting all of a profiler's processes."""
import contextlib
import dataclasses
import gzip
import json
import os
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from typing import Callable

import harness
import paths

OWN_TIME = paths.BUILD / "tests" / "bench" / "own_time"
FAST = 9999
REPEATS = 5
SOURCE = """
#include <map>
#include <regex>
#include <string>
int count(const std::string &text) {
    std::map<std::string, int> words;
    std::regex word("[a-z]+");
    for (std::sregex_iterator i(text.begin(), text.end(), word), end; i != end; ++i)
        words[i->str()]++;
    return words.size();
}
"""


@dataclasses.dataclass
class Profiler:
    name: str
    # For a rate and a depth of stack in bytes: commands, the first of which takes the target.
    commands: Callable[[int, int], list[list[str]]]
    # From the work directory and what the commands wrote on standard error: samples, and lost.
    counts: Callable[[Path, str], tuple[int, int]]


def profd_counts(work: Path, errors: str) -> tuple[int, int]:
    lost = re.search(r"([\d,]+) lost", errors)
    assert lost, errors
    stacks = harness.Stacks.from_folded((work / "out.folded").read_text())
    return int(stacks.total()), int(lost[1].replace(",", ""))


def perf_counts(work: Path, errors: str) -> tuple[int, int]:
    lost = re.search(r"Processed \d+ samples and lost ([\d.]+)%", errors)
    samples = (work / "stdout").read_bytes().count(b"\n\n")
    return samples, round(samples * float(lost[1]) / 100) if lost else 0


def samply_counts(work: Path, errors: str) -> tuple[int, int]:
    lost = re.search(r"Lost (\d+) events", errors)
    threads = json.loads(gzip.decompress((work / "out.json.gz").read_bytes()))["threads"]
    return sum(thread["samples"]["length"] for thread in threads), int(lost[1]) if lost else 0


def find_profilers() -> list[Profiler]:
    perf, samply = shutil.which("perf"), shutil.which("samply")
    profilers = [Profiler("profd", lambda rate, _: [
        [str(paths.PROFCTL), "record", "-F", str(rate), "-o", "out.folded", "--"]], profd_counts)]
    if samply:
        profilers.append(Profiler("samply", lambda rate, _: [
            [samply, "record", "--save-only", "--unstable-presymbolicate", "-r", str(rate),
             "-o", "out.json.gz", "--"]], samply_counts))
    if perf:
        profilers.append(Profiler("perf record + script", lambda rate, stack: [
            [perf, "record", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", str(rate),
             f"--call-graph=dwarf,{stack}", "-o", "perf.data", "--"],
            [perf, "script", "--no-inline", "-i", "perf.data"]], perf_counts))
    return profilers


FLOOR = Profiler("floor", lambda rate, _: [[str(OWN_TIME.with_name("floor")), str(rate)]],
                 lambda work, _: (int((work / "stdout").read_text()), 0))


def memory_of(pid: int, spared: str) -> int:
    """Resident bytes of a process and its descendants, with their rings, short of the target."""
    with contextlib.suppress(OSError, IndexError):
        if Path(f"/proc/{pid}/comm").read_text().strip() == spared:
            return 0
        kilobytes = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        # Recent kernels leave rings out of that figure.
        maps = Path(f"/proc/{pid}/maps").read_text()
        rings = sum(int(end, 16) - int(start, 16) for start, end in
                    set(re.findall(r"^(\w+)-(\w+) .*\[perf_event\]$", maps, flags=re.M)))
        children = [child for task in Path(f"/proc/{pid}/task").iterdir()
                    for child in (task / "children").read_text().split()]
        return 1024 * kilobytes + rings + sum(memory_of(int(child), spared) for child in children)
    return 0


@dataclasses.dataclass
class Cost:
    cpu: float = 0
    wall: float = 0
    target_cpu: float = 0
    peak: int = 0
    samples: int = 0
    lost: int = 0


def measure(work: Path, profiler: Profiler, target: list[str], rate: int, stack: int = 8192,
            watch_memory: bool = False, record_only: bool = False) -> Cost:
    commands = profiler.commands(rate, stack)[:1 if record_only else None]
    commands[0] = [*commands[0], str(OWN_TIME), "target.cpu", *target]
    cost = Cost()
    start = time.monotonic()
    with ((work / "stdout").open("w") as output, (work / "stderr").open("w") as errors,
          harness.samply_allowed() if profiler.name == "samply" else contextlib.nullcontext()):
        for command in commands:
            process = subprocess.Popen(command, cwd=work, env=harness.ENVIRONMENT,
                                       stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
            while watch_memory and not os.waitid(os.P_PID, process.pid,
                                                 os.WEXITED | os.WNOHANG | os.WNOWAIT):
                cost.peak = max(cost.peak, memory_of(process.pid, OWN_TIME.name))
                time.sleep(0.002)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            assert process.returncode == 0, (work / "stderr").read_text()
            cost.cpu += usage.ru_utime + usage.ru_stime
    cost.wall = time.monotonic() - start
    cost.target_cpu = float((work / "target.cpu").read_text())
    cost.cpu -= cost.target_cpu
    if not record_only:
        cost.samples, cost.lost = profiler.counts(work, (work / "stderr").read_text())
    for recording in work.glob("perf.data*"):
        recording.unlink()
    return cost


class Bench:
    def __init__(self, work: Path) -> None:
        self.work = work
        self.profilers = find_profilers()
        self.lost = {profiler.name: 0 for profiler in [*self.profilers, FLOOR]}
        self.program = str(work / "many_stacks")
        harness.run(["gcc", "-O2", paths.PROGRAMS / "many_stacks.c", "-o", self.program])
        self.rounds_per_second = 20 / self.alone([self.program, "20", "30"])

    def alone(self, target: list[str]) -> float:
        harness.run([OWN_TIME, "target.cpu", *target], cwd=self.work)
        return float((self.work / "target.cpu").read_text())

    def stacks(self, seconds: float, depth: int = 30) -> list[str]:
        return [self.program, str(round(seconds * self.rounds_per_second)), str(depth)]

    def median(self, profiler: Profiler, target: list[str], rate: int, repeats: int) -> Cost:
        costs = [measure(self.work, profiler, target, rate) for _ in range(repeats)]
        self.lost[profiler.name] += sum(cost.lost for cost in costs)
        return Cost(*map(statistics.median, zip(*map(dataclasses.astuple, costs))))

    def per_sample(self, profiler: Profiler) -> float:
        repeats = 1 if profiler.name.startswith("perf") else 3
        short, long = (self.median(profiler, self.stacks(seconds), FAST, repeats)
                       for seconds in (2, 10))
        return 1e6 * (long.cpu - short.cpu) / (long.samples - short.samples)

    def peak(self, profiler: Profiler, seconds: float) -> float:
        cost = measure(self.work, profiler, self.stacks(seconds), FAST, watch_memory=True)
        return cost.peak / 1e6

    def slowdown(self, profiler: Profiler, depth: int, stack: int) -> float:
        target = self.stacks(0.3, depth)
        return 100 * statistics.median(
            measure(self.work, profiler, target, FAST, stack, record_only=True).target_cpu
            / self.alone(target) - 1 for _ in range(REPEATS))

    def row(self, title: str, figure: Callable[[Profiler], float], digits: int = 0,
            floor: bool = False) -> None:
        values = [figure(profiler) for profiler in self.profilers]
        cells = [f"{value:.{digits}f}" for value in values]
        cells.append(f"{figure(FLOOR):.{digits}f}" if floor else "")
        cells += [f"{values[0] / value:.2f}" if value > 0 else "" for value in values[1:]]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


def run(work: Path) -> None:
    bench = Bench(work)
    names = [profiler.name for profiler in bench.profilers]
    columns = ["", *names, "floor", *(f"profd / {name.split()[0]}" for name in names[1:])]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")

    bench.row("CPU per extra sample, µs", bench.per_sample, 2, floor=True)
    for seconds in (2, 10):
        bench.row(f"Peak memory over {seconds} s, MB", lambda p: bench.peak(p, seconds))
    if shutil.which("clang++"):
        (work / "words.cc").write_text(SOURCE)
        clang = ["clang++", "-O2", "-c", "words.cc"]
        bench.row(f"CPU for a cold clang++ run of {bench.alone(clang):.1f} s, ms",
                  lambda p: 1e3 * bench.median(p, clang, 999, 3).cpu)
    bench.row("Wall time for /bin/true, ms",
              lambda p: 1e3 * bench.median(p, ["/bin/true"], 999, 2 * REPEATS + 1).wall)
    bench.row("Samples lost above", lambda p: bench.lost[p.name])
    bench.row("Target's slowdown, 30 frames, %", lambda p: bench.slowdown(p, 30, 8192), 1)
    bench.row("Target's slowdown, 600 frames, %", lambda p: bench.slowdown(p, 600, 65528), 1)
