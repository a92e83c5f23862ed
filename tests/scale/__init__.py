"""A synthetic host of any size, replayed through the daemon's own threads."""
import json
import shutil
import subprocess
from pathlib import Path

import harness
import paths

PROGRAM = Path("tests/scale/replay_host")
DSOS_PER_DWARF = 100


def make_dsos(directory: Path, count: int) -> None:
    """Most have only their dynamic symbols, as a distribution's do."""
    for name, flag in ("stripped", "-s"), ("dwarf", "-g"):
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", flag, paths.TESTS / "scale/library.c",
                        "-o", directory / name], check=True)
    for number in range(count):
        shutil.copy(directory / ("stripped" if number % DSOS_PER_DWARF else "dwarf"),
                    directory / f"{number}.so")


def replay(directory: Path, **options: int) -> list[dict]:
    """Running totals: after the processes' start, after the first window, and at the end."""
    # The daemon uses GLib's own allocator, which only a sanitizer has reason to turn off.
    result = harness.run([paths.BUILD / PROGRAM, directory.resolve(),
                          *(f"--{name.replace('_', '-')}={value}"
                            for name, value in options.items())],
                         env={} if paths.SANITIZER else {"G_SLICE": ""})
    return [json.loads(line) for line in result.stdout.splitlines()]
