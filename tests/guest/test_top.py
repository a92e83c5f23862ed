"""profctl top on a whole machine that runs no service."""
import pytest

pytestmark = pytest.mark.guest

# Runs top on a terminal of its own until the screen has shown a word, then presses q.
WATCH = """
import os, pty, signal, sys
signal.alarm(60)
pid, terminal = pty.fork()
if pid == 0:
    os.execvpe("profctl", ["profctl", "top"], {**os.environ, "TERM": "vt100"})
shown = b""
while b"read_zero_[k]" not in shown and b"clear_user" not in shown:
    shown += os.read(terminal, 4096)
os.write(terminal, b"q")
print(shown.decode())
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_top_samples_the_machine(amd64):
    screen = amd64.run(f"""
cat /dev/zero >/dev/null &
trap "kill $!" EXIT
python3 - <<'END'
{WATCH}
END""").stdout
    assert "CPU profile" in screen and "Hz" in screen
