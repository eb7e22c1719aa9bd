import nibabel
import numpy as np
import pytest
from pydicom import uid
from typer.testing import CliRunner

from sparsepet_clinical.cli.main import app
from tests.support.dicom_files import STORED, SUV_FACTOR, mr_slices, pet_slices, save


def convert(source, folder, *options):
    out = folder / "out.nii.gz"
    result = CliRunner().invoke(app, ["convert", str(source), str(out), *options], catch_exceptions=False)
    assert out.exists() == (result.exit_code == 0)
    return result, nibabel.load(out).get_fdata().T if out.exists() else None


def test_pet_as_activity_and_as_suv(tmp_path):
    save(pet_slices(), tmp_path / "in")
    result, values = convert(tmp_path / "in", tmp_path)
    assert "34 x 40 x 6 voxels of 2 x 2.5 x 3 mm. Units: Bq/ml." in result.stdout
    np.testing.assert_array_equal(values, STORED)
    np.testing.assert_allclose(convert(tmp_path / "in", tmp_path, "--suv")[1], STORED * SUV_FACTOR, rtol=1e-6)


def test_a_missing_weight_blocks_only_suv(tmp_path):
    save(pet_slices(PatientWeight=None), tmp_path / "in")
    result, _ = convert(tmp_path / "in", tmp_path, "--suv")
    assert (result.exit_code, result.stderr) == (1, "Error: There is no SUV: PatientWeight is missing.\n")
    assert convert(tmp_path / "in", tmp_path)[0].exit_code == 0


def test_of_two_series_neither_is_taken_unasked(tmp_path):
    save(pet_slices(SeriesNumber=3, SeriesDescription="WB") + mr_slices(STORED // 2, SeriesNumber=7), tmp_path / "in")
    assert "3 (pet) 'WB', 7 (other). Choose one with --series" in convert(tmp_path / "in", tmp_path)[0].stderr
    np.testing.assert_array_equal(convert(tmp_path / "in", tmp_path, "--series", "7")[1], STORED // 2)
    assert "SUVbw" in convert(tmp_path / "in", tmp_path, "--suv")[0].stdout


def test_suv_from_a_whole_study_as_a_pacs_exports_it(tmp_path):
    save(pet_slices(SeriesNumber=3), tmp_path / "in/ac")
    save(pet_slices(SeriesNumber=4, CorrectedImage=["DECY"]), tmp_path / "in/nac")
    save(pet_slices(SeriesNumber=5, SOPClassUID=uid.SecondaryCaptureImageStorage), tmp_path / "in/screens")
    (tmp_path / "in/viewer.zip").write_text("x")
    (tmp_path / "in/screens/empty.dcm").touch()
    np.testing.assert_allclose(convert(tmp_path / "in", tmp_path, "--suv")[1], STORED * SUV_FACTOR, rtol=1e-6)
    assert "not attenuation corrected" in convert(tmp_path / "in", tmp_path / "4", "--suv", "--series", "4")[0].stderr


def test_a_damaged_zip_is_named(tmp_path):
    (tmp_path / "study.zip").write_text("x")
    assert "study.zip is truncated" in convert(tmp_path / "study.zip", tmp_path)[0].stderr


def test_a_site_names_its_own_map(tmp_path):
    save(mr_slices(STORED // 4, SeriesDescription="Karte 2"), tmp_path / "in")
    assert "no FA or DWI series" in convert(tmp_path / "in", tmp_path, "--map", "fa")[0].stderr
    assert "--kind takes" in convert(tmp_path / "in", tmp_path, "--kind", "Karte*=map")[0].stderr
    _, values = convert(tmp_path / "in", tmp_path, "--map", "fa", "--kind", "karte*=FA")
    np.testing.assert_allclose(values, STORED // 4 / 1000, rtol=1e-6)


def test_an_end_slice_cut_inside_its_header_is_not_passed_over(tmp_path):
    last = save(mr_slices(), tmp_path / "in")[-1]
    last.write_bytes(last.read_bytes()[:300])
    assert "IM0005 is truncated" in convert(tmp_path / "in", tmp_path)[0].stderr


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_a_uid_with_separators_writes_nothing_else(tmp_path):
    paths = save(pet_slices(SeriesInstanceUID="../../escaped", StudyInstanceUID="../escaped"), tmp_path / "a/b/in")
    assert convert(tmp_path / "a/b/in", tmp_path)[0].exit_code == 0
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {*paths, tmp_path / "out.nii.gz"}


def test_md_from_a_zip_of_the_map_or_of_the_diffusion_data(test_data, tmp_path):
    folder = test_data / "mr/siemens-xa30"
    stored, fitted = (convert(folder / f"xa30_{name}.zip", tmp_path, "--map", "md")[1] for name in ("adc", "dwi"))
    assert np.median(stored[stored > 0]) == pytest.approx(0.75e-3, rel=0.1)
    assert np.median(fitted[stored > 0] / stored[stored > 0]) == pytest.approx(1, abs=0.01)
