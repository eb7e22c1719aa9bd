import pytest

from tests.support.namespace import private_network
from tests.support.servers import storescp
from tests.support.toy_site import write_distribution


@pytest.fixture
def pacs(tmp_path, toy_site):
    """A storescp that keeps every copy that it gets. The test runs in its private network, with the noisy plugin."""
    write_distribution(toy_site, "noisy", {"noisy": "tests.node.faults.noisy_plugin:NOISY"})
    with private_network(), storescp(tmp_path / "pacs", "--unique-filenames") as server:
        yield server
