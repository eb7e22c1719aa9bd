"""Where the scanner's axes lie in the patient's coordinates."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.tomography.scan_info import PatientPosition

# Whether the gantry's x, y and z run with or against the patient's left, posterior and superior.
_SIGNS = {
    PatientPosition.HFS: (1, 1, -1),
    PatientPosition.HFP: (-1, -1, -1),
    PatientPosition.FFS: (-1, 1, 1),
    PatientPosition.FFP: (1, -1, 1),
}


@dataclass(frozen=True, kw_only=True)
class Alignment:
    """From the axes in which raw data is read to the gantry's true ones: flip, then turn, then shift.

    Only `landmark_mm` belongs to a study. The rest is the scanner's, whichever way a patient lies.
    """

    flips: tuple[bool, bool, bool] = (False, False, False)
    """Along x, y and z."""
    rotation_deg: float = 0.0
    """About the axis, clockwise as seen from the bed."""
    offset_mm: tuple[float, float, float] = (0.0, 0.0, 0.0)
    travel: Literal[1, -1] = -1
    """1 if the table's reading rises as it goes into the gantry, and -1 if it falls."""
    landmark_mm: float = 0.0
    """The table's reading when the origin of the patient's coordinates is at the gantry's centre."""


def to_gantry(alignment: Alignment) -> NDArray[np.float64]:
    """The flips, rotation and offset as a 4 x 4 transform."""
    angle = np.radians(alignment.rotation_deg)
    transform = np.eye(4)
    transform[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    transform[:3, :3] *= np.where(alignment.flips, -1, 1)
    transform[:3, 3] = alignment.offset_mm
    return transform


def scanner_to_patient(
    position: PatientPosition, bed_mm: float | None = None, alignment: Alignment | None = None
) -> NDArray[np.float64]:
    """The 4 x 4 transform from the scanner's (x, y, z), in mm from its centre, to the patient's LPS."""
    alignment = alignment or Alignment()
    to_table = to_gantry(alignment)
    to_table[2, 3] += alignment.travel * ((bed_mm or 0.0) - alignment.landmark_mm)
    return np.diag([*_SIGNS[position], 1]) @ to_table


def in_scanner(volume: Volume, to_patient: NDArray[np.float64]) -> Volume:
    """A volume of the patient, such as a mu-map, with its affine in the scanner's axes. No value changes."""
    return Volume(volume.values, np.linalg.inv(to_patient) @ volume.affine, volume.units)


def in_patient(volume: Volume, to_patient: NDArray[np.float64]) -> Volume:
    """Square slices along the scanner's axes, as an axial volume whose columns, rows and slices run along L, P and S.

    Flips and shifts change no value. A rotation is interpolated with cubic splines about the slice's centre.
    """
    affine, size = to_patient @ volume.affine, np.array(volume.values.shape[::-1])
    spacing, centre = volume.spacing_mm[::-1], (size - 1) / 2
    upright = np.diag([*spacing, 1.0])
    upright[:3, 3] = affine[:3] @ [*centre, 1] - spacing * centre
    to_source = np.linalg.inv(affine[:3, :3]) * spacing
    if np.allclose(abs(to_source), np.eye(3), rtol=0, atol=1e-9):
        values = np.flip(volume.values, tuple(np.flatnonzero(to_source.diagonal()[::-1] < 0)))
    else:
        values = _turned(volume.values[:: round(to_source[2, 2])], to_source[1::-1, 1::-1])
    return Volume(np.ascontiguousarray(values), upright, volume.units)


def _turned(values: NDArray[np.float32], to_source: NDArray[np.float64]) -> NDArray[np.float32]:
    """Every slice through one 2 x 2 map of (row, column) about its centre, which is one sparse product for them all."""
    from scipy import ndimage, sparse  # Reading headers imports this module, and SciPy takes half a second.

    n = values.shape[1]
    places = to_source @ (np.indices((n, n)).reshape(2, -1) - (n - 1) / 2) + (n - 1) / 2
    knots = np.floor(places).astype(int)[..., None] + np.arange(-1, 3)
    distances = abs(places[..., None] - knots)
    row_weights, column_weights = ((2 - distances) ** 3 - 4 * (1 - distances).clip(min=0) ** 3) / 6
    row_weights *= (abs(places - (n - 1) / 2) <= n / 2).all(axis=0)[:, None]
    rows, columns = knots.clip(0, n - 1)
    weights = (row_weights[:, :, None] * column_weights[:, None]).astype(np.float32)
    sources = rows[:, :, None] * n + columns[:, None]
    matrix = sparse.csr_array((weights.ravel(), sources.ravel(), 16 * np.arange(n * n + 1)), shape=(n * n, n * n))
    splines = values
    for axis in (1, 2):
        splines = ndimage.spline_filter1d(splines, axis=axis, output=np.float32, mode="reflect")
    turned = (matrix @ splines.reshape(len(values), -1).T).T.reshape(values.shape)
    return turned.clip(min=values.min())
