"""The example plugin, installed by pip into a folder that only these tests' processes see."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydicom import dcmread

from sparsepet_clinical.qa.record import read_record
from tests.support.node import serving
from tests.support.toy_site import install_variants, save_pet

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/smooth-pet"


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder, EXAMPLE], check=True)
    return folder


@pytest.fixture
def installed(target, toy_site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(target), prepend=os.pathsep)


def test_its_own_tests_pass(installed, tmp_path):
    options = ["-q", "-c", EXAMPLE / "pyproject.toml", "-p", "no:cacheprovider", "--basetemp", tmp_path / "own"]
    done = subprocess.run([sys.executable, "-B", "-m", "pytest", *options, EXAMPLE], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "2 passed" in done.stdout


def test_a_node_delivers_its_series_and_report_although_other_plugins_are_broken(installed, toy_site, tmp_path):
    (toy_site / "quitter.py").write_text("raise SystemExit('no licence')")
    install_variants(
        toy_site, exits="import quitter\n", future="contract_version=2", late="run=Hook('quitter:run', ToySettings)"
    )
    toml = "[plugins.smooth]\nfwhm_mm = 1\n[plugins.exits]\nany = 1\n[qa.future]\nany = { warn_above = 1 }\n"
    toml += "".join(f"[[routes]]\nplugin = '{name}'\n" for name in ("exits", "future", "late", "smooth"))
    with serving(tmp_path, toml) as node:
        node.send(files := save_pet(tmp_path / "pet"))
        jobs = {job.plugin: job for job in node.wait_for_jobs(2)}
    assert "exits cannot be loaded: SystemExit: no licence" in node.log()
    assert "future cannot be loaded" in node.log()
    assert jobs["late"].reason == "quitter:run cannot be imported: SystemExit: no licence"

    folder = Path(jobs["smooth"].folder)
    assert read_record(folder).verdict == "pass"
    assert "peak_kept" in (folder / "report.html").read_text()
    received = [dcmread(path) for path in node.pacs.received]
    slices = [one for one in received if one.SeriesDescription == "Smoothed PET"]
    assert len(slices) == len(files)
    assert slices[0].ReconstructionMethod == "Gaussian, 1 mm"
    assert "SR" in {one.Modality for one in received}
    assert {one.StudyInstanceUID for one in received} == {dcmread(files[0]).StudyInstanceUID}


def test_the_guide_quotes_it_as_it_is():
    sources = "\n".join(path.read_text() for path in EXAMPLE.rglob("*") if path.suffix in (".py", ".toml"))
    blocks = re.findall(r"```(?:python|toml)\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)
    assert len(blocks) >= 4
    assert [block for block in blocks if block not in sources] == []
