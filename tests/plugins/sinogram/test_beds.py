"""What the plugin claims of several bed positions, and of their place."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.calibration import record
from sparsepet_clinical.plugin import Bed, Input, Orientation, no_progress
from sparsepet_sinogram.run import run
from sparsepet_sinogram.scaling import clock_fault
from sparsepet_sinogram.settings import RunSettings
from sparsepet_sinogram.study import Study
from tests.support.scans import small_scan
from tests.support.whole_body import START, bed

SCAN = replace(small_scan(), corrections=("NORM", "ATTN", "RAN", "SCAT"))
INFO = api.ScanInfo(position=api.PatientPosition.HFS, start=START, duration_s=180.0, half_life_s=6586.2, bed_mm=0.0)
LATER = START + timedelta(seconds=200)


def two_beds(position="HFS", start=LATER, **changes):
    first = replace(INFO, position=api.PatientPosition(position))
    scans = replace(SCAN, info=first), replace(SCAN, info=replace(first, start=start, bed_mm=30.0), **changes)
    beds = tuple(Bed(bed("", scan.info.bed_mm), lambda scan=scan: scan) for scan in scans)
    return run({"emission": Input(beds[0].header, beds)}, RunSettings(iterations=1), no_progress)


@pytest.mark.parametrize("position", ["HFS", "HFP", "FFS", "FFP"])
def test_each_end_of_the_image_has_its_own_beds_time_and_decay_needs_no_branching_fraction(position):
    [image] = two_beds(position).images
    # The later bed's reading is the higher, so it shows what lay deeper in the gantry.
    feet, head = (START, LATER) if position.startswith("HF") else (LATER, START)
    assert image.volume.affine[2, 2] > 0
    assert (image.times[0].start, image.times[-1].start) == (feet, head)
    assert (image.decay_reference, image.corrections) == (START, (*SCAN.corrections, "DECY"))


def test_beds_that_all_state_one_start_claim_no_decay_correction():
    result = two_beds(start=START)
    assert "DECY" not in result.images[0].corrections
    assert any("counted at once" in warning for warning in result.warnings)
    assert "UTC" in clock_fault([INFO, replace(INFO, start=LATER, in_utc=True)])


def test_beds_that_differ_in_attenuation_are_refused_and_in_dead_time_are_named():
    with pytest.raises(api.InputError, match=r"Only some beds have their attenuation map.*bed 2"):
        two_beds(corrections=("NORM", "RAN", "SCAT"))
    result = two_beds(corrections=(*SCAN.corrections, "DTIM"))
    assert "DTIM" not in result.images[0].corrections
    assert any("bed 1 lacks the correction DTIM" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("changes", "has_map", "expected"),
    [
        ({}, True, Orientation.CALIBRATED),
        ({"bed_mm": None}, False, Orientation.ORIENTED),
        ({"bed_mm": None}, True, Orientation.UNVERIFIED),
        ({"start": START + timedelta(days=400)}, False, Orientation.UNVERIFIED),
    ],
)
def test_a_calibrated_scan_with_no_origin_is_unverified_only_if_that_placed_its_map(
    tmp_path, changes, has_map, expected
):
    found = {"flips": (False,) * 3, "rotation_deg": 0, "offset_mm": (0,) * 3, "travel": 1, "axial_origin": "table"}
    calibration = record.Calibration(
        scanner=record.ScannerIdentity(model=SCAN.geometry.scanner.name, vendor="PETSIRD"),
        scanned=START.date(),
        valid_from=START.date(),
        expires=date(2025, 12, 31),
        orientation=record.Orientation(**found, beds_mm=(0, 100), scanned=START.date()),
    )
    record.write_calibration(calibration, tmp_path / "site.json")
    scan = replace(SCAN, info=replace(INFO, vendor="PETSIRD", **changes))
    inputs = {"emission": Input(bed("", 0), scan)}
    if has_map:
        inputs["mu-map"] = Input(bed("", 0), api.Volume(np.ones((2, 2, 2), np.float32), np.eye(4), api.Units.PER_MM))
    assert Study(scan, inputs, RunSettings(calibration=tmp_path / "site.json")).orientation is expected
