"""Runs each cmocka program of this folder."""
import subprocess

import pytest

from paths import BUILD, TESTS


def programs():
    for source in sorted((TESTS / "unit").glob("test_*.c")):
        threaded = "g_thread_new" in source.read_text()
        yield pytest.param(source.stem, marks=[pytest.mark.threaded] if threaded else [])


@pytest.mark.parametrize("name", programs())
def test_unit(name, tmp_path):
    result = subprocess.run([BUILD / "tests" / "unit" / name], cwd=tmp_path, timeout=300,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    assert result.returncode == 0, result.stdout
