"""A task that profd cannot unwind is counted and marked."""
import pytest

import paths
from guest.workloads import record

pytestmark = pytest.mark.guest


def test_an_i386_task_is_marked(amd64):
    program = amd64.build(paths.PROGRAMS / "i386_loop.S", "-m32", "-nostdlib", "-static")
    running = record(amd64, program).where(lambda stack: not stack[-1].endswith("_[k]"))
    assert {stack[:2] for stack in running} == {("i386_loop", "[incomplete:unsupported-arch]")}
