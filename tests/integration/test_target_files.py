"""Names come from the very file that a process runs, whatever happens to it or to its path."""
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import harness
import paths
from elf_tools import build_id_path, split, symbols, tool
from harness import Stacks, record

INLINED = ("middle_[i]", "inner_[i]", "burn_[i]")


def hottest(stacks, comm="app"):
    """The user frames below main() in the heaviest stack of a process."""
    stack = stacks.where(lambda stack: stack[0] == comm).most_common(1)[0][0]
    return stack[stack.index("main") + 1:]


@pytest.fixture
def make(build, public_path):
    """make("dir/app", "name", *flags) is inlining.c with that name for its outer function."""
    def copy(path, outer="outer", *flags):
        built = build("names/inlining.c", "-g", f"-DOUTER={outer}", *flags)
        (public_path / path).parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(built, public_path / path))
    return copy


def record_script(script, *words, **options):
    return record(["sh", "-ec", script, "sh", *words], **options)


def record_in_namespaces(script):
    """Runs it thrice: on a busy machine a process of 20 ms can end before the daemon has a CPU."""
    return record_script('for run in 1 2 3; do unshare --mount --pid --fork sh -ec "$1"; done',
                         script)


def test_inlined_frames_and_lines_reach_the_profile(make, tmp_path):
    harness.profctl("record", "-o", tmp_path / "p.json", "--", make("app"))
    assert str(paths.PROGRAMS / "names/inlining.c") in (tmp_path / "p.json").read_text()
    stacks = Stacks.from_folded(harness.profctl("export", tmp_path / "p.json").stdout)
    assert hottest(stacks) == ("outer", *INLINED)


@pytest.mark.parametrize("milliseconds", [20, 100])
def test_another_binary_at_the_same_path_in_a_namespace(root, make, milliseconds):
    host, inside = make("host/app", "on_host"), make("inside/app", "inside")
    split(inside, inside.with_name("app.debug"), link=True)
    stacks = record_in_namespaces(
        f"mount --bind {inside.parent} {host.parent}; {host} {milliseconds}")
    assert hottest(stacks.through("main")) == ("inside", *INLINED)
    assert not stacks.through("on_host")


def test_container_on_overlayfs(root, make, public_path):
    binary = make("image/bin/app", "contained", "-static")
    debug_file = split(binary, public_path / "image/store/app")
    link = build_id_path(public_path / "image", binary)
    link.parent.mkdir(parents=True)
    link.symlink_to(f"/store/{debug_file.name}")
    stacks = record_in_namespaces(f"""
        cd {public_path}; mkdir -p layers root
        mount -t tmpfs none layers; mkdir layers/up layers/work
        mount -t overlay -o lowerdir=image,upperdir=layers/up,workdir=layers/work none root
        exec /usr/sbin/chroot root /bin/app 20""")
    assert hottest(stacks.through("main")) == ("contained", *INLINED)


@pytest.mark.parametrize("change", ["rm {old}", "mv {new} {old}"])
def test_binary_deleted_or_upgraded_before_the_attach(make, change):
    old, new = make("app", "old_version"), make("new/app", "new_version")
    with harness.started([old, "60000"]) as process:
        harness.run(change.format(old=old, new=new).split())
        output = harness.profctl("attach", process.pid, "-d", "200ms").stdout
    assert hottest(Stacks.from_folded(output)) == ("old_version", *INLINED)


def test_binary_upgraded_between_two_runs(make):
    stacks = record_script('"$1"; mv "$2" "$1"; "$1"', make("app", "old_version"),
                           make("new/app", "new_version"))
    assert stacks.through("old_version").total() > 20 and stacks.through("new_version").total() > 20


@pytest.mark.parametrize("change", ['cat "$2" >"$1"', 'truncate -s 1000 "$1"'])
def test_file_rewritten_in_place_lends_no_names_to_its_past(make, change):
    stacks = record_script(f'"$1"; {change}', make("app", "old_version"),
                           make("new/app", "new_version"))
    assert stacks.where(lambda stack: stack[0] == "app").total() > 20
    assert not stacks.through("new_version")


def test_file_rewritten_while_cached(make, cgroup, start_daemon):
    daemon = start_daemon("-F", "499", "--interval", "200ms")
    app = make("app", "old_version")
    for name in "old_version", "new_version":
        app.write_bytes(make("next/app", name).read_bytes())
        with daemon.connect() as client, harness.started(cgroup.wrap([app, "60000"])) as process:
            client.send(op="subscribe", filter={"pid": process.pid})
            stacks = harness.wait_for(
                lambda: Stacks.from_windows([client.receive()]).through("burn_[i]"), "samples")
        assert hottest(stacks) == (name, *INLINED)


def test_library_loaded_where_another_was(build, tmp_path):
    first, second = (build("names/plugin.c", "-shared", "-fPIC", f"-DWORK={name}")
                     for name in ("first", "second"))
    result = harness.profctl("record", "-o", tmp_path / "p.folded", "--", build("names/changes.c"),
                             "library", first, "library", second)
    assert len(set(result.stdout.split())) == 1, "both were to be at one address"
    stacks = Stacks.from_folded((tmp_path / "p.folded").read_text())
    for name in "first", "second":
        assert stacks.chains("main", name) == {("main", "use_library", "run", name)}
        assert stacks.through(name).total() > 20


def test_fork_without_exec_and_exec_with_a_new_name(build, make):
    stacks = record([build("names/changes.c"), "fork", "-", "exec", make("app")])
    assert stacks.chains("main", "in_child") == {("main", "fork_child", "in_child")}
    assert {stack[0] for stack in stacks.through("in_child")} == {"changes"}
    assert {stack[0] for stack in stacks.through("outer")} == {"app"}


def test_recycled_pid(root, make, tmp_path):
    """The profiler runs in a PID namespace of its own, where the next PID can be chosen."""
    script = "for app; do echo 500 >/proc/sys/kernel/ns_last_pid; $app & echo $!; wait; done"
    result = harness.run(["unshare", "--pid", "--fork", "--mount-proc", paths.PROFCTL, "record",
                          "-o", tmp_path / "p.folded", "--", "sh", "-ec", script, "sh",
                          make("one", "first", "-no-pie"), make("two", "second", "-no-pie")])
    assert len(set(result.stdout.split())) == 1, "both were to have one PID"
    stacks = Stacks.from_folded((tmp_path / "p.folded").read_text())
    assert hottest(stacks, "one") == ("first", *INLINED)
    assert hottest(stacks, "two") == ("second", *INLINED)


CAPABILITIES = "+" + ",+".join(
    "sys_admin perfmon bpf ipc_lock sys_ptrace dac_read_search setuid setgid sys_chroot".split())
LIKE_THE_SERVICE = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups",
                    f"--inh-caps={CAPABILITIES}", f"--ambient-caps={CAPABILITIES}"]


@pytest.mark.parametrize("trap, user", [
    ("none", []), ("fifo", []), ("private file", []), ("private directory", []),
    ("link out of root", []), ("none", LIKE_THE_SERVICE), ("private directory", LIKE_THE_SERVICE),
])
def test_debug_link_is_followed_only_as_the_target_could(make, public_path, public_profctl, trap,
                                                         user):
    binary = make("jail/app", "secret", "-static")
    start = symbols(binary)["secret"].start
    link = split(binary, binary.with_name("app.debug"), link=True)
    hidden = public_path / ("outside" if trap == "link out of root" else "jail/private")
    hidden.mkdir(mode=0o700 if trap == "private directory" else 0o755)
    debug_file = link.rename(hidden / "app.debug")
    debug_file.chmod(0o600 if trap == "private file" else 0o644)
    if trap == "fifo":
        os.mkfifo(link)
    else:
        link.symlink_to(os.path.relpath(debug_file, link.parent))
    stacks = record(["/usr/sbin/chroot", f"--userspec={harness.NOBODY}:{harness.NOBODY}",
                     binary.parent, "/app"], using=[*user, public_profctl])
    assert stacks.most_common(1)[0][0][-1] == ("burn_[i]" if trap == "none" else f"app+{start:#x}")


def test_ordinary_user_gets_names_from_a_debug_file(make, nobody, public_profctl):
    binary = make("app")
    split(binary, binary.with_name("app.debug"), link=True)
    assert hottest(record([binary], using=[*nobody, public_profctl])) == ("outer", *INLINED)


AWKWARD = b"a;b c\nd\x1b\xff\"\\"


def test_awkward_symbols_and_thread_names_stay_one_frame(build, tmp_path):
    program = Path(shutil.copy(build("names/changes.c"), tmp_path))
    subprocess.run(["objcopy", "--redefine-sym", b"in_thread=" + AWKWARD, program], check=True)
    harness.profctl("record", "-o", tmp_path / "p.json", "--", program,
                    "thread", os.fsdecode(AWKWARD), "rename", os.fsdecode(AWKWARD))
    json.loads((tmp_path / "p.json").read_bytes().decode())
    tool(paths.PROFCTL, "export", tmp_path / "p.json", "--threads", "-o", tmp_path / "p.folded")
    text = (tmp_path / "p.folded").read_bytes().decode()
    assert all(character.isprintable() for character in text.replace("\n", ""))

    stacks = Stacks.from_folded(text)
    in_thread = stacks.through("start_thread").most_common(1)[0][0]
    frame = in_thread[-1]
    assert frame.startswith("a") and frame.endswith('"\\') and "b c" in frame
    assert in_thread[0].endswith(f"/{frame}") and in_thread[-2] == "start_thread"
    assert stacks.through("main").most_common(1)[0][0][0].startswith(frame)


def test_threads_are_split_by_name_on_request(build):
    command = [build("names/changes.c"), "thread", "reader", "thread", "writer"]
    assert {stack[0] for stack in record(command, "--threads").through("in_thread")} >= {
        "changes/reader", "changes/writer"}
    assert {stack[0] for stack in record(command).through("in_thread")} == {"changes"}


@pytest.mark.parametrize("bpf", ["yes", "no"])
def test_bpf_program_loaded_later(build, cgroup, start_daemon, bpf):
    if Path("/proc/sys/net/core/bpf_jit_enable").exists() and tool(
            "cat", "/proc/sys/net/core/bpf_jit_enable").strip() == "0":
        pytest.skip("this kernel interprets BPF programs")
    daemon = start_daemon("-F", "499", "--interval", "200ms", config=f"bpf = {bpf}\n")
    with daemon.connect() as client, harness.started(cgroup.wrap([build("names/bpf_load.c")]),
                                                     stdin=subprocess.PIPE) as process:
        def kernel_names():
            return {name for stack in Stacks.from_windows([client.receive()]) for name in stack
                    if name.endswith("_[k]")}
        client.send(op="subscribe")
        harness.run(cgroup.wrap(["dd", "if=/dev/zero", "of=/dev/null", "count=100000"]))
        harness.wait_for(kernel_names, "the kernel's own names")
        process.stdin.close()
        harness.wait_for(lambda: any(name.startswith("bpf_prog_") and name.endswith("_busy_[k]")
                                     for name in kernel_names()), "the program's name")
