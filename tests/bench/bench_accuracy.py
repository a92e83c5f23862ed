"""The share of samples whose stack reaches its root, beside perf and samply.

profd's figure is its own verdict. A peer's stack counts if a function that starts processes or
threads is among its outermost frames, which needs libc's debug symbols.
"""
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import harness  # noqa: E402
from bench.accuracy_programs import Command, hard_cases, ordinary_programs  # noqa: E402
from paths import PROFCTL, PROFD  # noqa: E402

ROOT = re.compile(r"^_start$|__libc_start_(call_)?main|start_thread|clone3?$|^_dl_start")
OUTERMOST = 3
PATH = os.environ["PATH"] + ":/usr/sbin"


def quietly(command: Command, work: Path, user: list[str] | None = None) -> None:
    with tempfile.TemporaryDirectory(dir=work) as directory:
        os.chmod(directory, 0o777)
        subprocess.run([*(user or []), *command], cwd=directory, check=True, timeout=300,
                       env=harness.ENVIRONMENT | {"HOME": directory, "PATH": PATH},
                       stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                       stderr=subprocess.DEVNULL)


def profd_stacks(command: Command, work: Path, user: list[str] | None = None) -> harness.Stacks:
    output = work / "profile.folded"
    output.unlink(missing_ok=True)
    quietly([work / "profctl", "record", "-o", output, "--", *command], work, user)
    return harness.Stacks.from_folded(output.read_text())


def perf_share(command: Command, work: Path, call_graph: str) -> float:
    data = work / "perf.data"
    quietly(["perf", "record", "-N", "-B", "-e", "cpu-clock", "-F", "499", "--call-graph",
             call_graph, "-o", data, "--", *command], work)
    text = harness.run(["perf", "script", "-i", data, "--no-inline", "--max-stack", "4096", "-F",
                        "comm,ip,sym"], timeout=600).stdout
    stacks = [[line.split(None, 1)[-1] for line in sample.splitlines()[1:]]
              for sample in text.strip().split("\n\n")]
    return sum(any(map(ROOT.search, stack[-OUTERMOST:])) for stack in stacks) / len(stacks)


def samply_outermost(profile: dict) -> Counter:
    """Counts by the outermost frames, each a library's path and an address in it."""
    counts = Counter()
    for thread in profile["threads"]:
        stacks, frames, samples = thread["stackTable"], thread["frameTable"], thread["samples"]
        outermost = []
        for prefix, frame in zip(stacks["prefix"], stacks["frame"]):
            resource = thread["funcTable"]["resource"][frames["func"][frame]]
            library = resource >= 0 and profile["libs"][thread["resourceTable"]["lib"][resource]]
            path = library and library["path"]
            above = () if prefix is None else outermost[prefix]
            outermost.append((*above, (path, frames["address"][frame]))[:OUTERMOST])
        # It adds samples for the time that a thread sleeps.
        counts.update(outermost[stack] for stack, cpu
                      in zip(samples["stack"], samples["threadCPUDelta"])
                      if stack is not None and cpu)
    return counts


def samply_share(command: Command, work: Path) -> float:
    output = work / "samply.json.gz"
    with harness.samply_allowed():
        quietly(["samply", "record", "--save-only", "-o", output, "--", *command], work)
    counts = samply_outermost(json.loads(gzip.decompress(output.read_bytes())))
    addresses = defaultdict(set)
    for path, address in (frame for frames in counts for frame in frames):
        if path and Path(path).name.startswith(("libc.so", "ld-linux")):
            addresses[path].add(address)
    roots = set()
    for path, wanted in addresses.items():
        names = harness.run(["addr2line", "-f", "-e", path, *map(hex, wanted)]).stdout.splitlines()
        roots |= {(path, address) for address, name in zip(wanted, names[::2]) if ROOT.search(name)}
    return sum(count for frames, count in counts.items() if roots & set(frames)) / counts.total()


def cell(measure: Callable[[], float]) -> str:
    try:
        return f"{100 * measure():.1f}"
    except subprocess.CalledProcessError:
        return "failed"


def print_table(programs: dict[str, Command],
                columns: dict[str, Callable[[Command], float]]) -> None:
    print(f"\n| % of samples that reach their root | {' | '.join(columns)} |")
    print(f"|---|{'--:|' * len(columns)}")
    for name, command in programs.items():
        if shutil.which(command[0], path=PATH):
            cells = (cell(lambda: measure(command)) for measure in columns.values())
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def run(work: Path) -> None:
    """Uses a directory of its own, which an ordinary user can reach."""
    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        work.chmod(0o777)
        for program in PROFD, PROFCTL:
            shutil.copy(program, work)
        is_root = os.geteuid() == 0
        ours = {}
        if is_root:
            ours["profd"] = lambda command: profd_stacks(command, work).whole_share()
        ours["profd, unprivileged"] = lambda command: profd_stacks(
            command, work, harness.AS_NOBODY if is_root else None).whole_share()
        peers = {}
        if shutil.which("perf"):
            peers["perf (default)"] = lambda command: perf_share(command, work, "dwarf")
            peers["perf (64 KB)"] = lambda command: perf_share(command, work, "dwarf,65528")
        if shutil.which("samply"):
            peers["samply"] = lambda command: samply_share(command, work)
        print_table(hard_cases(work), ours | peers)
        print_table(ordinary_programs(work), ours)


if __name__ == "__main__":
    run(Path())
