"""Whole stacks for Debian's programs in the Arm guests, beside perf on the same guest."""
from pathlib import Path

from guest import workloads
from guest.machine import Guest

ARCHITECTURES = {"arm64": "aarch64", "armhf": "32-bit Arm"}


def perf_whole_share(guest: Guest, command: str) -> float:
    """A stack counts if it reaches __libc_start_main, or has three frames in the dynamic linker."""
    text = guest.run(f"""
        env -i PATH=$PATH perf record -q -e cpu-clock -F 299 --call-graph dwarf --no-bpf-event \\
            --no-buildid-cache -o perf.data -- {command} >/dev/null
        perf script -i perf.data -F ip,sym,dso --no-inline""", timeout=600).stdout
    stacks = [[frame for frame in sample.splitlines() if "[kernel" not in frame]
              for sample in text.split("\n\n")]
    user = [frames for frames in stacks if any(frames)]
    whole = sum("__libc_start_main" in "".join(frames[-3:])
                or (len(frames) >= 3 and "/ld-linux" in frames[-1]) for frames in user)
    return whole / len(user)


def run(work: Path) -> None:
    print("% of samples that reach their root, under emulation\n\n"
          "| | program | samples | profd | perf (DWARF) |\n|---|---|--:|--:|--:|")
    for arch, title in ARCHITECTURES.items():
        with Guest(arch) as guest:
            guest.install_profd()
            guest.run(workloads.PREPARE)
            for name, command in workloads.PROGRAMS.items():
                stacks = workloads.record(guest, command)
                print(f"| {title} | {name} | {stacks.with_user_frames().total():.0f} | "
                      f"{100 * stacks.whole_share():.1f} | "
                      f"{100 * perf_whole_share(guest, command):.1f} |", flush=True)
