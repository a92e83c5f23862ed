"""profctl top on a whole machine that runs no service."""
import shutil

import pytest

pytestmark = pytest.mark.guest

# Runs top on a terminal of its own until the screen has shown a kernel function, then presses q.
WATCH = """
import os, pty, signal, sys
signal.alarm(150)
pid, terminal = pty.fork()
if pid == 0:
    os.execlp("profctl", "profctl", "top")
shown = b""
while b"_[k]" not in shown:
    try:
        shown += os.read(terminal, 4096)
    except OSError:
        sys.exit(f"top ended early: {shown}")
os.write(terminal, b"q")
print(shown.decode())
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_top_samples_the_machine(amd64):
    (amd64.share / "v").mkdir(exist_ok=True)
    shutil.copy("/lib/terminfo/v/vt100", amd64.share / "v")
    screen = amd64.run(f"""
export TERM=vt100 TERMINFO=/share
cat /dev/zero >/dev/null &
trap "kill $!" EXIT
unshare -m sh -c 'mkdir -p /dev/pts && mount -t devpts devpts /dev/pts && python3 -' <<'END'
{WATCH}
END""").stdout
    assert "CPU profile" in screen and "Hz" in screen
