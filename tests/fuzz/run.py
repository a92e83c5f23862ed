"""make fuzz: runs each target for a time. Corpora, logs and findings stay in fuzzers/."""
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import paths
from fuzz import seeds

HOME = paths.BUILD / "fuzzers"
# libFuzzer would otherwise go no further than its longest seed.
MAX_LENGTH = {"stream": 2048, "profile": 4096}


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def fuzz(target: str, seconds: int) -> bool:
    corpus, log = HOME / "corpus" / target, HOME / f"{target}.log"
    with tempfile.TemporaryDirectory() as work:
        seeds.write(target, Path(work), corpus)
    before = children_cpu()
    with log.open("w") as output:
        status = subprocess.call(
            [HOME / f"fuzz_{target}", corpus, f"-max_total_time={seconds}", "-timeout=60",
             f"-max_len={MAX_LENGTH.get(target, 0)}", "-malloc_limit_mb=512", "-close_fd_mask=3",
             "-len_control=0", "-print_final_stats=1", f"-artifact_prefix={HOME}/{target}-"],
            env=harness.ENVIRONMENT | {"UBSAN_OPTIONS": "print_stacktrace=1"}, stderr=output)
    text = log.read_text(errors="replace")
    runs = re.findall(r"number_of_executed_units: (\d+)", text) or ["0"]
    edges = re.findall(r" cov: (\d+)", text) or ["0"]
    print(f"| {target} | {children_cpu() - before:.0f} | {int(runs[-1]):,} | {int(edges[-1]):,} | "
          f"{f'failed: see {log}' if status else 'passed'} |", flush=True)
    return status == 0


def main(seconds: str, *targets: str) -> int:
    print("| Target | CPU seconds | Inputs | Edges | |\n|---|--:|--:|--:|---|", flush=True)
    passed = sum(fuzz(target, int(seconds)) for target in targets)
    print(f"\n{passed} passed, {len(targets) - passed} failed")
    return passed < len(targets)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
