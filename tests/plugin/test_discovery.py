import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.plugin.discovery import discover, find_plugin
from tests.support.cli import run
from tests.support.toy_site import write_distribution


def test_broken_plugins_are_reported_and_hide_no_other(toy_site):
    (toy_site / "from_the_future.py").write_text(
        "import dataclasses\nfrom tests.support.toy_plugins import TOY\n"
        "PLUGIN = dataclasses.replace(TOY, name='future', contract_version=99)"
    )
    points = {
        "absent": "no_such_module:PLUGIN",
        "future": "from_the_future:PLUGIN",
        "misnamed": "tests.support.toy_plugins:TOY",
        "number": "math:pi",
        "toy-raw": "math:e",
    }
    write_distribution(toy_site, "others", points)
    installed = discover()
    assert list(installed.plugins) == ["toy"]
    causes = ["no_such_module", "contract 99", "its name must equal", "not a Plugin", "two packages"]
    assert all(cause in installed.broken[name] for name, cause in zip(points, causes, strict=True))
    assert "absent cannot be loaded: ModuleNotFoundError" in run("plugins").stdout
    with pytest.raises(InputError, match="cannot be loaded"):
        find_plugin("absent")
    with pytest.raises(InputError, match="Installed: toy"):
        find_plugin("tyo")
