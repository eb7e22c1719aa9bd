from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical import api
from tests.support.cli import error_of
from tests.support.dicom_files import SUV_FACTOR, affine_from, change_tracer, save
from tests.support.jobs import AFFINE, SHAPE, head, head_slices, read_table, save_head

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
    assert "<td>=&lt;i&gt;:1</td>" in (found.folder / "report.html").read_text()
