"""The toy plugins installed through real entry points, and studies for them."""

import importlib
import os
import sys
from pathlib import Path

import pytest

from sparsepet_clinical.plugin.discovery import GROUP
from tests.support.dicom_files import mr_slices, pet_slices, save


def write_distribution(site, name, entry_points):
    folder = site / f"{name}-1.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    lines = [f"[{GROUP}]", *(f"{key} = {target}" for key, target in entry_points.items())]
    (folder / "entry_points.txt").write_text("\n".join(lines))


@pytest.fixture
def toy_site(tmp_path_factory, monkeypatch):
    """Only the toy plugins are installed, for this process and for those that it starts."""
    site = tmp_path_factory.mktemp("site")
    module = "tests.support.toy_plugins"
    write_distribution(site, "toys", {"toy": f"{module}:TOY", "toy-raw": f"{module}:TOY_RAW"})
    # Of two distributions with one name only the first on the path counts, so this hides the built-in plugins.
    write_distribution(site, "sparsepet_clinical", {})
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), str(Path(__file__).parents[2])]))
    return site


def save_pet(folder, **attributes):
    return save(pet_slices(**{"NumberOfSlices": 6} | attributes), folder)


def save_t1(folder, **attributes):
    return save(mr_slices(SeriesDescription="t1_mprage", **attributes), folder)


def install_variants(site, **changes):
    """Plugins by name, each the toy with some fields changed, or else a module's whole text."""
    for name, change in changes.items():
        text = change if "\n" in change else f"PLUGIN = replace(TOY, name={name!r}, {change})"
        (site / f"variant_{name}.py").write_text(
            f"from dataclasses import replace\nfrom tests.support.toy_plugins import *\n{text}"
        )
        sys.modules.pop(f"variant_{name}", None)
    write_distribution(site, "variants", {name: f"variant_{name}:PLUGIN" for name in changes})
    importlib.invalidate_caches()
