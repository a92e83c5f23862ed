"""The real profd and profctl on Debian's aarch64 and 32-bit Arm kernels."""
import shutil

import pytest

import harness
import paths
import scenes
from guest import cross, debian, workloads
from guest.workloads import record
from harness import Stacks

pytestmark = pytest.mark.guest

PROGRAMS = paths.PROGRAMS / "arm"
SIX = ("main", "first", "second", "third", "fourth", "fifth", "sixth")
MODES = ("main", "in_arm", "in_thumb", "in_arm_again")
PAC = "-mbranch-protection=standard"
NO_TABLES = ("-fno-exceptions", "-fno-unwind-tables", "-fno-asynchronous-unwind-tables")


@pytest.fixture(params=["arm64", "armhf"])
def board(request):
    return request.getfixturevalue(request.param)


def assert_chain(stacks, chain):
    """Every sample in the last function has exactly these callers, and is whole."""
    found = stacks.through(chain[-1])
    assert found.total() >= 3, stacks
    assert found.chains(chain[0], chain[-1]) == {chain}
    assert not found.incomplete()


def assert_signals_unwind(stacks):
    assert_chain(stacks, MODES)
    assert_chain(stacks, (*MODES, "read_clock"))
    assert_chain(stacks.through("in_thread"), ("in_thread", "work"))
    for handler in ("plain_handler", "info_handler", "bare_handler"):
        found = stacks.through(handler)
        assert_chain(found, (handler, "work"))
        assert found.through("raise").total() == found.through("in_arm_again").total() \
            == found.total()


@pytest.mark.parametrize("flags", [(), (PAC,), (PAC, *NO_TABLES, "-fomit-frame-pointer")],
                         ids=["plain", "pac", "pac-without-tables"])
def test_regression_aarch64_functions_have_callers(arm64, flags):
    assert_chain(record(arm64, arm64.build(PROGRAMS / "six_functions.c", "-O0", *flags)), SIX)


@pytest.mark.parametrize("mode", ["-marm", "-mthumb"])
def test_regression_arm_loop_calling_a_sqrt_leaf(armhf, mode):
    program = armhf.build(PROGRAMS / "sqrt_loop.cc", "-O2", "-fno-omit-frame-pointer", mode,
                          compiler="g++")
    assert_chain(record(armhf, program), ("main", "sum_roots", "root_of"))


def test_regression_arm_debug_frame_only(armhf):
    program = armhf.build(PROGRAMS / "long_chain.cc", "-O1", "-g", *NO_TABLES, compiler="g++")
    links = ("link_in_chain",) * 121
    assert_chain(record(armhf, program), ("main", *links, "end_of_chain"))


def test_modes_signals_threads_and_the_vdso(board):
    assert_signals_unwind(record(board, board.build(PROGRAMS / "signals.c", "-O2")))


def test_generated_code_with_a_frame_record(board):
    stacks = record(board, board.build(PROGRAMS / "generated.c", "-O2"))
    assert_chain(stacks, ("main", "call_generated", "[jit]_[j]", "called_back"))
    assert stacks.chains("main", "[jit]_[j]") <= {("main", "call_generated", "[jit]_[j]"),
                                                  ("[incomplete:jit]", "[jit]_[j]")}


def test_node_skips_no_caller(arm64):
    script = arm64.put(paths.PROGRAMS / "unwinding/calls.js")
    stacks = record(arm64, f"{' '.join(scenes.NODE)} {script} 2000")
    scenes.check_script_calls(stacks)
    assert stacks.whole_share() >= 0.97


def test_stripped_go(board):
    program = harness.go_build(paths.PROGRAMS / "unwinding", board.work / "stacks",
                               "-ldflags=-s -w", "stacks.go", arch=board.arch)
    stacks = record(board, f"{board.put(program)} 300")
    # Only BPF copies a second stack, such as the one on which Go takes signals.
    if board.arch == "armhf":
        stacks = stacks.where(lambda stack: "[sigpage]" not in stack)
    assert_chain(stacks, ("runtime.goexit", "runtime.main", "main.main", "main.compute",
                          "main.inner"))
    if board.arch == "arm64":
        for callee in "runtime.systemstack", "runtime.nanotime1":
            across = stacks.through(callee).through("main.main")
            assert any(stack[-1] != callee for stack in across), f"nothing under {callee}"
        assert stacks.whole_share() >= 0.97, stacks.incomplete()


def test_a_function_that_saves_no_return_address_has_its_only_caller(armhf):
    program = armhf.build(PROGRAMS / "endless.c", "-O2", compiler="clang")
    assert_chain(record(armhf, program), ("main", "serve", "work"))


def test_with_a_second_way_in_it_is_marked(armhf):
    program = armhf.build(PROGRAMS / "endless.c", "-O2", "-DALSO_IN_THREAD", compiler="clang")
    assert record(armhf, program).chains("main", "work") == {
        ("[incomplete:no-register]", "serve", "work")}


def test_cycles_on_aarch64(arm64):
    program = arm64.build(PROGRAMS / "six_functions.c", "-O2", PAC)
    assert_chain(record(arm64, program, "-e cycles"), SIX)


@pytest.mark.parametrize("name", workloads.PROGRAMS)
def test_debians_programs_are_whole(board, name):
    board.run(workloads.PREPARE)
    stacks = record(board, workloads.PROGRAMS[name])
    # Without BPF, a fault on a new stack page leaves nothing to copy. Emulated faults are slow.
    assert stacks.whole_share() >= 0.97, stacks.incomplete()
    running = stacks.where(lambda stack: not stack[-1].endswith("_[k]"))
    assert running.whole_share() >= 0.99, running.incomplete()


@pytest.fixture(scope="module")
def program_32_bit(arm64):
    """Its path inside the second root."""
    program = cross.compile_program("armhf", PROGRAMS / "signals.c", arm64.work / "signals", "-O2")
    arm64.put(program, "/armhf/tmp/signals32")
    return "/tmp/signals32"


def test_an_aarch64_daemon_unwinds_32_bit_tasks(arm64, program_32_bit):
    assert_signals_unwind(record(arm64, f"chroot /armhf {program_32_bit}"))


def test_a_32_bit_daemon_on_an_aarch64_kernel(arm64, program_32_bit):
    arm64.install_profd("armhf")
    assert_signals_unwind(record(arm64, program_32_bit, prefix="chroot /armhf"))

    wide = cross.compile_program("arm64", PROGRAMS / "six_functions.c", arm64.work / "six64", "-O2",
                                 PAC, "-static")
    arm64.put(wide, "/armhf/tmp/six64")
    assert_chain(record(arm64, "/tmp/six64", prefix="chroot /armhf"), SIX)


def test_a_recording_unwinds_on_the_host(board, tmp_path):
    program = board.build(PROGRAMS / "six_functions.c", "-O2")
    board.run(f"env -i /usr/bin/perf record -e cpu-clock -F 999 --call-graph dwarf,1024 "
              f"--no-buildid-cache --no-bpf-event -o perf.data {program}")
    sysroot = tmp_path / "sysroot"
    libraries = f"lib/{cross.TRIPLETS[board.arch]}"
    shutil.copytree(debian.sysroot(board.arch) / libraries, sysroot / libraries, symlinks=True)
    (sysroot / "tmp").mkdir()
    board.get(program, sysroot / program.lstrip("/"))
    recording = board.get("perf.data", tmp_path / "perf.data")
    folded = harness.profctl("export", recording, "--sysroot", sysroot).stdout
    assert_chain(Stacks.from_folded(folded), SIX)


def test_the_whole_of_a_small_board_in_16_mb(armhf):
    """Counts each of the daemon's processes, its share of libraries, and the rings."""
    armhf.run(workloads.PREPARE)
    output = armhf.run(f"""
        echo 'cpu-limit = 100%' >board.conf
        profd --config board.conf --socket board.sock --state-dir /tmp/board --interval 1s &
        daemon=$!
        trap "kill $daemon; wait; rm -r /tmp/board" EXIT
        until profctl status --socket /tmp/board.sock >/dev/null 2>&1; do sleep 0.1; done
        {{ {workloads.PROGRAMS["python3"]}; {workloads.PROGRAMS["sqlite3"]}; }} >/dev/null
        until profctl export --socket board.sock --since 10m 2>&1 | grep -q ';sqlite3_step'; do
            sleep 0.5
        done
        for pid in $daemon $(pgrep -P $daemon); do grep ^Pss: /proc/$pid/smaps_rollup; done
        profctl export --socket /tmp/board.sock --since 10m >/tmp/board.folded""").stdout
    assert 0 < sum(int(line.split()[1]) for line in output.splitlines()) <= 16 * 1024, output
    stacks = Stacks.from_folded(armhf.run("cat /tmp/board.folded").stdout)
    assert stacks.through("Py_BytesMain").total() > 0
