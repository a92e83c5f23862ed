"""A small synthetic host: every sample comes out right, however little the cache may hold."""
import platform

import pytest

import scale

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="takes x86-64 stacks")
HOST = {"cpus": 96, "processes": 300, "dsos": 80, "frequency": 5, "seconds": 2}


@pytest.fixture(scope="module")
def dsos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dsos")
    scale.make_dsos(directory, HOST["dsos"])
    return directory


@pytest.mark.threaded
def test_eviction_costs_no_sample(dsos):
    *_, end = scale.replay(dsos, **HOST, windows=6, cache=100_000)
    assert (end["right"], end["wrong"], end["lost"]) == (96 * 5 * 2 * 6, 0, 0)
    assert end["workers"] == 3
    assert end["evictions"] > HOST["dsos"]


def test_descriptors_follow_cpus_and_files_but_not_processes(dsos):
    *_, few = scale.replay(dsos, **HOST, windows=1)
    *_, many = scale.replay(dsos, **HOST | {"processes": 1200}, windows=1)
    assert many["right"] == many["written"]
    assert many["files"] == few["files"]
    assert many["descriptors"] - many["files"] < 4 * HOST["cpus"] + 40


@pytest.mark.threaded
def test_burst_waits_for_cold_files_without_loss(dsos):
    """A second of one worker's 32 CPUs comes before any file is loaded."""
    *_, end = scale.replay(dsos, **HOST | {"cpus": 32, "frequency": 99, "seconds": 1}, windows=1)
    assert (end["right"], end["lost"]) == (32 * 99, 0)
