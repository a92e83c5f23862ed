"""Help, errors, exit codes and where output goes."""
import os
import pty
import re
import signal
import stat
import subprocess
from pathlib import Path

import pytest

import harness
from exporters import profctl
from paths import PROFCTL, SOURCE
from synthetic import random_stacks, write_folded

STACKS = "app;main 3\n"


def commands():
    listing = profctl("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def options_of(command):
    listing = profctl(command, "--help").stdout.partition("Options:\n")[2].partition("\n\n")[0]
    return re.findall(r"^ +(?:-\w, )?(--[\w-]+)", listing, re.M)


def complete(*words, cwd=None):
    script = ('source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
              '_profctl; printf "%s\\n" "${COMPREPLY[@]}"')
    return subprocess.run(["bash", "-c", script, "bash", SOURCE / "profctl/completions/profctl",
                           PROFCTL, *words], capture_output=True, text=True, check=True,
                          cwd=cwd).stdout.split()


def test_every_command_has_examples_a_man_page_and_completion():
    page = subprocess.run(["man", "--warnings", "-l", SOURCE / "docs/man/profctl.1"], text=True,
                          capture_output=True, check=True, env={**os.environ, "LC_ALL": "C"})
    assert page.stderr == ""
    assert complete("") == commands()
    for command in commands():
        assert f"profctl {command}" in profctl("help", command).stdout.partition("Examples:")[2]
        assert f"profctl {command}" in page.stdout
        options = options_of(command)
        assert complete(command, "--") == options
        assert [option for option in options if option not in page.stdout] == []


def test_values_complete(tmp_path):
    (tmp_path / "p.json").touch()
    assert complete("export", "--format", "h") == ["html"]
    assert complete("export", "--kind", "=", "o") == ["off-cpu"]
    assert complete("diff", "p", cwd=tmp_path) == ["p.json"]
    assert str(os.getpid()) in complete("attach", "")


def test_version():
    assert re.fullmatch(r"profctl \d+\.\d+\.\d+\n", profctl("--version").stdout)


@pytest.mark.parametrize("arguments, code, hint", [
    ([], 2, "Usage"),
    (["exprot"], 2, "Did you mean 'export'?"),
    (["xyzzy"], 2, "--help"),
    (["--socket", "x", "export"], 2, "after the command"),
    (["export", "--nope"], 2, "--nope"),
    (["export", "-d", "soon"], 2, "soon"),
    (["export", "-d", "1", "file"], 2, "one source"),
    (["export", "--pid", "me", "file"], 2, "process ID"),
    (["export", "--kind", "io", "file"], 2, "off-cpu"),
    (["export", "file", "-o", "x.png"], 2, "--format"),
    (["export", "file", "--format", "png"], 2, "not a format"),
    (["export", "-d", "1"], 3, "/nonexistent/profd.sock"),
    (["export", "--since", "10m"], 3, "/nonexistent/profd.sock"),
    (["export", "-d", "1", "-o", "/nonexistent/x.svg"], 5, "cannot write /nonexistent/x.svg"),
    (["export", "--", "-file"], 5, "-file: No such file"),
    (["export", "."], 1, "Is a directory"),
    (["top"], 2, "terminal"),
])
def test_mistakes(arguments, code, hint, tmp_path):
    result = profctl(*arguments, code=code, cwd=tmp_path)
    assert hint in result.stderr and result.stdout == ""


def test_file_is_replaced_through_its_link_and_keeps_its_mode(tmp_path):
    real, link = tmp_path / "réel", tmp_path / "link.folded"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real.name)
    with real.open() as reader:
        profctl("export", "-", "-o", link, input=STACKS, env={"LC_ALL": "C"})
        assert reader.read() == "old"
    assert link.is_symlink() and real.read_text() == STACKS
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert len(list(tmp_path.iterdir())) == 2


def test_link_planted_by_another_user_is_not_followed(root, public_path, tmp_path):
    victim, link = tmp_path / "victim", public_path / "out.folded"
    victim.write_text("precious")
    link.symlink_to(victim)
    os.lchown(link, harness.NOBODY, harness.NOBODY)
    harness.profctl("export", "-", "-o", link, input=STACKS, check=False)
    assert victim.read_text() == "precious"


def test_fifo_and_devices_are_written_in_place(tmp_path):
    fifo = tmp_path / "pipe.folded"
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        profctl("export", "-", "-o", fifo, input=STACKS)
        assert reader.read() == STACKS and fifo.is_fifo()
    assert profctl("export", "-", "-o", "/dev/stdout", input=STACKS).stdout == STACKS
    assert "No space" in profctl("export", "-", "-o", "/dev/full", input=STACKS, code=1).stderr
    assert Path("/dev/full").is_char_device()


@pytest.mark.parametrize("ignored", [False, True])
def test_closed_pipe_is_quiet(ignored, tmp_path):
    source = write_folded(tmp_path / "in", random_stacks(1000))
    with subprocess.Popen([PROFCTL, "export", source], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, restore_signals=not ignored) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == (0 if ignored else -signal.SIGPIPE)


@pytest.mark.parametrize("no_color", ["", "1"])
def test_terminal_gets_a_summary(no_color):
    reader, terminal = pty.openpty()
    with open(reader, "rb", buffering=0) as screen, open(terminal, "wb") as stdout:
        subprocess.run([PROFCTL, "export", "-"], input=STACKS.encode(), stdout=stdout, check=True,
                       env={**os.environ, "TERM": "xterm", "NO_COLOR": no_color})
        shown = b""
        while b"main" not in shown:
            shown += screen.read(4096)
    assert b"100.0%" in shown and (b"\x1b" in shown) != bool(no_color)
