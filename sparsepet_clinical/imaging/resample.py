"""Moving, smoothing and resampling volumes in millimetres."""

from dataclasses import replace
from typing import Literal

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from sparsepet_clinical.imaging.volume import FWHM_PER_SIGMA, Units, Volume

_INTERPOLATORS = {"nearest": sitk.sitkNearestNeighbor, "linear": sitk.sitkLinear}


def grid_around(centre_mm: ArrayLike, extent_mm: ArrayLike, voxel_mm: ArrayLike) -> Volume:
    """An empty volume along the patient's axes. Each argument is (x, y, z), or one number for all three."""
    voxel = np.broadcast_to(np.asarray(voxel_mm, float), 3)
    size = np.ceil(np.asarray(extent_mm) / voxel - 1e-6).astype(int)
    affine = np.diag([*voxel, 1.0])
    affine[:3, 3] = np.asarray(centre_mm) - voxel * (size - 1) / 2
    return Volume(np.zeros(size[::-1], np.float32), affine, Units.ARBITRARY)


def with_voxels(volume: Volume, voxel_mm: float) -> Volume:
    """An empty volume with the same axes and centre, and cubic voxels that cover it."""
    return _with_scaled_voxels(volume, voxel_mm / volume.spacing_mm[::-1])


def _with_scaled_voxels(volume: Volume, factors: ArrayLike) -> Volume:
    size = np.array(volume.values.shape[::-1])
    grid = grid_around((size - 1) / 2, size, factors)
    return replace(grid, affine=volume.affine @ grid.affine)


def positions_mm(volume: Volume, voxels: ArrayLike) -> NDArray[np.float64]:
    """Where (..., 3) voxel indices, in the order of `values`, lie in the patient, as (x, y, z)."""
    return np.asarray(voxels)[..., ::-1] @ volume.affine[:3, :3].T + volume.affine[:3, 3]


def translation(by: ArrayLike) -> NDArray[np.float64]:
    """The 4 x 4 transform that adds (x, y, z)."""
    transform = np.eye(4)
    transform[:3, 3] = by
    return transform


def moved(volume: Volume, transform: NDArray[np.floating]) -> Volume:
    """The same values, with each voxel at the place where a 4 x 4 `transform` takes it."""
    return replace(volume, affine=np.asarray(transform, np.float64) @ volume.affine)


def smoothed(volume: Volume, fwhm_mm: float | NDArray[np.float64]) -> Volume:
    """Filtered by a Gaussian. Three widths are in the order of `values`."""
    sigma = fwhm_mm / FWHM_PER_SIGMA / volume.spacing_mm
    return replace(volume, values=ndimage.gaussian_filter(volume.values, sigma, truncate=3.5))


def resample(volume: Volume, onto: Volume, interpolation: Literal["nearest", "linear", "cubic"] = "linear") -> Volume:
    """`volume` at the centres of `onto`'s voxels, and 0 where it has none. Either affine may shear."""
    matrix = np.linalg.inv(volume.affine) @ onto.affine
    if interpolation == "cubic":
        reverse = [2, 1, 0, 3]
        values = ndimage.affine_transform(
            volume.values, matrix[np.ix_(reverse, reverse)], output_shape=onto.values.shape, mode="mirror"
        )
        return Volume(np.where(covered(volume, onto), values, np.float32(0)), onto.affine, volume.units)
    image = sitk.Resample(
        sitk.GetImageFromArray(volume.values),
        onto.values.shape[::-1],
        sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist()),
        _INTERPOLATORS[interpolation],
        outputPixelType=sitk.sitkFloat32,
    )
    return Volume(sitk.GetArrayFromImage(image), onto.affine, volume.units)


def share_grid(one: Volume, other: Volume) -> bool:
    return one.values.shape == other.values.shape and np.allclose(one.affine, other.affine, rtol=0, atol=1e-3)


def on_grid(volume: Volume, onto: Volume, interpolation: Literal["nearest", "linear"] = "linear") -> Volume:
    """`resample`, at no cost where the grids are the same."""
    return volume if share_grid(volume, onto) else resample(volume, onto, interpolation)


def covered(volume: Volume, onto: Volume) -> NDArray[np.bool_]:
    """Which of `onto`'s voxels have their centres within `volume`."""
    return on_grid(replace(volume, values=np.ones_like(volume.values)), onto, "nearest").values > 0


def averaged(volume: Volume, onto: Volume) -> Volume:
    """The mean of `volume` in each of `onto`'s voxels, from two points along each axis."""
    return Volume(block_means(resample(volume, subdivided(onto, 2)).values, 2), onto.affine, volume.units)


def subdivided(volume: Volume, n_parts: int) -> Volume:
    """An empty volume whose voxels cut each of `volume`'s in `n_parts` along every axis."""
    return _with_scaled_voxels(volume, 1 / n_parts)


def block_means(values: NDArray[np.float32], n_parts: int) -> NDArray[np.float32]:
    """The way back from a `subdivided` grid."""
    for axis in range(3):
        parts = [values[(slice(None),) * axis + (slice(first, None, n_parts),)] for first in range(n_parts)]
        values = sum(parts[1:], parts[0])
    return values / np.float32(n_parts**3)


def cropped(volume: Volume, keep: NDArray[np.bool_], margin: int = 0) -> Volume:
    """The smallest box that holds `keep`, with up to `margin` voxels more on each side."""
    box = bounding_box(keep, margin)
    shift = translation([part.start for part in box[::-1]])
    return Volume(volume.values[box], volume.affine @ shift, volume.units)


def bounding_box(keep: NDArray[np.bool_], margin: int = 0) -> tuple[slice, ...]:
    """The slices that `cropped` takes."""
    spans = [np.flatnonzero(keep.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    return tuple(slice(max(span[0] - margin, 0), span[-1] + 1 + margin) for span in spans)
