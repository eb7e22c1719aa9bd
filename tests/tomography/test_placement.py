import numpy as np
import pytest

from sparsepet_clinical.imaging.resample import positions_mm
from sparsepet_clinical.imaging.volume import Units
from sparsepet_clinical.tomography.grid import ImageGrid
from sparsepet_clinical.tomography.placement import Alignment, in_patient, in_scanner, scanner_to_patient
from sparsepet_clinical.tomography.scan_info import PatientPosition

GRID = ImageGrid(48, 4.0, 15, 3.0)
POINT = np.array([40.0, -22.0, 5.0])


def blob():
    z, y, x = np.meshgrid(*GRID.axes_mm, indexing="ij")
    squared = (x - POINT[0]) ** 2 + (y - POINT[1]) ** 2 + 4 * (z - POINT[2]) ** 2
    return GRID.volume(np.exp(-squared / 72).astype(np.float32), Units.ARBITRARY)


def centre_of(volume):
    return np.average(positions_mm(volume, np.argwhere(volume.values > -1)), axis=0, weights=volume.values.ravel())


@pytest.mark.parametrize(
    ("position", "lps"), {"HFS": (1, 2, -3), "HFP": (-1, -2, -3), "FFS": (-1, 2, 3), "FFP": (1, -2, 3)}.items()
)
def test_uncalibrated_axes_are_stirs(position, lps):
    np.testing.assert_array_equal(scanner_to_patient(PatientPosition(position)) @ [1, 2, 3, 1], [*lps, 1])


def test_an_alignment_flips_then_turns_then_shifts_whichever_way_the_patient_lies():
    alignment = Alignment(flips=(True, False, True), rotation_deg=90, offset_mm=(10, 20, 30), travel=1, landmark_mm=400)
    # (1, 2, 3) flips to (-1, 2, -3), turns to (-2, -1, -3), shifts to (8, 19, 27), and the table went in by 100.
    for position, lps in {"HFS": (8, 19, -127), "FFP": (8, -19, 127)}.items():
        found = scanner_to_patient(PatientPosition(position), 500, alignment) @ [1, 2, 3, 1]
        np.testing.assert_allclose(found[:3], lps, atol=1e-9)


@pytest.mark.parametrize("position", PatientPosition)
@pytest.mark.parametrize("rotation_deg", [0, 5.23, -90, 47])
@pytest.mark.parametrize("flips", [(False, False, False), (True, False, True), (False, True, False)])
def test_the_output_is_axial_and_keeps_each_thing_in_its_place(position, rotation_deg, flips):
    source = blob()
    to_patient = scanner_to_patient(
        position, -80, Alignment(flips=flips, rotation_deg=rotation_deg, offset_mm=(3, 1, 7))
    )
    placed = in_patient(source, to_patient)
    np.testing.assert_array_equal(placed.affine[:3, :3], np.diag([4.0, 4.0, 3.0]))
    np.testing.assert_allclose(centre_of(placed), to_patient[:3] @ [*POINT, 1], atol=0.05)
    np.testing.assert_allclose(centre_of(in_scanner(placed, to_patient)), POINT, atol=0.05)
    assert placed.values.sum() == pytest.approx(source.values.sum(), rel=1e-3)
    # Linear interpolation would lose 7 % of this.
    assert (placed.values**2).sum() == pytest.approx((source.values**2).sum(), rel=5e-3)
    if rotation_deg == 0:
        np.testing.assert_array_equal(np.sort(placed.values, axis=None), np.sort(source.values, axis=None))
