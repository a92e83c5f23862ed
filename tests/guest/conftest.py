"""One boot of each guest, with profd installed, serves all the tests that ask for it."""
import pytest

from guest.machine import Guest


def boot(arch, **options):
    with Guest(arch, **options) as guest:
        guest.install_profd()
        yield guest


@pytest.fixture(scope="session")
def amd64():
    yield from boot("amd64")


@pytest.fixture(scope="session")
def systemd():
    yield from boot("amd64", systemd=True)


@pytest.fixture(scope="session")
def arm64():
    yield from boot("arm64", second_root="armhf")


@pytest.fixture(scope="session")
def armhf():
    yield from boot("armhf")
