import os

import pytest
from roots import CHECKOUT, WORK, debootstrap, host, once


@pytest.fixture(scope="session")
def dist():
    """The packages of the checkout as it stands."""
    host("./build.sh", "dist")
    return CHECKOUT / "build/dist"


@pytest.fixture(scope="session")
def base():
    return once(WORK / "base", debootstrap)


@pytest.fixture(scope="session")
def release():
    """A clone at the commit to prove. What was built from it earlier lies beside it."""
    commit = host("git", "rev-parse", os.environ.get("RELEASE", "HEAD") + "^{commit}").strip()

    def clone(path):
        host("git", "init", "-q", "-b", "main", path)
        host("git", "pull", "-q", CHECKOUT, commit, cwd=path)

    return once(WORK / commit[:12] / "repository", clone)
