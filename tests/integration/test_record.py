"""profctl record, with a private daemon on the real kernel."""
import pytest

import harness

CHAIN = ("main", "outer", "middle", "inner")


@pytest.mark.threaded
def test_chain_is_exact_and_whole(build, root):
    stacks = harness.record([build("chain.c"), 300])
    assert stacks.chains("main", "inner") == {CHAIN}
    assert {stack[:2] for stack in stacks.through("inner")} == {("chain", "_start")}
    assert 250 <= stacks.through("inner").total() <= 330
