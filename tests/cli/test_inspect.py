import json

import pytest
from typer.testing import CliRunner

from sparsepet_clinical.cli.main import app
from sparsepet_clinical.dicom.provenance import Label, Provenance
from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.dicom.write_pet import write_pet
from tests.support.dicom_files import SUV_FACTOR, mr_slices, pet_slices, save, saved


def inspect(path, *options):
    result = CliRunner().invoke(app, ["inspect", str(path), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in options else result.stdout


def test_a_mixed_folder(tmp_path):
    save(pet_slices(SeriesDescription="[red]PET\x1b[2J"), tmp_path / "a")
    save(pet_slices(PatientWeight=None, PatientID="P2"), tmp_path / "b")
    save(mr_slices(SeriesDescription="Kopf"), tmp_path / "c")[2].unlink()
    (tmp_path / "empty.dcm").touch()
    (tmp_path / "notes.txt").write_text("x")
    report = inspect(tmp_path, "--json", "--kind", "kopf=t1")
    whole, weightless, gapped = report["series"]
    assert whole["suv"]["factor"] == pytest.approx(SUV_FACTOR)
    assert weightless["suv"] == {"available": False, "factor": None, "reason": "PatientWeight is missing"}
    assert [series["patient"] for series in report["series"]] == [1, 2, 1]
    assert (gapped["kind"], gapped["suv"]) == ("t1", None)
    assert "missing at 106.0 mm" in gapped["problem"]
    assert whole["plugins"]["sparse-sinogram"]["reason"]
    text = inspect(tmp_path)
    assert "SUV: no, PatientWeight is missing" in text
    assert "sparse-sinogram: no, " in text
    assert text.endswith("3 series, 1 unreadable file, 1 other file.\n")
    assert "[red]PET" in text
    for hidden in ("\x1b", "Phantom", "P2"):
        assert hidden not in text + json.dumps(report)


def test_no_plugin_takes_a_learned_output(tmp_path):
    source = saved(pet_slices(), tmp_path)
    provenance = Provenance(key="k", plugin="low-dose", plugin_version="1")
    write_pet(tmp_path / "out", read_volume(source), source, Label("image", "PET", "Model", learned=True), provenance)
    verdicts = inspect(tmp_path / "out", "--json")["series"][0]["plugins"]
    assert verdicts
    assert all("made by a model" in verdict["reason"] for verdict in verdicts.values())


def test_raw_data_are_listed_with_the_plugin_that_takes_them(test_data):
    [series] = inspect(test_data / "raw/stir-utah-3d", "--json")["series"]
    assert series["kind"] == "raw-emission"
    assert series["plugins"]["sparse-sinogram"]["reason"] is None
