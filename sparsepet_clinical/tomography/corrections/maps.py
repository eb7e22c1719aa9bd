"""Attenuation maps of any size and slant, checked and put on one bed's grid."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import WATER_PER_MM, Units, Volume, corner_voxels, median_by_mass
from sparsepet_clinical.tomography.grid import ImageGrid

Image = NDArray[np.float32]

# Half of a patient's map, by mass, is denser than this. A metal part of a coil is far denser.
_POSSIBLE_TYPICAL, _USUAL_TYPICAL, _MAX_HARDWARE_TYPICAL = (0.004, 0.015), (0.0085, 0.012), 0.06
_DENSE_PER_MM = WATER_PER_MM / 2
# The map's last slice stands in for this much of the bed, where the scanner sees next to nothing.
_SHORTFALL_MM = 6.0


@dataclass(frozen=True, eq=False)
class PlacedMaps:
    """(z, y, x) images on `grid`, in 1/mm."""

    grid: ImageGrid
    patient: Image
    total: Image
    """With the hardware."""
    in_view: NDArray[np.bool_]
    """Where the patient's map has voxels, or would have if it went on along the scanner."""

    @property
    def hardware_share(self) -> float:
        """Of the slices, those that hold any hardware."""
        return float((self.total > self.patient).any(axis=(1, 2)).mean())


def check_values(maps: tuple[Volume, ...]) -> list[str]:
    """Refuse maps that cannot be attenuation at 511 keV in 1/mm, and warn of a doubtful one."""
    patient, *hardware = (_typical(volume, "hardware" if index else "attenuation") for index, volume in enumerate(maps))
    advice = "Check its units: 1/cm, Hounsfield units and scaled integers must be converted to 1/mm at 511 keV."
    if not patient:
        raise InputError("The attenuation map is zero everywhere. Export it again.")
    found = f"The attenuation map's typical value is {patient:.3g} per mm, but soft tissue has {WATER_PER_MM}."
    if not _POSSIBLE_TYPICAL[0] <= patient <= _POSSIBLE_TYPICAL[1]:
        raise InputError(f"{found} {advice}")
    if hardware and max(hardware) > _MAX_HARDWARE_TYPICAL:
        raise InputError(f"The hardware map's typical value, {max(hardware):.3g} per mm, is that of steel. {advice}")
    return [] if _USUAL_TYPICAL[0] <= patient <= _USUAL_TYPICAL[1] else [f"{found} {advice}"]


def _typical(volume: Volume, name: str) -> float:
    """The median by mass, which air and its noise do not move."""
    if volume.units is not Units.PER_MM:
        raise InputError(f"The {name} map is in {volume.units}, not in 1/mm. Give a mu-map or a CT.")
    if not np.isfinite(volume.values.sum(dtype=float)):
        raise InputError(f"The {name} map holds NaN or infinite values. Export it again.")
    step = math.ceil((volume.values.size / 1e6) ** (1 / 3))
    return median_by_mass(volume.values[::step, ::step, ::step])


def place(maps: tuple[Volume, ...], grid: ImageGrid, *, must_cover: bool = False) -> PlacedMaps:
    """The maps on a grid. With `must_cover`, a patient's map is refused if it ends in the body before the grid does."""
    values, beyond_mm, in_view = _sampled(maps[0], grid)
    cut_mm = beyond_mm[values > _DENSE_PER_MM]
    if must_cover and (cut_mm.max(initial=0) > _SHORTFALL_MM or not values.any()):
        bed_mm = np.ptp(grid.axes_mm[0])
        z_mm = corner_voxels(maps[0].values.shape, 0.5) @ maps[0].affine[2]
        raise InputError(
            f"The attenuation map does not cover this bed position: the bed runs from {-bed_mm / 2:.0f} to "
            f"{bed_mm / 2:.0f} mm along the scanner and the map from {z_mm.min():.0f} to {z_mm.max():.0f} mm"
            f"{'' if cut_mm.size else ', with nothing in the bed'}. Send the map of this bed or of the whole body, "
            "and check the table position."
        )
    total = values.copy()
    for volume in maps[1:]:
        hardware, beyond_mm, _ = _sampled(volume, grid)
        total += hardware * (beyond_mm <= _SHORTFALL_MM)
    return PlacedMaps(grid, values, total, in_view)


def _sampled(volume: Volume, grid: ImageGrid) -> tuple[Image, Image, NDArray[np.bool_]]:
    """The values, with the end slices repeated; each voxel's distance past those; and whether it is in view."""
    to_index = np.linalg.solve(volume.affine, grid.affine)
    matrix, offset = to_index[2::-1, 2::-1], to_index[2::-1, 3]
    shape, spacing_mm = np.array(volume.values.shape), volume.spacing_mm
    along = int(np.argmax(np.abs(volume.affine[2, 2::-1]) / spacing_mm))

    # A box as wide as the grid's voxels keeps thin things, such as a coil's shell, from falling between samples.
    widths = np.maximum(np.abs(matrix).max(axis=1), 1)
    reach = to_index[2::-1] @ corner_voxels(grid.shape, 0.5).T
    low = np.clip(np.floor(reach.min(axis=1) - widths), 0, shape - 1).astype(int)
    high = np.clip(np.ceil(reach.max(axis=1) + widths) + 1, low + 1, shape).astype(int)
    part = volume.values[tuple(map(slice, low, high))].clip(min=0).astype(np.float32, copy=False)
    # The repeated end slice must be the map's own, and not its mean with those before.
    margin = (np.arange(3) == along) * math.ceil(widths[along])
    part, low = np.pad(part, np.stack([margin, margin], axis=1), "edge"), low - margin
    strides = np.maximum(widths // 4, 1).astype(int)
    for axis, width in reversed(list(enumerate(widths))):
        if width > 1.2:
            steps = np.arange(-math.ceil(width / 2), math.ceil(width / 2) + 1)
            box = np.clip(width / 2 + 0.5 - np.abs(steps), 0, 1)
            part = ndimage.correlate1d(part, box / box.sum(), axis, mode="nearest")
            part = part[(slice(None),) * axis + (slice(None, None, strides[axis]),)]
    values = ndimage.affine_transform(
        part, matrix / strides[:, None], (offset - low) / strides, grid.shape, order=1, mode="nearest"
    )

    indices = np.indices(grid.shape, np.float32, sparse=True)
    beyond = []
    for row, start, n in zip(matrix.tolist(), offset.tolist(), shape.tolist(), strict=True):
        from_middle = row[0] * indices[0] + (start - (n - 1) / 2) + row[1] * indices[1] + row[2] * indices[2]
        beyond.append(np.abs(from_middle) - n / 2)
    beyond_mm = beyond.pop(along) * np.float32(spacing_mm[along])
    in_view = np.maximum(*beyond) <= 0
    return values * in_view, beyond_mm, in_view
