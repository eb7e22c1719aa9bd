from pathlib import Path

import pytest

from sparsepet_clinical import api
from sparsepet_clinical.testing import ContractError, check_plugin
from tests.support.brains import SYNTHETIC_DATA
from tests.support.scans import small_scan
from tests.support.studies import write_brain
from tests.support.tools import dciodvfy_errors
from tests.support.toy_site import install_variants, save_pet, write_distribution


def breaches(*arguments):
    with pytest.raises(ContractError) as caught:
        check_plugin(*arguments)
    return caught.value.breaches


@pytest.mark.parametrize("name", ["sparse-sinogram", "low-dose"])
def test_the_built_in_plugins_keep_the_contract(name, tmp_path):
    if name == "low-dose":
        write_brain(tmp_path / "in")
    else:
        api.write_petric(small_scan(layout="chessboard:1x1"), tmp_path / "in")
    settings = {"force_network": True} if name == "sparse-sinogram" else {}
    [record] = check_plugin(name, tmp_path / "in", settings=settings, out=tmp_path / "out")
    assert record.result.learned
    [first] = Path(tmp_path / "out").glob(f"*/{record.result.folder}/00001.dcm")
    assert [error for error in dciodvfy_errors(first) if SYNTHETIC_DATA not in error] == []


def test_each_breach_is_named(toy_site, tmp_path):
    write_distribution(toy_site, "faulty", {"sloppy": "tests.support.faulty_plugins:SLOPPY"})
    save_pet(tmp_path)
    expected = [
        "no summary",
        "declaration imports scipy",
        "absent_library:train cannot be imported",
        "setting mask of run has no description",
        "must be a function of (checkpoint, out)",
        "depends_on leaves out the setting mask",
        "role old must judge by headers alone",
        "role t1 must give None or a reason",
        "0 <= done <= total",
        "changed its input pet",
        "not among the plugin's metric_names",
        "Two metrics are called peak",
        "does not say what it means",
        "limits of peak are out of order",
        "method of out has 65 characters",
        "patient's name or ID",
        "image out differs from one run to the next",
        "metric peak differs from one run to the next",
    ]
    for breach, part in zip(breaches("sloppy", tmp_path), expected, strict=True):
        assert part in breach


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("contract_version=2", "written for contract 2"),
        ("run=Hook('tests.support.faulty_plugins:returns_a_volume')", "must return a Result, but returned Volume"),
        ("run=Hook('tests.support.faulty_plugins:returns_skewed')", "cannot be written as a DICOM series"),
        ("roles=TOY_RAW.roles", "it is not raw-emission"),
    ],
)
def test_what_stops_a_job_is_named(toy_site, tmp_path, change, cause):
    install_variants(toy_site, broken=f"depends_on=TOY_RAW.depends_on, {change}")
    save_pet(tmp_path)
    assert cause in breaches("broken", tmp_path)[-1]
