"""profctl record, with a private daemon on the real kernel."""
import json
import os
import re
import signal
import subprocess

import pytest

import harness
import paths
from harness import Stacks, profctl, record, run

CHAIN = ("main", "outer", "middle", "inner")
pytestmark = pytest.mark.usefixtures("root")


@pytest.mark.threaded
def test_chain_is_exact_and_whole(build):
    stacks = record([build("chain.c"), 300])
    assert stacks.chains("main", "inner") == {CHAIN}
    assert {stack[:2] for stack in stacks.through("inner")} == {("chain", "_start")}
    assert 200 <= stacks.through("inner").total() <= 400


@pytest.mark.parametrize("flags", [["-Wl,--no-eh-frame-hdr"], ["-static"], ["-no-pie", "-O0"]],
                         ids=" ".join)
def test_ways_of_linking(build, flags):
    stacks = record([build("chain.c", *flags), 100]).through("inner")
    assert stacks.chains("main", "inner") == {CHAIN}
    assert not stacks.incomplete()


def test_signal_frames_expressions_vdso_and_mangled_names(build):
    stacks = record([build("special_frames.cc"), 100]).through("main")
    assert not stacks.incomplete()
    (through_signal,) = stacks.chains("main", "handler")
    assert through_signal[:3] == ("main", "interrupted", "raise")
    assert stacks.chains("main", "realigned") == {("main", "realigned")}
    assert stacks.chains("main", "shop::Cart::total") == {("main", "shop::Cart::total")}
    # libc's function, then the vDSO's.
    assert stacks.where(lambda s: "read_clock" in s and s[-3:-1] == ("read_clock", "clock_gettime"))


def test_kernel_frames_follow_the_system_call():
    stacks = record(["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=10000"])
    reading = stacks.through("vfs_read_[k]")
    assert reading.total() > stacks.total() / 2
    assert not reading.incomplete()
    for stack in reading:
        kernel = [frame.endswith("_[k]") for frame in stack]
        assert kernel == sorted(kernel)


@pytest.mark.threaded
def test_processes_that_live_20_ms(build):
    stacks = record(["sh", "-c", f"for i in $(seq 25); do {build('chain.c')} 20; done"])
    assert stacks.chains("main", "inner") == {CHAIN}
    assert stacks.through("inner").total() > 25 * 20 * 0.7
    assert {stack[:2] for stack in stacks.through("inner")} == {("chain", "_start")}


def test_tasks_inside_exec_and_exit_have_only_kernel_frames():
    stacks = record(["sh", "-c", "for i in $(seq 300); do /bin/true; done"], "-F", "4999")
    assert stacks.through("load_elf_binary_[k]")
    assert not stacks.through("load_elf_binary_[k]").incomplete()
    assert stacks.whole_share() > 0.98


def test_starts_at_the_first_instruction():
    stacks = record(["/bin/true"], "-e", "page-faults", "-F", "50000")
    assert {stack[0] for stack in stacks} == {"true"}
    assert stacks.through("_dl_start")


def test_leaves_the_commands_input_and_output_alone(tmp_path):
    result = profctl("record", "--", "sh", "-c", "cat; ls /proc/$$/fd; exit 7",
                     input="one\ntwo\n", cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout) == (7, "one\ntwo\n0\n1\n2\n")
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".html", ".json"]
    assert all(path.name in result.stderr for path in tmp_path.iterdir())


def test_new_names_never_replace_a_file(tmp_path):
    for _ in range(3):
        profctl("record", "true", cwd=tmp_path)
    assert len(list(tmp_path.iterdir())) == 6


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "kill -SEGV $$"], 128 + signal.SIGSEGV),
    (["/no/such/program"], 127),
    (["/etc/passwd"], 126),
])
def test_status_is_a_shells(tmp_path, command, status):
    output = tmp_path / "p.folded"
    assert profctl("record", "-o", output, "--", *command, check=False).returncode == status
    assert output.exists() == (status > 127)


def test_duration_ends_the_sampling_but_not_the_command(build, tmp_path):
    result = profctl("record", "-d", "200ms", "-o", tmp_path / "p.folded", "--",
                     build("chain.c"), 900, 3, check=False)
    assert result.returncode == 3
    assert 0 < Stacks.from_folded((tmp_path / "p.folded").read_text()).total() < 600


def test_sigterm_reaches_the_command_and_the_profile_is_kept(build, tmp_path):
    script = f"{build('chain.c')} 100; echo ready; exec sleep 100"
    with harness.started([paths.PROFCTL, "record", "-o", tmp_path / "p.folded", "--", "sh", "-c",
                          script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    assert Stacks.from_folded((tmp_path / "p.folded").read_text()).through("inner")


@pytest.mark.parametrize("options, message", [
    (["-o", "/no/such/directory/p.svg"], "/no/such/directory/p.svg"),
    (["-F", "fast"], "'fast' is not a number"),
    (["-F", "100000000"], "perf_event_max_sample_rate"),
    (["-d", "5x"], "'5x' is not a duration"),
    (["-e", "bananas"], "unknown event 'bananas'; the events are cpu-clock"),
    (["-e", "cycles:z"], "unknown event modifier 'z'"),
    (["--socket", "/no/such.sock"], "/no/such.sock"),
])
def test_mistakes_are_refused_before_the_command_runs(tmp_path, options, message):
    result = profctl("record", *options, "--", "touch", "ran", cwd=tmp_path, check=False)
    assert result.returncode != 0 and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_hardware_event_samples_or_says_that_there_is_no_counter(build, tmp_path):
    has_counter = "not supported" not in run(["perf", "stat", "-e", "cycles", "true"]).stderr
    result = profctl("record", "-e", "cycles", "-o", "-", "--", build("chain.c"), 100, check=False)
    if has_counter:
        assert Stacks.from_folded(result.stdout).chains("main", "inner") == {CHAIN}
    else:
        assert result.returncode != 0 and "no counter for cycles" in result.stderr


@pytest.mark.parametrize("modifier, in_kernel", [("u", False), ("k", True)])
def test_modifiers_choose_the_mode(modifier, in_kernel):
    stacks = record(["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=500000"],
                    "-e", f"cpu-clock:{modifier}")
    assert {stack[-1].endswith("_[k]") for stack in stacks} == {in_kernel}


def test_events_are_counted_not_sampled_counts():
    pages = 20000
    touch = f"import mmap\nm = mmap.mmap(-1, {pages} * 4096)\nm[::4096] = b'x' * {pages}"
    assert record(["python3", "-c", touch], "-e", "page-faults").total() > pages / 4


@pytest.mark.parametrize("options, uid", [([], harness.NOBODY), (["--as-root"], 0)])
def test_sudo_runs_the_command_as_the_invoking_user(public_path, options, uid):
    sudo = {"SUDO_UID": str(harness.NOBODY), "SUDO_GID": str(harness.NOBODY)}
    result = profctl("record", *options, "--", "id", "-u", env=sudo, cwd=public_path)
    assert int(result.stdout) == uid
    assert [path.stat().st_uid for path in public_path.iterdir()] == [uid, uid]


def test_ordinary_user_gets_user_mode_and_hears_what_was_missed(build, nobody, public_profctl,
                                                                public_path):
    script = f"{build('chain.c')} 200; dd if=/dev/zero of=/dev/null bs=1M count=20000; times"
    result = run([*nobody, public_profctl, "record", "-o", "p.json", "--", "sh", "-c", script],
                 cwd=public_path)
    stacks = Stacks.from_folded(profctl("export", public_path / "p.json").stdout)
    assert stacks.chains("main", "inner") == {CHAIN}
    assert not stacks.where(lambda stack: stack[-1].endswith("_[k]"))
    assert re.search("user mode only, .* of system time missed", result.stderr)

    system_seconds = float(re.findall(r"0m([\d.]+)s", result.stdout)[-1])
    windows = json.loads((public_path / "p.json").read_text())["windows"]
    missed = sum(window.get("missed_system_ns", 0) for window in windows) / 1e9
    assert missed == pytest.approx(system_seconds, rel=0.3, abs=0.08)


def test_ordinary_user_with_an_old_locked_memory_limit(build, nobody, public_profctl):
    # The allowance is each user's, and other tests' daemons run as nobody.
    alone = [word.replace(str(harness.NOBODY), "54321") for word in nobody]
    stacks = record([build("chain.c"), 100],
                    using=["prlimit", "--memlock=65536", *alone, public_profctl])
    assert stacks.chains("main", "inner") == {CHAIN}


def test_private_daemon_leaves_nothing_behind(cgroup):
    run(cgroup.wrap([paths.PROFCTL, "record", "-o", os.devnull, "true"]))
    assert not (cgroup.path / "cgroup.procs").read_text()


def test_samples_keep_the_name_that_the_process_had_then(build):
    names = ["one", "two", "three"]
    steps = [word for name in names for word in ("rename", name)]
    stacks = record([build("names/changes.c"), *steps], "--threads").through("in_thread")
    counts = [stacks.through(f"{name}/{name}").total() for name in names]
    assert min(counts) > stacks.total() / 5, stacks
