import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("shipping")

from shipping import BUILD, run  # noqa: E402


def scratch_directory():
    path = tempfile.mkdtemp(prefix="packages.", dir="/var/tmp")
    yield Path(path)
    run("rm", "-rf", "--one-file-system", path)


@pytest.fixture
def scratch():
    yield from scratch_directory()


@pytest.fixture(scope="session")
def packages():
    for directory in scratch_directory():
        # A builder's umask must not reach the packages.
        run("cpack", "-B", directory, cwd=BUILD, umask=0o077)
        yield directory


@pytest.fixture
def deb(packages):
    (path,) = packages.glob("*.deb")
    return path


@pytest.fixture
def tarball(packages):
    (path,) = packages.glob("*.tar.gz")
    return path
