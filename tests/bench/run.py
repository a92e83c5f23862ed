"""Runs the benchmarks, each beside the peers that are on PATH. usage: run.py [NAME...]"""
import importlib
import sys
import tempfile
from pathlib import Path

BENCH = Path(__file__).resolve().parent


def main(names: list[str]) -> None:
    sys.path.insert(0, str(BENCH.parent))
    known = sorted(path.stem.removeprefix("bench_") for path in BENCH.glob("bench_*.py"))
    if unknown := set(names) - set(known):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    for name in names or known:
        print(f"\n## {name}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="profd-bench-") as work:
            Path(work).chmod(0o1777)
            importlib.import_module(f"bench_{name}").run(Path(work))


if __name__ == "__main__":
    main(sys.argv[1:])
