"""How soon a program with hundreds of megabytes of debug information gets its named profile."""
import contextlib
import dataclasses
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import harness
from bench_cost import OWN_TIME, find_profilers, memory_of
from elf_tools import build_id_path

RATE = 999
PATIENCE = 120


@dataclasses.dataclass
class Naming:
    delay: float = 0  # from the target's exit
    cpu: float = 0
    peak: int = 0
    finished: bool = True


def workload(program: str, data: Path) -> list[str]:
    """Formats an object store in a sparse file, which needs no cluster."""
    shutil.rmtree(data, ignore_errors=True)
    data.mkdir()
    return [program, "--mkfs", "--conf=/dev/null", "--no-mon-config", "--id=0",
            f"--osd-data={data}", "--fsid=00000000-0000-0000-0000-000000000001",
            "--bluestore-block-size=1G", "--log-file=/dev/null", "--admin-socket=",
            "--keyring=/dev/null"]


def run_command(work: Path, command: list[str], naming: Naming) -> None:
    deadline = time.monotonic() + PATIENCE
    with (work / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=work, env=harness.ENVIRONMENT, stdout=log,
                                   stderr=log, stdin=subprocess.DEVNULL, start_new_session=True)
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        naming.peak = max(naming.peak, memory_of(process.pid, OWN_TIME.name))
        if time.monotonic() > deadline:
            naming.finished = False
            os.killpg(process.pid, signal.SIGKILL)
        time.sleep(0.02)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0 or not naming.finished, (work / "log").read_text()[-2000:]
    naming.cpu += usage.ru_utime + usage.ru_stime


def measure(work: Path, commands: list[list[str]], program: str) -> Naming:
    naming = Naming()
    target = [str(OWN_TIME), "target.cpu", *workload(program, work / "store")]
    for command in [commands[0] + target, *commands[1:]]:
        run_command(work, ["--inline" if word == "--no-inline" else word for word in command],
                    naming)
    naming.delay = time.time() - (work / "target.cpu").stat().st_mtime
    naming.cpu -= float((work / "target.cpu").read_text())
    return naming


def run(work: Path) -> None:
    program = shutil.which("ceph-osd")
    debug_file = build_id_path(Path("/"), program) if program else None
    if not program or not debug_file or not debug_file.exists():
        print("Not run: it needs Debian's ceph-osd and ceph-osd-dbg, a download of 500 MB.")
        return

    print(f"ceph-osd, with {debug_file.stat().st_size / 1e6:.0f} MB of compressed debug information"
          "\n\n| | named after the exit, s | times profd's | CPU, s | peak memory, MB |"
          "\n|---|---|---|---|---|")
    with debug_file.open("rb") as file:  # so that the first to run does not pay for the disk
        while file.read(1 << 24):
            continue
    own = None
    for profiler in find_profilers():
        with harness.samply_allowed() if profiler.name == "samply" else contextlib.nullcontext():
            naming = measure(work, profiler.commands(RATE, 8192), program)
        own = own or naming
        over = "" if naming.finished else "over "
        figures = naming.delay, naming.delay / own.delay, naming.cpu
        print(f"| {profiler.name} |", *(f"{over}{figure:.2f} |" for figure in figures),
              f"{naming.peak / 1e6:.0f} |", flush=True)

    stacks = harness.Stacks.from_folded((work / "out.folded").read_text())
    inlined = stacks.where(lambda stack: any(name.endswith("_[i]") for name in stack))
    print(f"\n{inlined.total():.0f} of profd's {stacks.total():.0f} samples have inlined frames.")
