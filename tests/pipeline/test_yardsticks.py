from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.pipeline.job import Yardsticks, make_job
from sparsepet_clinical.pipeline.yardsticks import Measurer
from tests.support.cli import error_of
from tests.support.dicom_files import HALF_LIFE_S, SUV_FACTOR, affine_from, change_tracer, only_series, save
from tests.support.jobs import AFFINE, SHAPE, head, head_slices, read_table, save_head
from tests.support.toy_plugins import TOY, ToySettings

pytestmark = pytest.mark.usefixtures("toy_site")
FINE = affine_from([[-1, 0, 0], [0, 0, 1], [0, -1, 0]], (2.0, 2.0, 2.0), (81.0, -91.0, 55.0))


def scored(tmp_path, reference):
    save_head(tmp_path / "in/low")
    [outcome] = api.process(tmp_path / "in", tmp_path / "out", settings={"gain": 1.1}, reference=reference)
    return outcome.error or outcome.record.reference


def test_no_score_without_a_reference_and_a_reference_among_the_inputs_is_no_job(tmp_path):
    save_head(tmp_path / "in/full")
    [plain] = api.process(tmp_path / "in", tmp_path / "plain")
    for path in (plain.folder / "qa.json", tmp_path / "plain/batch.csv"):
        assert "ssim" not in path.read_text().lower()
    found = scored(tmp_path, tmp_path / "in/full")
    assert (found.before.ssim, found.before.psnr_db, found.moved_mm) == (pytest.approx(1), None, 0)
    assert (found.after.bias_percent, found.after.nrmse_percent) == pytest.approx((10, 10), abs=1e-3)
    assert float(read_table(tmp_path / "out")[0]["ssim_after"]) == pytest.approx(found.after.ssim)


def test_a_scan_at_four_times_the_dose_is_compared_in_suv(tmp_path):
    slices = change_tracer(head_slices(RescaleSlope=4), RadionuclideTotalDose=4 * 350e6)
    save(slices, tmp_path / "full")
    found = scored(tmp_path, tmp_path / "full")
    assert (found.scale, found.after.bias_percent) == ("SUV", pytest.approx(10, abs=1e-3))


@pytest.mark.parametrize(
    ("units", "factor", "scale", "shift_mm"),
    [("Bq/ml", 1, "Bq/ml", 0), ("SUVbw", SUV_FACTOR, "SUV", 0), ("arbitrary", 7, "total", 0), ("Bq/ml", 1, "Bq/ml", 9)],
)
def test_a_reference_on_another_grid_in_other_units_or_elsewhere(tmp_path, units, factor, scale, shift_mm):
    truth = head(FINE, (90, 54, 82), (shift_mm, 0, 0))
    api.write_nifti(api.Volume(truth.values * np.float32(factor), FINE, api.Units(units)), tmp_path / "truth.nii")
    found = scored(tmp_path, tmp_path / "truth.nii")
    assert (found.scale, found.moved_mm) == (scale, pytest.approx(shift_mm, abs=0.5))
    assert found.before.nrmse_percent < 1.5
    assert found.after.bias_percent == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize("shift_mm", [0, 6])
def test_a_reference_that_stops_short_is_moved_as_far_as_the_patient_was(tmp_path, shift_mm):
    api.write_nifti(head(AFFINE, (12, 40, 36), (shift_mm, 0, 0)), tmp_path / "truth.nii")
    assert scored(tmp_path, tmp_path / "truth.nii").moved_mm == pytest.approx(shift_mm, abs=1)


def test_a_wrong_reference_is_refused(tmp_path):
    save_head(tmp_path / "other", PatientID="P2")
    assert "another patient" in scored(tmp_path, tmp_path / "other")
    noise = np.random.default_rng(0).random(SHAPE, np.float32)
    api.write_nifti(replace(head(), values=noise), tmp_path / "noise.nii")
    command = ("process", tmp_path / "in", "--out", tmp_path / "out", "--reference")
    assert "does not look like this scan" in error_of(*command, tmp_path / "noise.nii")
    assert "also the reference" in error_of(*command, tmp_path / "in")
    save_head(tmp_path / "in/second", PatientID="P3")
    assert "Use --manifest" in error_of(*command, tmp_path / "noise.nii")


def test_regions_are_measured_where_they_lie_in_the_patient(tmp_path):
    save_head(tmp_path / "pet")
    labels = np.zeros(SHAPE, np.float32)
    labels[9:12, 14:17, 22:26], labels[3, 4, 5] = 1, 7
    mirrored = AFFINE @ [[-1, 0, 0, SHAPE[2] - 1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    away = affine_from(np.eye(3), origin_mm=(500, 0, 0))
    masks = {"atlas": (labels[..., ::-1].copy(), mirrored), "soft": (labels / 3, AFFINE), "away": (labels, away)}
    for name, (values, affine) in masks.items():
        api.write_nifti(api.Volume(values, affine, api.Units.ARBITRARY), tmp_path / f"{name}.nii")
    (tmp_path / "m.csv").write_text("case,pet,region:=<i>\n" + "".join(f"{name},pet,{name}.nii\n" for name in masks))
    found, soft, away = api.process([], tmp_path / "out", manifest=tmp_path / "m.csv", settings={"gain": 1.2})
    assert ("whole positive numbers" in soft.error, "Only 0% of the region" in away.error) == (True, True)
    row, inside = read_table(tmp_path / "out")[0], np.rint(head().values)[labels == 1] * SUV_FACTOR
    assert float(row["'=<i>:1 volume [ml]"]) == pytest.approx(36 * 0.08)
    assert float(row["'=<i>:7 volume [ml]"]) == pytest.approx(0.08)
    assert float(row["'=<i>:1 mean before [SUVbw]"]) == pytest.approx(inside.mean(), rel=1e-5)
    assert float(row["'=<i>:1 max after [SUVbw]"]) == pytest.approx(1.2 * inside.max(), rel=1e-5)
    page = (found.folder / "report.html").read_text()
    assert ("<td>=&lt;i&gt;:1</td>" in page, "<h3>Regions</h3>" in page) == (True, True)


def test_a_reference_serves_only_its_own_visit_and_not_while_it_is_held(tmp_path):
    for name, study in (("in/first", "1.2.3"), ("in/second", "1.2.4"), ("full", "1.2.3")):
        save_head(tmp_path / name, StudyInstanceUID=study)
    first, second = api.process(tmp_path / "in", tmp_path / "out", reference=tmp_path / "full")
    assert (first.record.reference.scale, "another of this patient's visits" in second.error) == ("SUV", True)

    [held] = api.process(tmp_path / "full", tmp_path / "made", settings={"gain": 4})
    for path in (held.folder / "plain").iterdir():
        path.unlink()
    with pytest.raises(api.InputError, match="QA held the reference"):
        api.process(tmp_path / "in/first", tmp_path / "out", reference=held.folder)


def measured(tmp_path, labels, reference=None, **attributes):
    """The regions of the head, as if a plugin had returned it and it had been written with these attributes."""
    save_head(tmp_path / "pet", **attributes)
    header, mask = only_series(tmp_path / "pet"), tmp_path / "mask.nii"
    api.write_nifti(api.Volume(labels, AFFINE, api.Units.ARBITRARY), mask)
    job = make_job(TOY, ToySettings(), {"pet": header}, yardsticks=Yardsticks(reference, {"r": mask}))
    return Measurer(job).measure(None, head(), header).regions


def test_a_region_has_the_references_uptake_only_where_that_reaches(tmp_path):
    # Its 2 mm slices end at z = 11 mm, within the PET's slice 10.
    fine = affine_from(np.eye(3), (2.0, 2.0, 2.0), (-80.0, -90.0, -50.0))
    api.write_nifti(head(fine, (31, 90, 82)), tmp_path / "truth.nii")
    labels = np.zeros(SHAPE, np.float32)
    labels[10, 18:22, 16:20], labels[10:13, 22, 17] = 1, np.nextafter(np.float32(2), np.float32(3))
    edge, beyond = measured(tmp_path, labels, tmp_path / "truth.nii")
    assert edge.reference.mean == pytest.approx(edge.after.mean, rel=0.02)
    assert (beyond.name, beyond.reference) == ("r:2", None)


def test_the_suv_of_a_result_that_is_not_decay_corrected_allows_for_the_decay(tmp_path):
    uncorrected = {"DecayCorrection": "NONE", "CorrectedImage": ["ATTN", "NORM"], "ActualFrameDuration": 3_600_000}
    [region] = measured(tmp_path, np.full(SHAPE, 0.5, np.float32), **uncorrected)
    decays = np.log(2) * 3600 / HALF_LIFE_S
    assert region.after.max == pytest.approx(head().values.max() * SUV_FACTOR * decays / -np.expm1(-decays), rel=1e-4)
