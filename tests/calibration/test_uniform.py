from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.calibration import scans
from sparsepet_clinical.calibration.record import ScannerIdentity, write_calibration
from tests.support import stir_phantoms
from tests.support.commissioning import DIMENSIONS, WAIVER, cylinder_scan, info_at, record_of, write_ct, write_raw

ASSAY = {"concentration": "12 kBq/ml", "activity_time": "10:00 UTC"}


@pytest.fixture
def calibrate(tmp_path):
    """As a renewal, which keeps the orientation."""
    write_calibration(record_of(), tmp_path / "earlier.json")

    def calibrate(scan, settings, name="now"):
        write_raw(tmp_path / name / "raw", scan)
        values = {"orientation_from": tmp_path / "earlier.json"} | settings
        return api.calibrate([tmp_path / name], tmp_path / f"{name}.json", values).record

    return calibrate


def test_the_factor_is_the_same_for_any_layout_grid_subsets_and_map(calibrate, tmp_path, monkeypatch, peers):
    full = calibrate(stir_phantoms.stir_scan("calibration", info=info_at()), ASSAY | DIMENSIONS | WAIVER)
    assert full.sensitivity.factor == pytest.approx(1 / stir_phantoms.COUNTS_PER_DECAY, rel=0.02)
    assert full.orientation == record_of().orientation
    monkeypatch.setattr(scans, "_PIXEL_MM", 5.5)
    monkeypatch.setattr(scans, "_VIEWS_IN_SUBSET", 4)
    write_ct(tmp_path / "sparse/ct")
    sparse = calibrate(
        stir_phantoms.stir_scan("calibration", "chessboard:1x1", info=info_at()), ASSAY | WAIVER, "sparse"
    )
    assert sparse.sensitivity.evidence["mu_map"].startswith("CT")
    assert sparse.sensitivity.factor == pytest.approx(full.sensitivity.factor, rel=0.01)
    assert sparse.sensitivity.conditions.prompts_per_s == pytest.approx(
        full.sensitivity.conditions.prompts_per_s, rel=0.01
    )


def test_a_walled_cylinder_may_lie_askew_on_a_table_with_its_end_in_view(calibrate, tmp_path):
    scan, true_factor = cylinder_scan((20, -25, 70), slope=0.02, wall_mm=6, table_per_mm=0.008)
    table = api.grid_around([0, 105, 0], [240, 12, 300], 3)
    api.write_nifti(
        replace(table, values=table.values + np.float32(0.008), units=api.Units.PER_MM), tmp_path / "table.nii"
    )
    found = calibrate(scan, ASSAY | DIMENSIONS | {"wall": "6 mm", "hardware_map": tmp_path / "table.nii"}).sensitivity
    assert found.factor == pytest.approx(true_factor, rel=0.015)
    assert (found.conditions.hardware_map, found.hardware_waiver) == (True, "")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda x, y, z: 1 + 0.2 * np.tanh(y / 40), "a part is"),
        (lambda x, y, z: 1.0 + ((x - 30) ** 2 + y**2 + z**2 < 14**2), "a spot is"),
    ],
)
def test_an_uneven_cylinder_is_refused(calibrate, tmp_path, change, said):
    with pytest.raises(api.InputError, match=f"not uniform: {said}"):
        calibrate(cylinder_scan(change=change)[0], ASSAY | DIMENSIONS | WAIVER)
    assert not list(tmp_path.glob("now.*"))


def test_what_is_missing_or_wrong_is_named(calibrate, tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "_SURVEY_UPDATES", 6)
    scan, whole = cylinder_scan()[0], ASSAY | DIMENSIONS | WAIVER
    write_calibration(record_of(scanner=ScannerIdentity(model="Another")), tmp_path / "another.json")
    refusals = {
        "taken for the uniform phantom, which needs volume": {},
        "needs diameter, length and wall": ASSAY | WAIVER,
        "waive_hardware=REASON": ASSAY | DIMENSIONS,
        "diameter is 212 mm, but the activity is 20": whole | {"diameter": "212 mm"},
        "needs an asymmetric phantom too": whole | {"orientation_from": None},
        "record is for Another": whole | {"orientation_from": tmp_path / "another.json"},
    }
    for number, (said, settings) in enumerate(refusals.items()):
        with pytest.raises(api.InputError, match=said):
            calibrate(scan, settings, f"try{number}")
