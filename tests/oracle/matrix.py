"""Runs the oracle over compilers, options, linkers and C libraries: `make check-oracle`."""
import itertools
import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import cpu_count
from pathlib import Path

from paths import BUILD, TESTS

HERE = TESTS / "oracle"
STEPPER = BUILD / "tests" / "oracle" / "step_x86_64"
MUSL = Path("/usr/lib/x86_64-linux-musl")
CATEGORIES = ("cfi", "no_cfi", "skewed", "skewed_returned")
NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
TABLES = {"eh_frame": (), "debug_frame": (*NO_TABLES, "-g", "-gz"), "none": NO_TABLES}
LINKS = {"pie": ("-fPIE", "-pie"), "non-pie": ("-fno-PIE", "-no-pie"),
         "static": ("-fno-PIE", "-static")}


@dataclass(frozen=True)
class Case:
    compiler: str = "gcc"
    level: str = "-O2"
    frame_pointers: bool = False
    link: str = "pie"
    linker: str = "bfd"
    libc: str = "glibc"
    tables: str = "eh_frame"
    source: str = "workload.c"
    extra: tuple[str, ...] = ()
    options: tuple[str, ...] = ("--from-entry",)
    arguments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join([self.source, self.compiler, self.level,
                         "fp" if self.frame_pointers else "no-fp", self.link, self.linker,
                         self.libc, self.tables, *self.extra, *self.options])


def musl_arguments(link: str) -> list[str | Path]:
    """What musl-gcc does, in a form that Clang takes too."""
    start = "Scrt1.o" if link == "pie" else "crt1.o"
    loader = [] if link == "static" else ["-Wl,-dynamic-linker,/lib/ld-musl-x86_64.so.1"]
    return ["-nostdinc", "-isystem", "/usr/include/x86_64-linux-musl", "-nostdlib", *loader,
            MUSL / start, MUSL / "crti.o", f"-L{MUSL}", "-lc", "-lgcc", MUSL / "crtn.o"]


def build(case: Case, program: Path) -> None:
    compiler = case.compiler
    if case.source.endswith(".cc"):
        compiler = {"gcc": "g++", "clang": "clang++"}[compiler]
    subprocess.run([compiler, case.level, "-fno-omit-frame-pointer" if case.frame_pointers
                    else "-fomit-frame-pointer", *LINKS[case.link], f"-fuse-ld={case.linker}",
                    *TABLES[case.tables], *case.extra, "-w", "-o", program, HERE / case.source,
                    *(musl_arguments(case.link) if case.libc == "musl" else [])], check=True)


def run(case: Case, program: Path) -> dict:
    """The judge's report: see judge.h."""
    build(case, program)
    command = [STEPPER, *case.options, program, *case.arguments]
    return json.loads(subprocess.check_output(command, timeout=600))


def total(counts: dict) -> int:
    return counts["right"] + counts["marked"] + counts["wrong"]


def share(counts: dict, outcome: str) -> float:
    return 100 * counts[outcome] / max(total(counts), 1)


def faults(report: dict, outcome: str = "") -> str:
    return "\n".join(f"{fault['count']:6} {place}: {fault['found']}"
                     for place, fault in report["faults"].items() if outcome in place)


def cases() -> list[Case]:
    code = list(itertools.product(("gcc", "clang"), ("-O0", "-O2", "-Os"), (False, True)))
    libcs = ("glibc", "musl")
    entry = "--from-entry"
    return [
        *(Case(*each, *rest) for each in code
          for rest in itertools.product(LINKS, ("bfd", "lld", "mold"), libcs)),
        *(Case(*each, libc=libc, link=link, tables=tables) for each in code for libc in libcs
          for link, tables in (("pie", "none"), ("static", "none"), ("pie", "debug_frame"))),
        *(Case(*each, tables=tables, extra=("-fstack-clash-protection", "-fstack-protector-strong",
                                            "-fcf-protection"))
          for each in code for tables in ("eh_frame", "none")),
        *(Case(*each, source="exceptions.cc") for each in code),
        *(Case(*each, options=(entry, option)) for each in code
          for option in ("--skew", "--bare", "--signal-every=151")),
        *(Case(libc=libc, options=()) for libc in libcs),
    ]


def main() -> int:
    totals = {category: Counter() for category in CATEGORIES}
    everything = cases()
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(cpu_count()) as pool:
        reports = pool.map(run, everything, (Path(work, f"case{i}") for i in itertools.count()))
        for case, report in zip(everything, reports):
            for category, counts in totals.items():
                counts.update(report[category])
            if report["cfi"]["wrong"] or report["no_cfi"]["wrong"]:
                print(f"{case}\n{faults(report, 'cfi wrong')}")

    print(f"{len(everything)} programs\n\n| | samples | right | marked | of those, with a false "
          "frame | wrong and unmarked |\n|---|--:|--:|--:|--:|--:|")
    for category, counts in totals.items():
        print(f"| {category} | {total(counts):,} | {share(counts, 'right'):.3f}% | "
              f"{counts['marked']:,} | {counts['invented']:,} | {counts['wrong']:,} |")
    cfi, no_cfi, skewed, _ = totals.values()
    checks = [share(cfi, "right") >= 99.99, share(no_cfi, "right") >= 99,
              cfi["wrong"] + no_cfi["wrong"] == 0, total(cfi) >= 1_000_000,
              share(skewed, "right") >= 95, share(skewed, "wrong") < 0.1]
    print(f"\n{sum(checks)} passed, {len(checks) - sum(checks)} failed")
    return not all(checks)


if __name__ == "__main__":
    sys.exit(main())
