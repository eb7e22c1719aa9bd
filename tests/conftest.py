"""Where the tests find public data and independent checkers. In CI a missing one is a failure."""

import os
from pathlib import Path

import pytest

from tests.support.tools import unavailable


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """Costly inputs are made once for all of a run's workers."""
    own = tmp_path_factory.getbasetemp()
    os.environ.setdefault("SPARSEPET_TEST_CACHE", str(own.parent if "PYTEST_XDIST_WORKER" in os.environ else own))


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("SPARSEPET_TEST_DATA")
    if not folder:
        unavailable("SPARSEPET_TEST_DATA does not name the public test data")
    return Path(folder)


@pytest.fixture(scope="session")
def peers():
    """The conda prefix that holds STIR and parallelproj."""
    folder = os.environ.get("SPARSEPET_PEERS")
    if not folder:
        unavailable("SPARSEPET_PEERS does not name an installation of STIR and parallelproj")
    return Path(folder)
