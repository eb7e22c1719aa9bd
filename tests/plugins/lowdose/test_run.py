import subprocess
import sys
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.plugin import SeriesHeader, SeriesKind
from sparsepet_lowdose.declaration import PLUGIN
from sparsepet_lowdose.properties import tracer_key
from tests.support.brains import SYNTHETIC_DATA, read_xa30, scan_of, write_study
from tests.support.tools import dciodvfy_errors


def delivered(outcome, scratch):
    assert outcome.error is None
    [header] = api.scan([outcome.folder / "image"], scratch).series
    return header


def test_a_study_goes_from_dicom_to_dicom(study, output, tmp_path):
    [outcome] = api.process(write_study(tmp_path / "in", pet=study.low, **study.mr), tmp_path / "out")
    header = delivered(outcome, tmp_path)
    image = api.read_volume(header)
    # This subject moves about 10 mm before diffusion, which is worth a warning.
    assert [reason for reason in outcome.record.reasons if "_motion" not in reason] == []
    assert outcome.record.details["inputs_used"] == "PET + T1 + FA + MD"
    assert outcome.record.model.trained_on_simulation
    assert header.learned
    assert image.units is api.Units.BQ_PER_ML
    metrics = {metric.name: metric for metric in outcome.record.metrics}
    assert metrics["suv_max_1_after"].value == pytest.approx(api.read_suv(header).values.max(), rel=0.1)
    assert metrics["t1_motion"].limits.warn_above == 10
    assert not [error for error in dciodvfy_errors(header.files[40]) if SYNTHETIC_DATA not in error]
    np.testing.assert_allclose(image.affine, study.low.affine, atol=1e-3)
    assert api.nmse(image.values, output.values, output.values > 0) < 1e-4


def test_real_t1_and_dwi_guide_a_pet_simulated_on_that_head(test_data, tmp_path):
    real, rng = read_xa30(test_data, tmp_path), np.random.default_rng(0)
    scan, shift = scan_of(real["t1"][1], real["fa"][1])
    low, truth = (
        api.moved(scan.reconstruct(prompts, 0.25), np.linalg.inv(shift))
        for prompts in (rng.poisson(scan.expected(0.25)).astype(np.float32), scan.expected(0.25))
    )
    mr = [test_data / "mr/siemens-xa30" / f"xa30_{name}.zip" for name in ("t1", "dwi")]
    [outcome] = api.process([write_study(tmp_path / "in", real["t1"][0].files[0], pet=low), *mr], tmp_path / "out")
    image, brain = api.read_volume(delivered(outcome, tmp_path)), truth.values > 0.25 * truth.values.max()
    assert outcome.record.verdict == "pass"
    assert outcome.record.details["inputs_used"] == "PET + T1 + FA from DWI + MD from DWI"
    filtered = min(api.nmse(api.smoothed(low, fwhm_mm).values, truth.values, brain) for fwhm_mm in (3, 4, 5))
    assert api.nmse(image.values, truth.values, brain) < 0.8 * filtered


def test_a_failed_registration_holds_the_image(study, tmp_path):
    noise = np.random.default_rng(0).random(study.mr["fa"].values.shape, np.float32)
    write_study(tmp_path / "in", pet=study.low, fa=replace(study.mr["fa"], values=noise))
    [outcome] = api.process(tmp_path / "in", tmp_path / "out")
    assert outcome.record.verdict == "fail"
    assert outcome.record.details["inputs_used"] == "PET"
    assert not (outcome.folder / "image").exists()


def test_another_nuclide_is_turned_down_though_no_tracer_is_named(study, tmp_path):
    write_study(tmp_path / "in", tracer="", pet=study.low)
    for path in (tmp_path / "in").rglob("*.dcm"):
        dataset = pydicom.dcmread(path)
        code = dataset.RadiopharmaceuticalInformationSequence[0].RadionuclideCodeSequence[0]
        code.CodeValue, code.CodeMeaning = "40565003", "^11^Carbon"
        dataset.save_as(path)
    [outcome] = api.process(tmp_path / "in", tmp_path / "out")
    assert "radionuclide is C-11, but the model is for FDG" in outcome.error


def test_another_tracer_is_turned_down(study, tmp_path):
    [outcome] = api.process(write_study(tmp_path / "in", tracer="Florbetapir", pet=study.low), tmp_path / "out")
    assert "'Florbetapir', but the model is for FDG" in outcome.error


@pytest.mark.parametrize(
    ("name", "key"),
    [
        *(
            (name, "fdg")
            for name in (
                "FDG -- fluorodeoxyglucose",
                "Fluorodeoxyglucose F^18^",
                "[18F]FDG",
                "2-[18F]fluoro-2-deoxy-D-glucose",
                "F-18-Fluoro-2-Deoxyglucose",
                "Fludeoxyglucose",
                "Fluordesoxyglucose",
                "2-deoxy-2-[18F]fluoro-D-glucose",
            )
        ),
        ("^18^Fluorine", ""),
        ("F-18", ""),
        ("18F-FET", "fet"),
        ("Fluorodopa F^18^", "fluorodopa"),
    ],
)
def test_tracers_are_known_by_any_spelling(name, key):
    assert tracer_key(name) == key


def test_pet_without_attenuation_correction_is_turned_down_from_its_header():
    header = SeriesHeader(kind=SeriesKind.PET_UNCORRECTED, files=(), modality="PT")
    assert "without attenuation correction" in PLUGIN.roles[0].objection(header)


def test_the_declaration_is_light():
    check = "import sys, sparsepet_lowdose.declaration; print({'numba', 'torch', 'SimpleITK'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"


def test_the_shipped_model_is_small_and_holds_no_patient(model):
    assert sum(file.stat().st_size for file in model.record.folder.iterdir()) < 15e6
    assert not model.record.manifest.patient_data
    assert model.properties.paper_layers == 3
