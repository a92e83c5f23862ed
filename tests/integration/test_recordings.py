"""perf.data files, made by the real perf, through profctl export and profctl explain."""
import random
import re
import shutil
import subprocess

import pytest

import harness
import paths
from harness import Stacks, profctl

CHAIN = ("main", "outer", "middle", "inner")
pytestmark = pytest.mark.usefixtures("root")


def perf_record(output, command, *options, graph="dwarf", event="cpu-clock", **run_options):
    """With "-" among the options, `output` gets what perf writes to a pipe."""
    start = ["perf", "record", "-q", "-e", event, "-F", "999", f"--call-graph={graph}"]
    if "-" in options:
        start = ["sh", "-c", '"$@" | cat >"$0"', output, *start, "-o"]
    else:
        start += ["-o", output]
    harness.run([*start, *options, *([] if "env" in run_options else ["-N"]), "--", *command],
                **run_options)
    return output


def perf_count(recording):
    return len(harness.run(["perf", "script", "-GF", "tid", "-i", recording]).stdout.split())


def export(*arguments, **options):
    result = profctl("export", *arguments, **options)
    return Stacks.from_folded(result.stdout), result.stderr


@pytest.mark.parametrize("options", [[], ["-z"], ["-"], ["-", "-z"], ["--buildid-mmap"],
                                     ["-e", "page-faults"]], ids=" ".join)
def test_every_form_gives_every_sample_its_chain(build, tmp_path, options):
    script = f"{build('chain.c')} 100 & {build('chain.c')} 100; wait"
    recording = perf_record(tmp_path / "perf.data", ["sh", "-c", script], *options)
    stacks, notes = export(recording)
    assert stacks.chains("main", "inner") == {CHAIN}
    assert not stacks.through("inner").incomplete()
    if "-e" in options:
        assert "other than the first" in notes
    else:
        assert stacks.total() == perf_count(recording)


def test_piped_recording_from_a_pipe(build, tmp_path):
    recording = perf_record(tmp_path / "perf.data", [build("chain.c"), 100], "-")
    result = harness.run(["sh", "-c", 'cat "$0" | "$1" export -', recording, paths.PROFCTL])
    assert Stacks.from_folded(result.stdout) == export(recording)[0]


def test_running_process_and_kernel_frames(tmp_path):
    with harness.started(["dd", "if=/dev/zero", "of=/dev/null", "bs=1M"]) as dd:
        harness.wait_for(lambda: "libc" in open(f"/proc/{dd.pid}/maps").read(), "dd to start")
        recording = perf_record(tmp_path / "perf.data", ["sleep", "0.2"], "-p", dd.pid)
    reading = export(recording)[0].through("vfs_read_[k]")
    assert reading and not reading.incomplete()


@pytest.mark.parametrize("options, complaint", [([], "has another build ID"),
                                                (["-z"], "is not the file that was recorded")])
def test_changed_binary_is_reported_and_not_used(build, tmp_path, options, complaint):
    program = shutil.copy(build("chain.c"), tmp_path)
    recording = perf_record(tmp_path / "perf.data", [program, 100], *options)
    sysroot = tmp_path / "sysroot"
    (sysroot / tmp_path.relative_to("/")).mkdir(parents=True)
    shutil.move(program, sysroot / tmp_path.relative_to("/"))
    shutil.copy(build("chain.c", "-O0"), program)

    stacks, notes = export(recording)
    assert f"{program} {complaint}" in notes
    assert not stacks.through("inner") and stacks.through("[incomplete:no-file]")
    assert export(recording, "--sysroot", sysroot)[0].chains("main", "inner") == {CHAIN}


def test_perfs_own_copy_stands_in_for_a_deleted_binary(build, tmp_path):
    program = shutil.copy(build("chain.c"), tmp_path)
    home = {"HOME": tmp_path}
    recording = perf_record(tmp_path / "perf.data", [program, 100], env=home)
    (tmp_path / "chain").unlink()
    assert export(recording, env=home)[0].chains("main", "inner") == {CHAIN}


def test_recording_without_stacks_says_how_to_record(build, tmp_path):
    recording = perf_record(tmp_path / "perf.data", [build("chain.c"), 20], graph="fp")
    result = profctl("export", recording, check=False)
    assert result.returncode != 0 and "--call-graph dwarf" in result.stderr


def test_cut_recording_gives_its_first_part(build, tmp_path):
    recording = perf_record(tmp_path / "perf.data", [build("chain.c"), 200])
    whole = recording.read_bytes()
    recording.write_bytes(whole[:len(whole) // 2])
    stacks, notes = export(recording)
    assert "cut short" in notes and stacks.chains("main", "inner") == {CHAIN}


@pytest.mark.parametrize("options", [[], ["-z"], ["-"]], ids=" ".join)
def test_damage_never_crashes(build, tmp_path, options):
    whole = perf_record(tmp_path / "perf.data", [build("chain.c"), 10], *options,
                        graph="dwarf,256").read_bytes()
    chance = random.Random(1)
    for _ in range(15):
        damaged = bytearray(whole)
        for _ in range(20):
            damaged[chance.randrange(8, len(whole))] = chance.choice([0, 1, 0x80, 0xff])
        (tmp_path / "damaged").write_bytes(damaged)
        result = profctl("export", tmp_path / "damaged", check=False)
        assert result.returncode >= 0 and "has gone" not in result.stderr


def test_explain_names_the_break_and_shows_its_steps(build, tmp_path):
    recording = perf_record(tmp_path / "perf.data", [build("chain.c"), 100], graph="dwarf,8")
    report = profctl("explain", recording, "--steps").stdout
    assert re.search(r"[89]\d\.\d\d%  stack-cut +chain +inner\n|100.00%  stack-cut +chain", report)
    assert re.search(r"\nstack-cut \([\d.]+%\): \w", report)
    assert re.search(r"#\d +inner \(chain at 0x\w+\)\n.*\n +rule from \.eh_frame: cfa = .*\n"
                     r" +read 0x\w+, found no copy of it\nThe walk ends here: stack-cut", report)


@pytest.mark.threaded
def test_explain_a_command_and_a_process(build):
    assert "of stacks whole" in profctl("explain", "--", build("chain.c"), 50).stdout
    with harness.started([build("chain.c"), 600_000], stdout=subprocess.DEVNULL) as process:
        harness.wait_for(lambda: "libc" in open(f"/proc/{process.pid}/maps").read(), "its start")
        report = profctl("explain", process.pid, "-d", "200ms", "--steps",
                         env={"PROFD_SOCKET": "/no/such.sock"}).stdout
    assert "No stack is broken" in report and report.endswith("That is the root.\n")
    steps = re.findall(r"pc (\w+), sp.*\n.*(?:\n +read \w+, found (\w+))?", report)
    assert len(steps) > 2
    assert [found for _, found in steps[:-1]] == [pc for pc, _ in steps[1:]]


def test_a_kernel_stack_at_its_limit_is_marked(tmp_path):
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=4000"]
    recording = perf_record(tmp_path / "perf.data", command,
                            event="cpu-clock/call-graph=dwarf,max-stack=3/")
    cut = export(recording)[0].through("read").where(
        lambda stack: sum(frame.endswith("_[k]") for frame in stack) == 3)
    assert cut.total() > 5
    assert {stack[1] for stack in cut} == {"[incomplete:too-deep]"}
