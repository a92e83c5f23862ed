"""Debug files that come from elsewhere, or later."""
import shutil
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

import harness
from elf_tools import build_id, build_id_path, split, symbols, tool
from harness import Stacks

NAMED = ("main", "outer", "middle_[i]", "inner_[i]", "burn_[i]")


def hottest(stacks):
    return stacks.most_common(1)[0][0][-len(NAMED):]


@pytest.fixture
def unstripped(build):
    return build("names/inlining.c", "-g", name="app")


@pytest.fixture
def stripped(unstripped, public_path):
    binary = Path(shutil.copy(unstripped, public_path))
    tool("strip", binary)
    return binary


@pytest.fixture
def debuginfod(unstripped, tmp_path):
    """The URL of a server that has the program's debug file, and the dwz file that it needs."""
    served = tmp_path / "served"
    served.mkdir()
    copies = [shutil.copy(unstripped, served / name) for name in ("app", "twin")]
    tool("dwz", "-m", served / "common", "-M", "/nowhere/common", *copies)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def has(path):
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(f"{url}/buildid/{build_id(path)}/debuginfo").read()
        except OSError:
            return None

    with harness.started(["debuginfod", "-F", "-c1", "-d", ":memory:", "-p", port, served],
                         stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        harness.wait_for(lambda: has(copies[0]) and has(served / "common"), "debuginfod")
        yield url


def test_record_downloads(stripped, debuginfod, public_path):
    environment = {"DEBUGINFOD_URLS": debuginfod, "DEBUGINFOD_CACHE_PATH": f"{public_path}/cache"}
    assert hottest(harness.record([stripped], env=environment)) == NAMED


@pytest.fixture
def cache(public_path, monkeypatch):
    monkeypatch.setitem(harness.ENVIRONMENT, "DEBUGINFOD_CACHE_PATH", f"{public_path}/cache")


def next_stacks(client):
    return Stacks.from_windows([client.receive()])


@pytest.mark.threaded
def test_daemon_downloads(stripped, debuginfod, cache, cgroup, start_daemon):
    daemon = start_daemon("--interval", "200ms", config=f"debuginfod-urls = {debuginfod}\n")
    with daemon.connect() as client, harness.started(cgroup.wrap([stripped, "60000"])):
        client.send(op="subscribe")
        harness.wait_for(lambda: next_stacks(client).through("inner_[i]"), "downloaded names")


def test_silent_server_holds_up_nothing(stripped, unstripped, cache, cgroup, start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        daemon = start_daemon("--interval", "200ms", config=f"debuginfod-urls = {url}\n")
        with daemon.connect() as client, harness.started(cgroup.wrap([stripped, "600"])):
            client.send(op="subscribe")
            windows = [client.receive() for _ in range(8)]
        server.settimeout(30)
        assert server.accept()[0].recv(100).startswith(b"GET /buildid/")
    assert not any(window["lost"] for window in windows)
    assert Stacks.from_windows(windows).through(f"app+{symbols(unstripped)['outer'].start:#x}")


def test_debug_file_installed_later(unstripped, public_path, cgroup, start_daemon):
    binary = Path(shutil.copy(unstripped, public_path))
    debug_file = split(binary, public_path / "later/app.debug", link=True)
    daemon = start_daemon("--interval", "200ms")
    with daemon.connect() as client, harness.started(cgroup.wrap([binary, "60000"])):
        client.send(op="subscribe")
        harness.wait_for(lambda: next_stacks(client).where(lambda s: s[-1].startswith("app+")),
                         "nameless frames")
        debug_file.rename(public_path / "app.debug")
        harness.wait_for(lambda: next_stacks(client).through("inner_[i]"), "names")
    naming = daemon.status()["naming"]
    assert naming["children"] > 0 and naming["child_cpu_ms"] > 0 and naming["child_peak_bytes"] > 0


@pytest.fixture
def saved(stripped, tmp_path):
    harness.profctl("record", "-o", tmp_path / "p.json", "--", stripped)
    stripped.rename(tmp_path / "stripped")
    return tmp_path / "p.json"


def place(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, path))


@pytest.mark.parametrize("option, layout", [
    ("--sysroot", "unstripped"), ("--sysroot", "build ID"), ("--sysroot", "absolute link"),
    ("--debug-dir", "build ID"), ("--debug-dir", "build tree"),
])
def test_naming_later(saved, stripped, unstripped, public_path, option, layout):
    directory = public_path / "files"
    own_path = directory / stripped.relative_to("/")
    if layout == "unstripped":
        place(unstripped, own_path)
    elif layout == "build ID":
        split(place(unstripped, own_path), build_id_path(directory, unstripped))
    elif layout == "absolute link":
        place(unstripped, directory / "store/binary")
        own_path.parent.mkdir(parents=True)
        own_path.symlink_to("/store/binary")
    else:
        place(saved.with_name("stripped"), directory / "app")
        place(unstripped, directory / "src/bin/app.unstripped")
    if (option, layout) == ("--debug-dir", "build ID"):
        directory /= "usr/lib/debug"

    before = Stacks.from_folded(harness.profctl("export", saved).stdout)
    after = Stacks.from_folded(harness.profctl("export", saved, option, directory).stdout)
    assert not before.through("outer") and hottest(after) == NAMED
    assert after.total() == before.total()
    assert after.through("__libc_start_main").total() == before.through("__libc_start_main").total()


def test_naming_later_twice_changes_nothing(saved, unstripped, tmp_path):
    options = "--debug-dir", unstripped.parent
    harness.profctl("export", saved, *options, "-o", tmp_path / "named.json")
    assert "names/inlining.c" in (tmp_path / "named.json").read_text()
    assert (harness.profctl("export", tmp_path / "named.json", *options).stdout ==
            harness.profctl("export", saved, *options).stdout)


def test_naming_later_refuses_another_build(saved, stripped, unstripped, build, public_path):
    place(build("names/inlining.c", "-g", "-DOUTER=impostor"),
          public_path / "files" / stripped.relative_to("/"))
    result = harness.profctl("export", saved, "--sysroot", public_path / "files")
    assert result.stdout == harness.profctl("export", saved).stdout
    assert f"no file found for {stripped} with build ID {build_id(unstripped)}" in result.stderr


def test_only_a_private_daemon_opens_files(start_daemon):
    with start_daemon().connect() as client:
        assert client.send(op="name", path="/bin/sh", addresses=[1]).receive()["code"] == "denied"
