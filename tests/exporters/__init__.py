"""Tests of profctl's readers and writers, mostly on profiles made to order."""
import harness

HOSTILE = "</script><img src=x onerror=alert(1)> \"q\" 'a' & ]]> <!-- \x1b]0;t\x07\x9b\u202e"
HOSTILE_SHOWN = "</script><img src=x onerror=alert(1)> \"q\" 'a' & ]]> <!-- ?]0:t???"


def profctl(*arguments, code=0, env=None, **options):
    """Runs profctl where it can reach no daemon, and checks its exit code."""
    environment = {"PROFD_SOCKET": "/nonexistent/profd.sock", "TZ": "UTC", **(env or {})}
    result = harness.profctl(*arguments, check=False, env=environment, encoding="utf-8", **options)
    assert result.returncode == code, result.stderr
    return result


def export(*arguments, **options):
    """The folded stacks that `profctl export` writes, by their text."""
    text = profctl("export", *arguments, **options).stdout
    stacks = harness.Stacks.from_folded(text)
    assert len(stacks) == len(text.splitlines())
    return {";".join(stack): count for stack, count in stacks.items()}
