"""The daemon as a service: privileges, settings, limits on clients, labels and the budget."""
import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import harness
import paths
import service

FAST = ("--interval", "100ms")
CONTAINER = "3f1c0a5be9d84c27a6b0f2e4d1c39a8877665544332211ffeeddccbbaa009988"
ASK = """import contextlib, json, socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
with contextlib.suppress(BrokenPipeError):
    client.sendall(sys.argv[2].encode() + b"\\n")
print(client.makefile().readline())"""
MEMBER = ["setpriv", "--reuid=54321", "--regid=54321", f"--groups={harness.NOBODY}"]
STRANGER = ["setpriv", "--reuid=54322", "--regid=54322", "--clear-groups"]
GROUP = "group = nogroup\n"


def ask_as(user, daemon, **request):
    return json.loads(harness.run([*user, sys.executable, "-c", ASK, daemon.socket,
                                   json.dumps(request)]).stdout)


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, value in (line.split(":", 1) for line in lines)}


def assert_confined(pid):
    for thread in os.listdir(f"/proc/{pid}/task"):
        status = process_status(thread)
        assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
        assert all(int(status[name][0], 16) == 0 for name in ("CapPrm", "CapEff", "CapAmb"))
        assert status["NoNewPrivs"] == ["1"] and status["Seccomp"] == ["2"]
    assert re.search(r"core file size +0 +0", Path(f"/proc/{pid}/limits").read_text())


def test_the_service_drops_its_privileges(start_daemon):
    assert_confined(start_daemon().process.pid)


def test_a_private_daemon_drops_them_too(root):
    ours, theirs = socket.socketpair()
    with ours, theirs, harness.started([paths.PROFD, "--private", theirs.fileno()],
                                       pass_fds=[theirs.fileno()]) as daemon:
        ours.sendall(b'{"op":"status"}\n')
        assert json.loads(ours.makefile().readline())["continuous"] is None
        assert_confined(daemon.pid)


def test_only_root_and_the_group_connect(start_daemon):
    daemon = start_daemon(config=GROUP)
    assert ask_as(MEMBER, daemon, op="status")["type"] == "status"
    refused = harness.run([*STRANGER, sys.executable, "-c", ASK, daemon.socket, "{}"], check=False)
    assert "Permission denied" in refused.stderr


def test_attaching_is_logged_and_follows_the_policy(start_daemon):
    daemon = start_daemon(config=GROUP + "attach = own")
    with harness.started(["sleep", 600]) as roots, \
            harness.started([*MEMBER, "sleep", 600]) as members:
        harness.wait_for(lambda: process_status(members.pid)["Name"] == ["sleep"], "sleep")
        assert ask_as(MEMBER, daemon, op="attach", pid=members.pid)["type"] == "attached"
        assert ask_as(MEMBER, daemon, op="attach", pid=roots.pid)["code"] == "denied"
        assert ask_as(MEMBER, daemon, op="attach",
                      cgroup=str(daemon.cgroup.path))["code"] == "denied"
        log = daemon.log.read_text()
        assert re.search(rf"uid 54321, pid \d+\) to sleep \({members.pid}\), cpu at 999 Hz\n", log)
        assert re.search(rf"uid 54321, pid \d+\) to sleep \({roots.pid}\).*refused", log)

        service.reload(daemon, GROUP)
        assert ask_as(MEMBER, daemon, op="attach", pid=roots.pid)["type"] == "attached"
        service.reload(daemon, GROUP + "attach = no")
        assert "switched off" in service.ask(daemon, op="attach", pid=roots.pid)["message"]


def test_a_pid_from_another_namespace_is_refused(start_daemon):
    daemon = start_daemon()
    with harness.started(["sleep", 600]) as target:
        answer = ask_as(["unshare", "--pid", "--fork"], daemon, op="attach", pid=target.pid)
    assert "PID namespace" in answer["message"]


def test_limits_on_clients(start_daemon):
    daemon = start_daemon(config=GROUP + "max-clients = 1\nmax-attachments = 1\n"
                          "max-attach-frequency = 500\nmax-request-rate = 5")
    target = {"op": "attach", "cgroup": str(daemon.cgroup.path)}
    assert "max-attach-frequency" in service.ask(daemon, **target)["message"]
    with daemon.connect() as client:
        start = time.monotonic()
        assert client.send(**target, frequency=500).receive()["type"] == "attached"
        assert "max-attachments" in service.ask(daemon, **target, frequency=99)["message"]
        assert "max-clients" in ask_as(MEMBER, daemon, op="status")["message"]
        for _ in range(5):
            client.send(op="status")
        answers = filter(lambda message: message["type"] == "status", iter(client.receive, None))
        assert [next(answers)["refused_clients"] for _ in range(5)] == [1] * 5
        assert time.monotonic() - start >= 1


def test_a_reload_takes_effect_and_a_bad_one_does_not(start_daemon):
    daemon = start_daemon(config="interval = 1h")
    with daemon.connect() as client:
        client.send(op="subscribe")
        daemon.status()
        service.reload(daemon, "interval = 100ms\nfrequency = 200")
        seen = service.take(client, 3)
        assert [window["period_ns"] for window in seen] == [10**9 // 99] + [5_000_000] * 2

        assert f"{daemon.config}:2: frequency:" in service.reload(daemon, "\nfrequency = fast")
        status = daemon.status()
        assert status["continuous"]["frequency"] == 200
        assert "the old settings stay" in status["problems"][0]

        assert "restart can change bpf" in service.reload(daemon, "interval = 100ms\nbpf = no")
        seen += service.take(client, 3)
    service.assert_consecutive(seen)
    assert all(one["end_ms"] == other["start_ms"] for one, other in zip(seen, seen[1:]))


def test_the_sample_settings_are_valid_and_complete(tmp_path):
    sample = (paths.SOURCE / "systemd" / "profd.conf").read_text()
    (tmp_path / "all.conf").write_text(re.sub(r"^#(?=[a-z-]+ =)", "", sample, flags=re.M))
    harness.run([paths.PROFD, "--check", "--config", tmp_path / "all.conf"])

    source = (paths.SOURCE / "daemon" / "service" / "config.c").read_text()
    manual = (paths.SOURCE / "docs" / "man" / "profd.conf.5").read_text().replace("\\-", "-")
    defaults = dict(re.findall(r'"([a-z-]+)", SETTING_\w+, FIELD\(\w+\), [^"\n]*"(.*?)"', source))
    shown = dict(re.findall(r"^#([a-z-]+) = ?(.*)", sample, flags=re.M))
    del defaults["sysroot"]  # It is for recordings, which the service does not read.
    assert len(defaults) > 20 and defaults.items() <= shown.items()
    assert [name for name in shown if f'"{name} = ' not in manual] == []


def test_labels_outlast_a_pod(start_daemon, cgroup, public_path, build):
    pod = "0b6a1c9e-52f4-4d7e-9a31-8c2f5e7d1b40"
    link = public_path / "containers" / f"web-0_shop_app-{CONTAINER}.log"
    link.parent.mkdir()
    link.symlink_to("/nowhere")
    inner = cgroup.path / f"pod{pod}" / CONTAINER
    inner.mkdir(parents=True)
    daemon = start_daemon("-F", 999, config=f"kubelet-log-dir = {public_path}\ninterval = 1h")
    with daemon.connect() as client:
        client.send(op="subscribe", filter={"pod": "shop/web-0"})
        daemon.status()
        harness.run(["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', inner,
                     build("chain.c"), 200])
        link.unlink()
        inner.rmdir()
        daemon.stop()
        window = client.receive()
    stack = next(stack for stack in window["stacks"] if ";inner" in stack["stack"])
    assert (stack["container"], stack["namespace"], stack["container_name"]) \
        == (CONTAINER, "shop", "app")
    assert stack["cgroup"].endswith(f"/pod{pod}/{CONTAINER}")


@pytest.mark.threaded
def test_attach_to_a_cgroup_until_it_is_removed(start_daemon, cgroup, build):
    daemon = start_daemon(*FAST)
    inner = cgroup.path / "inner"
    inner.mkdir()
    with daemon.connect() as client:
        assert client.send(op="attach", cgroup=f"/{cgroup.path.name}/inner").receive()["type"] \
            == "attached"
        harness.run(["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', inner,
                     build("chain.c"), 100])
        inner.rmdir()
        messages = client.until_done()
    assert messages[-1]["reason"] == "exited"
    assert harness.Stacks.from_windows(harness.windows_in(messages)).through("inner")
    for target in ({"cgroup": "/no/such"}, {"cgroup": "../../../etc"}, {"unit": "no-such-unit"}):
        assert service.ask(daemon, op="attach", **target)["code"] == "not-found"


@pytest.mark.threaded
def test_the_budget_lowers_the_rate_and_totals_stay_right(start_daemon, build):
    daemon = start_daemon("-F", 2000, "--interval", "500ms", config="cpu-limit = 0.001%")
    with daemon.connect() as client:
        client.send(op="subscribe")
        with service.busy(daemon, build("chain.c")) as target:
            harness.wait_for(lambda: daemon.status()["continuous"]["frequency"] < 2000
                             or time.sleep(0.1), "a lower rate")
            assert "lowered" in daemon.status()["problems"][0]
            time.sleep(0.7)
            target.kill()
            _, _, usage = os.wait4(target.pid, 0)
        daemon.stop()
        found = harness.windows_in(client.until_done())
    assert {window["period_ns"] for window in found} >= {500_000, 5_000_000}
    seconds = sum((window["samples"] + window["lost"]) * window["period_ns"] for window in found)
    assert seconds / 1e9 == pytest.approx(usage.ru_utime + usage.ru_stime, rel=0.2)


@pytest.mark.threaded
def test_it_finds_a_process_whose_events_were_lost(start_daemon, build):
    daemon, program = start_daemon(*FAST), build("chain.c")
    flood = """import mmap, os, sys
file = open(sys.argv[1], "rb")
for cpu in os.sched_getaffinity(0):
    os.sched_setaffinity(0, [cpu])
    for _ in range(5000):
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ | mmap.PROT_EXEC).close()
os.execv(sys.argv[1], [sys.argv[1], "600000"])"""
    daemon.process.send_signal(signal.SIGSTOP)
    with harness.started(daemon.cgroup.wrap([sys.executable, "-c", flood, program])) as target:
        try:
            harness.wait_for(lambda: process_status(target.pid)["Name"] == ["chain"], "the exec")
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        stacks = harness.Stacks.from_windows([service.wait_for_samples(daemon)]).through("inner")
    assert {stack[0] for stack in stacks} == {"chain"}
    assert stacks.chains("main", "inner") == {("main", "outer", "middle", "inner")}
    assert daemon.status()["continuous"]["overflows"] > 0


def test_off_cpu_is_kept_apart(start_daemon, build):
    daemon = start_daemon(*FAST, config="off-cpu = yes")
    if not daemon.status()["continuous"]["bpf"]:
        pytest.skip("needs BPF")
    with harness.started(daemon.cgroup.wrap(["sleep", 600])), daemon.connect() as client:
        client.send(op="subscribe", filter={"kind": "off-cpu", "comm": "sleep"})
        window = service.first_window(client, lambda window: window["samples"])
        assert (window["kind"], window["count_unit"]) == ("off-cpu", "microseconds")
    waits, _ = service.stored(daemon, filter={"kind": "off-cpu"})
    assert harness.Stacks.from_windows(waits).through("[sleeping]")
    assert {window["kind"] for window in service.stored(daemon)[0]} == {"cpu"}


@pytest.mark.plain
def test_status_for_people_and_for_prometheus(start_daemon, build):
    daemon = start_daemon(*FAST)
    with service.busy(daemon, build("chain.c")):
        service.wait_for_samples(daemon)
    text = harness.profctl("status", "--socket", daemon.socket).stdout
    for line in (r"Sampling +/sys\S+ at 99 Hz", r"Samples .* [1-9]\d* in all.* 0 lost",
                 r"Cache +\d", r"CPU +[\d.]+%", r"Memory +\d+\.\d MB", r"History +\d"):
        assert re.search("^" + line, text, flags=re.M), text

    metrics = harness.profctl("status", "--socket", daemon.socket, "--format", "prometheus").stdout
    assert re.search(r'^profd_samples_total\{kind="cpu"\} [1-9]', metrics, flags=re.M)
    promtool = shutil.which("promtool") or shutil.which(paths.BUILD / "promtool")
    if not promtool:
        pytest.skip("needs promtool, which ./bootstrap test unpacks")
    assert harness.run([promtool, "check", "metrics"], input=metrics).stderr == ""


def test_doctor_gives_a_fix_for_each_problem(start_daemon, public_profctl):
    daemon = start_daemon()
    healthy = harness.profctl("doctor", "--socket", daemon.socket).stdout
    assert re.findall(r"^ok +(\w+)", healthy, flags=re.M)[:2] == ["kernel", "permissions"]

    service.reload(daemon, "colour = blue")
    sick = harness.profctl("doctor", "--socket", daemon.socket, check=False)
    assert sick.returncode == 1
    assert re.search(r"FAIL +service .*conf:1: unknown setting.*\n +Fix: .*--check", sick.stdout)

    refused = harness.run([*STRANGER, public_profctl, "doctor", "--socket", daemon.socket],
                          check=False).stdout
    assert re.search(r"Permission denied\n +Fix: sudo usermod", refused)
    assert len(re.findall("^(warn|FAIL)", refused, flags=re.M)) == refused.count("Fix:")


@pytest.mark.plain
@pytest.mark.parametrize("unit", ["profd.service", "profd-push.service"])
def test_systemd_rates_each_unit_3_or_better(unit):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=30",
                    paths.BUILD / "systemd" / unit], check=True, stdout=subprocess.DEVNULL)


def test_it_tells_systemd_that_it_is_ready_and_alive(cgroup, public_path):
    with contextlib.closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as manager:
        manager.bind(str(public_path / "notify"))
        (public_path / "notify").chmod(0o777)
        manager.settimeout(60)
        with harness.started([paths.PROFD, "--config", "/dev/null", "--cgroup", cgroup.path,
                              "--socket", public_path / "s", "--state-dir", public_path / "state"],
                             env={"NOTIFY_SOCKET": str(public_path / "notify"),
                                  "WATCHDOG_USEC": "1000000"}) as daemon:
            assert [manager.recv(99), manager.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            daemon.terminate()
            assert daemon.wait() == 0
