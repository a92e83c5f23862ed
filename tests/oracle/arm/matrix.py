"""Runs the oracle over Arm compilers, modes and tables: `make check-oracle-arm`."""
import itertools
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import cpu_count
from pathlib import Path

from guest import cross
from oracle.matrix import HERE, LINKS, NO_TABLES, faults, share, total
from paths import BUILD

STEPPER = BUILD / "tests" / "oracle" / "arm" / "step"
MODES = {"aarch64": ("arm64",), "pac": ("arm64", "-mbranch-protection=standard"),
         "thumb": ("armhf", "-mthumb"), "arm": ("armhf", "-marm")}
TABLES = {"native": ("-funwind-tables",), "debug_frame": (*NO_TABLES, "-g"),
          "none": (*NO_TABLES, "-s")}


@dataclass(frozen=True)
class Case:
    """Native tables are .eh_frame on aarch64 and .ARM.exidx on 32-bit Arm."""
    mode: str
    compiler: str = "gcc"
    level: str = "-O2"
    frame_pointers: bool = False
    tables: str = "native"
    link: str = "pie"
    source: str = "workload.c"
    extra: tuple[str, ...] = ()
    options: tuple[str, ...] = ("--from-entry",)
    page_size: int = 4096

    @property
    def arch(self) -> str:
        return MODES[self.mode][0]

    def __str__(self) -> str:
        return " ".join([self.source, self.mode, self.compiler, self.level,
                         "fp" if self.frame_pointers else "no-fp", self.tables, self.link,
                         *self.extra, *self.options, f"{self.page_size // 1024}KB"])


def run(case: Case, program: Path) -> dict:
    """The judge's report: see judge.h."""
    compiler = case.compiler
    if case.source.endswith(".cc"):
        compiler = {"gcc": "g++", "clang": "clang++"}[compiler]
    cross.compile_program(case.arch, HERE / case.source, program, *MODES[case.mode][1:], case.level,
                          f"-f{'no-' * case.frame_pointers}omit-frame-pointer",
                          *TABLES[case.tables], *LINKS[case.link], *case.extra, "-w",
                          compiler=compiler)
    command = [STEPPER, *case.options, case.arch, "-L", f"/usr/{cross.TRIPLETS[case.arch]}",
               "-p", str(case.page_size), program]
    done = subprocess.run(command, check=True, timeout=300, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def share_of_possible(counts: dict) -> float:
    """The percentage right, of the instructions at which no return address has been erased."""
    return 100 * counts["right"] / (total(counts) - counts["erased"])


def cases() -> list[Case]:
    builds = list(itertools.product(MODES, ("gcc", "clang")))
    entry = "--from-entry"
    return [
        *(Case(*build, *rest) for build in builds
          for rest in itertools.product(("-O0", "-O2", "-Os"), (False, True), TABLES)),
        *(Case(*build, tables=tables, link=link, extra=extra) for build in builds
          for tables, link, extra in (
              ("none", "static", ()), ("native", "non-pie", ()),
              ("none", "pie", ("-fstack-clash-protection", "-fstack-protector-strong")))),
        *(Case(mode, "clang", tables="none", extra=("-fuse-ld=lld",)) for mode in MODES),
        *(Case(*build, source="exceptions.cc") for build in builds),
        *(Case(*build, options=(entry, option)) for build in builds
          for option in ("--follow-thread", "--signal-every=151")),
        *(Case(mode, options=()) for mode in ("aarch64", "thumb")),
        *(Case("pac", page_size=size) for size in (16384, 65536)),
        Case("arm", frame_pointers=True, tables="none", extra=("-mapcs-frame",)),
    ]


def main(words: list[str]) -> int:
    """Runs the cases whose description has all of `words`, and then shows every fault."""
    chosen = [case for case in cases() if set(words) <= set(str(case).split())]
    totals: dict[tuple[str, str], Counter] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(cpu_count()) as pool:
        reports = pool.map(run, chosen, (Path(work, f"case{i}") for i in itertools.count()))
        for case, report in zip(chosen, reports):
            for category in ("cfi", "no_cfi"):
                totals[case.arch, category].update(report[category])
            if shown := faults(report, "" if words else "wrong"):
                print(f"{case}\n{shown}", flush=True)

    print(f"{len(chosen)} programs\n\n| | | instructions | right | marked: the return address is "
          "erased | marked: other | wrong and unmarked |\n|---|---|--:|--:|--:|--:|--:|")
    checks = []
    for (arch, category), counts in sorted(totals.items()):
        if not total(counts):
            continue
        print(f"| {arch} | {category} | {total(counts):,} | {share(counts, 'right'):.3f}% | "
              f"{counts['erased']:,} | {counts['marked'] - counts['erased']:,} | "
              f"{counts['wrong']:,} |")
        checks += [share_of_possible(counts) >= (99.99 if category == "cfi" else 99),
                   counts["wrong"] == 0]
    print(f"\n{sum(checks)} passed, {len(checks) - sum(checks)} failed")
    return not all(checks)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
