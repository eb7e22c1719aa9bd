"""Five bed positions of a long cylinder, simulated by STIR, from GE's DICOM objects to one series in Bq/ml."""

import json
import shutil
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
import torch
from pydicom import dcmread

from sparsepet_clinical import api
from sparsepet_clinical.calibration.record import write_calibration
from sparsepet_sinogram.settings import TrainSettings
from sparsepet_sinogram.sources import Sources
from tests.support import rdf, stir_phantoms
from tests.support.cli import run
from tests.support.commissioning import ASSAY, DIMENSIONS, WAIVER, info_at, record_of, write_raw
from tests.support.dicom_files import affine_from, save
from tests.support.stir_phantoms import GEOMETRY, INFO, START
from tests.support.vendor_objects import GE_NORM, at, injected, wrap_ge
from tests.support.whole_body import mr_slices

# The step is no whole number of slices, and the beds take different times.
STEP_MM, DURATIONS_S = 72.0, (600, 300, 900, 600, 450)
STUDY = {"PatientID": "P1", "PatientName": "Doe^Jane", "StudyInstanceUID": "1.2.826.0.1.1"}


def write_study(folder, layout):
    start, norm = START, stir_phantoms.norm()
    for number, duration_s in enumerate(DURATIONS_S):
        info = replace(INFO, start=start, duration_s=duration_s, bed_mm=STEP_MM * number)
        scan = stir_phantoms.stir_scan("cylinder", layout, info=info, seed=number)
        singles = rdf.singles_for(scan.crystal_randoms, info)
        bare = rdf.write_sinogram(folder.parent / "bare", GEOMETRY, scan.prompts, info=info, singles=singles)
        wrap_ge(bare, folder / f"bed{number}.dcm", **at(start), **injected(INFO.injection, INFO.injected_bq))
        start += timedelta(seconds=duration_s + 20)
    bare = rdf.write_norm(
        folder.parent / "bare",
        GEOMETRY,
        norm.crystals,
        geometric=norm.geometric(GEOMETRY)[0, :16],
        acquired=norm.acquired,
    )
    wrap_ge(bare, folder / "norm.dcm", GE_NORM, PatientID="QC", StudyInstanceUID="1.2.826.0.1.9", **at(norm.acquired))
    one_slice = stir_phantoms.mu_map("cylinder").values[40]
    stored = np.repeat(np.rint(one_slice * 1e5)[None], 97, axis=0)
    affine = affine_from(np.eye(3), (3.9, 3.9, 4), (-247.65, -247.65, -48))
    attributes = {"ImageType": ["DERIVED", "PRIMARY", "MRPET_UMAP3D"], "FrameOfReferenceUID": "1.2.826.0.1.2"}
    save(mr_slices(stored, affine, **attributes, **STUDY, **at(START)), folder / "map")
    return folder


def process(study, out, *settings):
    result = run("process", study, "--out", out, *(part for setting in settings for part in ("--set", setting)))
    assert result.exit_code == 0, result.output
    [job] = out.glob("sparse-sinogram-*")
    [header] = api.scan([job / "image"], out).series
    return header, json.loads((job / "qa.json").read_text())


def axial_profile(image):
    x, y, _ = api.positions_mm(image, np.moveaxis(np.indices(image.values.shape)[:, 0], 0, -1)).transpose(2, 0, 1)
    return image.values[:, stir_phantoms.background("cylinder", 0, y, x)].mean(axis=1)


def calibrated(folder):
    """The factor is from another cylinder, and the orientation from a record that needs no alignment."""
    write_raw(folder / "phantom", stir_phantoms.stir_scan("calibration", info=info_at()))
    write_calibration(record_of(travel=-1), folder / "old.json")
    settings = ASSAY | DIMENSIONS | WAIVER | {"orientation_from": folder / "old.json"}
    api.calibrate([folder / "phantom"], folder / "new.json", settings)
    return folder / "new.json"


def test_a_five_bed_cylinder_is_uniform_in_bq_per_ml_and_has_one_decay_reference(tmp_path):
    study, calibration = write_study(tmp_path / "in", "chessboard:1x1"), calibrated(tmp_path)
    header, record = process(study, tmp_path / "out", "restore=none", f"calibration={calibration}")
    profile = axial_profile(api.read_volume(header))
    assert len(profile) == 77
    np.testing.assert_allclose(profile, profile.mean(), rtol=0.03)
    assert record["details"]["bed_positions"] == 5
    np.testing.assert_allclose(profile, stir_phantoms.BQ_PER_ML["cylinder"], rtol=0.03)
    assert record["reasons"] == []
    assert header.frame_of_reference_uid == "1.2.826.0.1.2"
    grams_per_bq = 70_000 / (INFO.injected_bq * 2 ** (-1800 / INFO.half_life_s))
    np.testing.assert_allclose(axial_profile(api.read_suv(header)), profile * grams_per_bq, rtol=1e-3)

    slices = [dcmread(path) for path in header.files]
    assert {(one.SeriesTime[:6], one.DecayCorrection) for one in slices} == {("100000", "START")}
    assert set(slices[0].CorrectedImage) == {"NORM", "RAN", "ATTN", "SCAT", "DECY", "DCAL"}
    assert {one.ActualFrameDuration for one in slices} == {1000 * each for each in DURATIONS_S}
    last = max(slices, key=lambda one: one.AcquisitionTime)
    assert last.DecayFactor == pytest.approx(2 ** ((2480 + 225) / INFO.half_life_s), rel=1e-3)


def test_a_missing_bed_is_named_and_its_slices_stay_empty(tmp_path):
    study = write_study(tmp_path / "in", "full")
    (study / "bed3.dcm").unlink()
    shutil.rmtree(study / "map")
    header, record = process(study, tmp_path / "out", "iterations=1")
    assert any("the bed at 216 mm is missing" in reason for reason in record["reasons"])
    assert "The image is not corrected for: attenuation, scatter." in record["reasons"]
    assert np.flatnonzero(axial_profile(api.read_volume(header)) == 0).tolist() == list(range(48, 58))


def test_training_corrects_each_bed_with_the_studys_dicom_norm_and_map(tmp_path):
    sources = Sources.find([write_study(tmp_path / "in", "full")], TrainSettings())
    corrected = sources.scans[4].corrected(torch.device("cpu"))
    assert corrected.acquisition.info.bed_mm == 4 * STEP_MM
    assert set(corrected.corrections) == {"NORM", "RAN", "ATTN", "SCAT"}
    assert not corrected.warnings
