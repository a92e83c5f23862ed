"""Profiles made to order, for testing and timing the exporters."""
from __future__ import annotations

import json
import random
import shutil
from pathlib import Path

START_MS = 1_700_000_000_000
KINDS = {"_[k]": 1, "_[i]": 2, "_[j]": 3}
STATE = 4
BUILD_ID = "0123456789abcdef0123456789abcdef01234567"
FLAMEGRAPH_PL = shutil.which("flamegraph.pl") or next(
    Path("/usr/share/perl5/Devel/NYTProf").glob("flamegraph.pl"), None)
TASKS = {"web": {"pid": 7, "unit": "web.service", "thread": "worker"},
         "db": {"pid": 8, "unit": "db.service"}}


def random_stacks(count: int, seed: int = 1) -> dict[str, int]:
    """Distinct stacks of 20 to 40 frames over 20,000 functions, each branching off an older one."""
    rng = random.Random(seed)
    names = [f"module{i % 97}::Class{i % 389}::function_{i}" for i in range(20_000)]
    paths = [["app"] + rng.choices(names, k=30)]
    stacks: dict[str, int] = {}
    while len(stacks) < count:
        older = rng.choice(paths)
        depth = rng.randint(20, 40)
        shared = older[:rng.randint(min(len(older), depth) // 2, min(len(older), depth) - 1)]
        paths.append(shared + rng.choices(names, k=depth + 1 - len(shared)))
        stacks[";".join(paths[-1])] = min(int(rng.paretovariate(1.2)), 5000)
    return stacks


def write_folded(path: Path, stacks: dict[str, int]) -> Path:
    path.write_text("".join(f"{stack} {count}\n" for stack, count in sorted(stacks.items())))
    return path


class Table(dict):
    """Numbers its keys from 1."""

    def __missing__(self, key: object) -> int:
        return self.setdefault(key, len(self) + 1)


def write_saved(path: Path, windows: list[dict[str, int]], period_ns: int = 1_000_000,
                window_ms: int = 1000, start_ms: int = START_MS, lost: int = 0,
                build_id: str = BUILD_ID, **fields: object) -> Path:
    """Writes a saved profile as docs/formats.md describes it, sharing no code with profctl.

    A user function NAME is at NAME.c, on the line that is its name's length.
    """
    strings, tasks, frames, nodes, stacks = Table(), Table(), Table(), Table(), Table()

    def frame_row(text: str) -> tuple:
        kind = KINDS.get(text[-4:], STATE if text == "[sleeping]" else 0)
        name = strings[text[:-4] if text[-4:] in KINDS else text]
        if kind not in (0, KINDS["_[i]"]):
            return kind, 0, 0, name, 0, 0
        bare = text.removesuffix("_[i]")
        return kind, 1, 0x1000 + 16 * name, name, strings[bare + ".c"], len(bare)

    def stack_id(text: str) -> int:
        process, *calls = text.split(";")
        marked = calls and calls[0].startswith("[incomplete:")
        reason = strings[calls.pop(0)[len("[incomplete:"):-1]] if marked else 0
        node = 0
        for call in calls:
            node = nodes[node, frames[call]]
        return stacks[node, tasks[process], reason]

    def rows(table) -> str:
        return ",".join(" ".join(map(str, row)) for row in table)

    listed = [{"seq": i, "start_ms": start_ms + i * window_ms, "period_ns": period_ns,
               "end_ms": start_ms + (i + 1) * window_ms, "lost": lost,
               "counts": rows((stack_id(text), count) for text, count in window.items())}
              for i, window in enumerate(windows)]
    tables = {"objects": [{"path": "/opt/app", "build_id": build_id}],
              "tasks": [{"pid": 1, "comm": name, **TASKS.get(name, {})} for name in tasks],
              "frames": rows(map(frame_row, frames)),
              "nodes": rows((id - caller, frame) for (caller, frame), id in nodes.items()),
              "stacks": rows(stacks), "strings": list(strings)}
    path.write_text(json.dumps({"format": "profd", "version": 1, "kind": "cpu", **fields,
                                "windows": listed, "tables": tables}))
    return path
