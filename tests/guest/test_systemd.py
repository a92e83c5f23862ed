"""The installed units, unedited, under real systemd, sampling the whole machine."""
import json
import shlex

import pytest

import harness
import paths
import schema

pytestmark = pytest.mark.guest

SOCKET = "/run/profd/profd.sock"
MEMBER = "setpriv --reuid=54321 --regid=54321 --groups=profd"
STRANGER = "setpriv --reuid=54322 --regid=54322 --clear-groups"
SETTINGS = "interval = 1s\ncpu-limit = 100%\n"
FIRST = f"""import json, socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect("{SOCKET}")
client.sendall(sys.argv[1].encode() + b"\\n")
for _, line in zip(range(60), client.makefile()):
    if eval(sys.argv[2], json.loads(line) | dict(line=line)):
        sys.exit(print(line))
sys.exit("never: " + line[:2000])"""


def first(guest, request, condition):
    """The first reply for which a Python expression of its members, or of its `line`, holds."""
    command = shlex.join(["python3", "-S", "-c", FIRST, json.dumps(request), condition])
    return schema.validate(json.loads(guest.run(command).stdout))


def window_of(guest, unit, frame):
    return first(guest, {"op": "subscribe", "filter": {"unit": unit}}, f"';{frame}' in line")


def status(guest):
    return schema.validate(json.loads(guest.run("profctl status --format json").stdout))


def wait(guest, condition):
    guest.run(f"timeout 120 sh -c {shlex.quote(f'until {condition}; do sleep 0.5; done')}")


def journal(guest, options="-u profd"):
    return guest.run(f"journalctl --sync; journalctl -o cat {options}").stdout


def configure(guest, text):
    guest.run(f"mkdir -p /etc/profd; echo '{text}' >/etc/profd/profd.conf")


@pytest.fixture(scope="module")
def host(systemd):
    """Only the socket is started. The emulated CPUs are too slow for the default budget."""
    systemd.run("systemd-sysusers; systemctl daemon-reload; systemctl start profd.socket")
    configure(systemd, SETTINGS)
    systemd.build(paths.PROGRAMS / "chain.c", "-O2")
    systemd.run("install -d -m 700 -o 54322 /home/user; install -m 700 -o 54322 chain /home/user")
    yield systemd
    systemd.run("systemctl stop profd.socket profd; rm -r /etc/profd /var/lib/profd")


@pytest.fixture
def start_unit(host):
    def start(command):
        host.run(f"systemd-run --unit=work --collect {command}")
    yield start
    host.run("systemctl stop work", check=False)


def test_the_socket_starts_a_confined_service(host):
    assert host.run("systemctl is-active profd", check=False).stdout == "inactive\n"
    state = status(host)
    assert state["problems"] == [] and state["continuous"]["bpf"]
    assert state["continuous"]["target"] == "the whole machine"
    facts = host.run(f"""
        systemctl is-active profd; cat /proc/sys/kernel/perf_event_paranoid
        ps -o user= -p {state["pid"]}; grep -E 'CapPrm|Seccomp_filters' /proc/{state["pid"]}/status
        ls /proc/{state["pid"]}/root/sys/class/net; profctl doctor >&2""").stdout.split()
    assert facts[:5] == ["active", "3", "profd", "CapPrm:", "0" * 16]
    assert "sampling the whole machine at 99 Hz" in journal(host)
    assert journal(host, "-u profd -p warning -q") == ""


def test_a_private_program_in_a_home_has_whole_stacks_and_labels(host, start_unit):
    start_unit(f"{STRANGER} /home/user/chain 600000")
    window = window_of(host, "work", "inner")
    assert {(stack["unit"], stack["cgroup"]) for stack in window["stacks"]} \
        == {("work.service", "/system.slice/work.service")}
    inner = harness.Stacks.from_windows([window]).through("inner")
    assert inner.chains("main", "inner") == {("main", "outer", "middle", "inner")}
    assert not inner.incomplete()
    assert ";middle;inner" in host.run("profctl export --since '1 min ago' --unit work").stdout


def test_a_member_is_served_and_an_ordinary_user_refused(host, start_unit):
    start_unit("/tmp/chain 600000")
    refused = host.run(f"{STRANGER} profctl status", check=False)
    assert refused.returncode == 4 and "usermod" in refused.stderr
    doctor = host.run(f"{STRANGER} profctl doctor", check=False).stdout
    assert "sysctl kernel.perf_event_paranoid=2" in doctor

    folded = host.run(f"{MEMBER} profctl attach --unit work -d 1s -F 99").stdout
    assert {stack[0] for stack in harness.Stacks.from_folded(folded)} == {"chain"}
    assert "(uid 54321, pid " in journal(host) and "/system.slice/work.service" in journal(host)


def test_deep_stacks_and_kernel_names_work_under_the_unit(host, start_unit):
    program = host.build(paths.PROGRAMS / "deep_stacks.c", "-O2", "-pthread")
    start_unit(f"{program} deep main 600000")
    window = window_of(host, "work", "spin")
    stacks = harness.Stacks.from_windows([window]).through("spin")
    assert stacks.through("main") == stacks and not stacks.incomplete()
    assert first(host, {"op": "subscribe"}, "';do_syscall_64_[k]' in line")


def test_reload(host):
    before = status(host)["pid"]
    configure(host, SETTINGS + "frequency = 50")
    host.run("systemctl reload profd")
    assert first(host, {"op": "subscribe"}, "period_ns >= 20000000")

    configure(host, SETTINGS + "frequency = many")
    assert host.run("systemctl reload profd", check=False).returncode
    assert "/etc/profd/profd.conf:3: frequency" in journal(host, "-t profd -p warning")
    after = status(host)
    assert (after["pid"], after["continuous"]["frequency"]) == (before, 50)
    configure(host, SETTINGS)
    host.run("systemctl reload profd")


def test_a_cpu_goes_offline_and_comes_back(host, start_unit):
    online = "/sys/devices/system/cpu/cpu1/online"
    host.run(f"echo 0 >{online}")
    wait(host, "profctl status | grep -q 'on 1 CPU'")
    host.run(f"echo 1 >{online}")
    wait(host, "profctl status | grep -q 'on 2 CPUs'")

    # This time it is back before the daemon looks.
    host.run(f"pid=$(systemctl show -P MainPID profd); kill -STOP $pid; echo 0 >{online};"
             f"echo 1 >{online}; kill -CONT $pid")
    start_unit("-p CPUAffinity=1 /tmp/chain 600000")
    assert window_of(host, "work", "inner")


def test_the_watchdog_restarts_a_frozen_daemon_and_history_goes_on(host):
    host.run("""mkdir /run/systemd/system/profd.service.d; cd /run/systemd/system/profd.service.d
        printf '[Service]\\nWatchdogSec=6\\n' >quick.conf
        systemctl daemon-reload; systemctl restart profd; sleep 7""")
    before = status(host)
    assert before["uptime_ms"] > 6000 and "Watchdog timeout" not in journal(host)

    # The running daemon keeps the short watchdog, and the next one has the unit's own.
    host.run("rm -r /run/systemd/system/profd.service.d; systemctl daemon-reload;"
             f"kill -STOP {before['pid']}")
    wait(host, f"! kill -0 {before['pid']}")
    assert "Watchdog timeout" in journal(host)
    after = before["continuous"]["seq"] - 1
    assert first(host, {"op": "subscribe", "after": after}, "True")["seq"] == after + 1
    assert status(host)["pid"] != before["pid"]


def test_the_push_unit_sends_with_a_secret_of_roots(host, start_unit):
    start_unit("/tmp/chain 600000")
    host.run("""umask 077; echo token >/etc/profd/push-credentials
        echo 'PROFD_PUSH_URL=http://127.0.0.1:4040
        PROFD_PUSH_OPTIONS=--label env=test --unit work' >/etc/profd/push.conf
        systemctl start profd-push
        socat -u -T 1 TCP-LISTEN:4040,bind=127.0.0.1 CREATE:request
        systemctl stop profd-push""")
    head, body = host.run("cat request").stdout.split("\n\n")
    assert "Authorization: Bearer token" in head
    labels = {pair["name"]: pair["value"] for pair in json.loads(body)["series"][0]["labels"]}
    assert labels.items() >= {"service_name": "work", "unit": "work.service", "env": "test"}.items()
