"""What profiles of deep_stacks.c and calls.js must show, here and in the guests."""
import collections
import re

NODE = ["node", "--perf-basic-prof", "--interpreted-frames-native-stack",
        "--max-inlined-bytecode-size=0"]
RECURSION = ("recurse",) * 900
# For each shape, the frames from a caller to `spin`. None stands for the C library's own.
CHAINS = {
    "deep": ("run", "deep", *RECURSION, "spin"),
    "large_frame": ("run", "large_frame", "spin"),
    "unwritten_array": ("run", "unwritten_array", "spin"),
    "alternate_stack": ("run", "alternate_stack", None, "handler", "spin"),
    "coroutine": ("on_coroutine", *RECURSION, "spin"),
}
OWN_FRAMES = {frame for chain in CHAINS.values() for frame in chain}


def without_library(chain):
    frames = [frame if frame in OWN_FRAMES else None for frame in chain]
    return tuple(frame for i, frame in enumerate(frames) if frame or (i and frames[i - 1]))


def check_shape(stacks, shape):
    """No sample in `spin` is cut, and those of `shape` have exactly its chain."""
    expected = CHAINS[shape]
    spinning = stacks.through("spin")
    assert not spinning.incomplete(), [stack[:4] for stack in spinning.incomplete()]
    own = spinning.through("on_coroutine" if shape == "coroutine" else shape)
    assert {without_library(chain) for chain in own.chains(expected[0], "spin")} == {expected}


def check_script_calls(stacks):
    """No whole stack skips or repeats one of the script's functions."""
    scripts = collections.Counter()
    for stack, count in (stacks - stacks.incomplete()).items():
        names = (re.search(r"\b(outer|middle|inner)\b.*_\[j\]", frame) for frame in stack)
        scripts[tuple(name[1] for name in names if name)] += count
    assert scripts["outer", "middle", "inner"] >= 20
    assert set(scripts) <= {(), ("outer",), ("outer", "middle"), ("outer", "middle", "inner")}
