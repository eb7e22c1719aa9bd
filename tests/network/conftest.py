import pytest

from tests.support.certificates import Authority


@pytest.fixture(scope="package")
def identities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    ours = Authority(folder / "ours")
    return {
        "node": ours.issue("node"),
        "scanner": ours.issue("scanner"),
        "elsewhere": ours.issue("elsewhere", hosts=("pacs.example",)),
        "stranger": Authority(folder / "theirs").issue("stranger"),
    }
