"""Stacks that perf's copy does not hold: whole with BPF, and marked without."""
import json

import pytest

import harness
from scenes import CHAINS, check_shape

THREADS = ["main", "thread"]


@pytest.mark.parametrize("thread", THREADS)
@pytest.mark.parametrize("shape", CHAINS)
def test_chain_is_exact_with_bpf(build, root, shape, thread):
    check_shape(harness.record([build("deep_stacks.c"), shape, thread, 60]), shape)


@pytest.mark.parametrize("shape", CHAINS)
def test_cut_is_marked_without_bpf(build, nobody, public_profctl, shape):
    stacks = harness.record([build("deep_stacks.c"), shape, "main", 60],
                            using=[*nobody, public_profctl])
    assert {stack[1] for stack in stacks.through("spin")} == {"[incomplete:stack-cut]"}


def test_shallow_chain_is_the_same_both_ways(build, nobody, public_profctl):
    for using in ([public_profctl], [*nobody, public_profctl]):
        stacks = harness.record([build("deep_stacks.c"), "shallow", "thread", 60], using=using)
        assert stacks.chains("run", "spin") == {("run", "shallow", *["recurse"] * 10, "spin")}
        assert not stacks.through("spin").incomplete()


@pytest.mark.parametrize("thread", THREADS)
def test_stack_beyond_the_limits_is_marked(build, root, thread):
    stacks = harness.record([build("deep_stacks.c"), "bottomless", thread, 60], "-F", 199)
    assert {stack[1] for stack in stacks.through("spin")} == {"[incomplete:too-deep]"}


def test_other_events_bring_deep_stacks_too(build, root):
    stacks = harness.record([build("deep_stacks.c"), "deep", "thread", 60], "-e", "task-clock")
    check_shape(stacks, "deep")


@pytest.mark.plain
def test_every_large_sample_is_delivered_or_counted(build, root, tmp_path):
    """A loaded machine can keep the reader from its ring, so losses are allowed, but not hidden."""
    output = tmp_path / "profile.json"
    program = build("deep_stacks.c")
    harness.profctl("record", "-o", output, "--", program, "large_frame", "main", 400)
    stacks = harness.Stacks.from_folded(harness.profctl("export", output).stdout)
    lost = sum(window["lost"] for window in json.loads(output.read_text())["windows"])
    check_shape(stacks, "large_frame")
    assert stacks.total() + lost == pytest.approx(400, rel=0.2)


def test_threads_shorter_than_a_period_are_sampled(build, root, tmp_path):
    """On a busy machine they start on scheduler ticks, which 999 Hz drifts past once a second."""
    output = tmp_path / "profile.folded"
    result = harness.profctl("record", "-o", output, "--", build("waits.c"), "short_threads", 3000)
    running_ms = int(result.stdout.split()[2]) / 1000
    stacks = harness.Stacks.from_folded(output.read_text())
    assert stacks.through("flash").total() == pytest.approx(running_ms, rel=0.3, abs=25)
