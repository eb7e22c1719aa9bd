from dataclasses import replace

import pytest

from sparsepet_clinical.calibration.study import place_study
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.resample import grid_around
from sparsepet_clinical.tomography.scan_info import PatientPosition
from sparsepet_clinical.tomography.scanner import MMR
from tests.support.commissioning import info_at, record_of
from tests.support.stir_phantoms import SCANNER

BY_LANDMARK = record_of(axial_origin="landmark", offset_mm=(0, 0, 6), beds_mm=(1400, 1450))


def placed(record, beds_mm, position="HFS", mu_map=None, landmark_mm=None, vendor="GE", minutes=0):
    """The placement, and the patient's S at the scanner's centre for each bed."""
    beds = [info_at(minutes, bed_mm=mm, vendor=vendor) for mm in beds_mm]
    placement = place_study(record, SCANNER, beds, PatientPosition(position), mu_map, landmark_mm)
    return placement, [round(placement.to_patient(mm)[2, 3], 6) for mm in beds_mm]


def map_at(middle_mm, length_mm):
    return grid_around([0, 0, middle_mm], [100, 100, length_mm], 10)


def test_a_table_that_goes_in_shows_what_is_further_from_the_leading_end():
    for position, heights in {"HFS": [0, -80], "HFP": [0, -80], "FFS": [0, 80]}.items():
        placement, found = placed(record_of(), [0, 80], position)
        assert (found, placement.oriented, placement.shares_frame, placement.warnings) == (heights, True, True, ())
        assert ("feet first" in " ".join(placement.notes)) == (position == "FFS")


def test_an_unknown_direction_serves_only_the_calibrated_position():
    record = record_of(travel=None)
    assert placed(record, [0])[0].shares_frame
    moved, several = placed(record, [90])[0], placed(record, [0, 80])[0]
    assert (moved.oriented, moved.shares_frame, several.oriented, several.shares_frame) == (True, False, False, False)
    assert all("two table positions" in each.warnings[0] for each in (moved, several))


@pytest.mark.parametrize(("position", "heights"), [("HFS", [-266, -346]), ("FFP", [-334, -254])])
def test_a_map_of_just_the_scanned_length_gives_the_landmark(position, heights):
    placement, found = placed(BY_LANDMARK, [900, 980], position, map_at(-300, 180))
    assert (found, placement.shares_frame) == (heights, True)


def test_any_other_map_is_a_guess_until_the_landmark_is_given():
    guessed, heights = placed(BY_LANDMARK, [900], mu_map=map_at(-300, 400))
    assert (heights, guessed.oriented, guessed.shares_frame) == ([-306], True, False)
    assert "landmark_mm" in guessed.warnings[0]
    assert not placed(BY_LANDMARK, [900])[0].shares_frame
    told, heights = placed(BY_LANDMARK, [900], mu_map=map_at(-300, 400), landmark_mm=700)
    assert (heights, told.shares_frame) == ([-206], True)


def test_a_vendors_scan_is_unverified_without_a_current_record_and_a_table_position():
    for record, minutes in ((None, 0), (record_of(), 101 * 24 * 60)):
        placement = placed(record, [0], minutes=minutes)[0]
        assert (placement.oriented, placement.shares_frame) == (False, False)
        assert "may be mirrored" in placement.warnings[0]
    assert not placed(record_of(), [None])[0].shares_frame
    assert placed(None, [-56], vendor="Siemens")[1] == [-56]
    assert placed(None, [0], vendor="")[0].oriented


def test_another_scanners_record_places_nothing():
    with pytest.raises(InputError, match="but the scan is from Siemens mMR"):
        place_study(record_of(), MMR, [replace(info_at(), vendor="Siemens")], PatientPosition.HFS)
