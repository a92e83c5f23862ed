"""Fixtures for all tests, and the closing line."""
import functools
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import harness
import paths


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter:
        return
    passed, failed, errors, skipped = (len(reporter.stats.get(outcome, []))
                                       for outcome in ("passed", "failed", "error", "skipped"))
    print(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" * (skipped > 0)))


def pytest_collection_modifyitems(config, items):
    def belongs(item):
        if paths.SANITIZER == "thread":
            return item.get_closest_marker("threaded")
        return not (paths.SANITIZER and item.get_closest_marker("plain"))

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    # The guests are the slowest to show a fault, so they come last.
    items[:] = sorted(filter(belongs, items),
                      key=lambda item: bool(item.get_closest_marker("guest")))


def make_public_directory():
    directory = Path(tempfile.mkdtemp(prefix="profd-test-"))
    directory.chmod(0o1777)
    return directory


@pytest.fixture
def public_path():
    """Like tmp_path, but open to every user, and short enough for a socket."""
    directory = make_public_directory()
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def build():
    """build("chain.c", "-O2", ...) compiles a file of tests/programs, once for each set of flags.

    The program is named after its source, and every user can run it.
    """
    root = make_public_directory()
    numbers = itertools.count()

    @functools.cache
    def compile_program(source, *flags, compiler=None, name=None):
        output = root / str(next(numbers)) / (name or Path(source).stem)
        output.parent.mkdir(mode=0o755)
        compiler = compiler or ("g++" if source.endswith(".cc") else "gcc")
        subprocess.run([compiler, "-O2", "-pthread", paths.PROGRAMS / source, "-o", output, *flags],
                       check=True)
        return output

    yield compile_program
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def root():
    if os.geteuid() != 0:
        pytest.skip("needs root; ./bootstrap test runs it through sudo")


@pytest.fixture(scope="session")
def public_profctl(root):
    """profctl, beside profd, where an ordinary user can run them."""
    directory = make_public_directory()
    shutil.copy(paths.PROFD, directory)
    yield Path(shutil.copy(paths.PROFCTL, directory))
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def nobody(root):
    """What to put before a command to run it as an ordinary user who may sample."""
    level = int(harness.PARANOIA.read_text())
    if level != 2:
        pytest.skip(f"needs perf_event_paranoid 2, not {level}; the guest tests set it")
    return harness.AS_NOBODY


@pytest.fixture
def cgroup(root, public_path):
    made = harness.Cgroup(public_path.name)
    yield made
    made.remove()


@pytest.fixture
def start_daemon(cgroup, public_path):
    """start_daemon(*options, config="") runs profd on the `cgroup` fixture."""
    daemons = []

    def start(*options, **settings):
        daemons.append(harness.Daemon(public_path, cgroup, *options, **settings))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop()
