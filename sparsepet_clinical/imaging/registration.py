"""Rigid and affine registration. The same images give the same answer, whatever the number of cores."""

from dataclasses import replace
from typing import Literal

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from sparsepet_clinical.imaging.resample import positions_mm, resample, smoothed, with_voxels
from sparsepet_clinical.imaging.volume import Volume


def register(
    fixed: Volume,
    moving: Volume,
    mask: NDArray[np.bool_],
    *,
    motion: Literal["rigid", "affine"] = "rigid",
    start: NDArray[np.float64] | None = None,
    sample_mm: float = 5.0,
) -> NDArray[np.float64] | None:
    """The 4 x 4 transform from a point of `fixed` to the same anatomy in `moving`, or None if they part.

    The images must look alike, for they are correlated: every `sample_mm` within `mask`, on `fixed`'s grid.
    """
    start = np.eye(4) if start is None else start
    grid = with_voxels(fixed, sample_mm)
    inside = resample(replace(fixed, values=mask.astype(np.float32)), grid).values > 0.5
    if not inside.any():
        return None
    points = positions_mm(grid, np.argwhere(inside))
    centre = points.mean(axis=0)
    # In units of the mask's radius, a step moves the anatomy as far whether it turns, stretches or shifts it.
    radius_mm = max(float(np.sqrt(np.mean((points - centre) ** 2))), sample_mm)
    samples, fixed_frame = _in_own_frame(resample(fixed, grid), radius_mm)
    image, moving_frame = _in_own_frame(moving, radius_mm)
    own_centre = np.linalg.solve(fixed_frame, [*centre, 1])
    change = sitk.Euler3DTransform() if motion == "rigid" else sitk.AffineTransform(3)
    known = np.linalg.inv(moving_frame) @ start @ fixed_frame
    # ITK turns `change` about this transform's centre, whatever centre it was given itself.
    initial = sitk.AffineTransform(
        known[:3, :3].ravel().tolist(), (known @ own_centre - own_centre)[:3].tolist(), own_centre[:3].tolist()
    )
    region = sitk.GetImageFromArray(inside.astype(np.uint8))
    region.CopyInformation(samples)

    method = sitk.ImageRegistrationMethod()
    # Sums over threads are added in an order that depends on their number.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(region)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetMovingInitialTransform(initial)
    method.SetInitialTransform(change, inPlace=True)
    # The bounds keep the first step from leaving the overlap.
    method.SetOptimizerAsLBFGSB(1e-6, 60, 8, 120, 1e10, -0.3, 0.3 if motion == "rigid" else 1.3)
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        method.Execute(samples, image)
    except RuntimeError:  # ITK's way of saying that no samples overlap, or that an image is flat.
        return None
    if not method.GetMetricValue() < 0:
        return None
    found = np.eye(4)
    found[:3, :3] = np.reshape(change.GetMatrix(), (3, 3))
    found[:3, 3] = change.TransformPoint((0.0, 0.0, 0.0))
    return moving_frame @ known @ found @ np.linalg.inv(fixed_frame)


def coarsened(volume: Volume, voxel_mm: float) -> Volume:
    """A smaller copy to register, smoothed so that it does not alias."""
    fwhm_mm = np.sqrt(np.maximum(voxel_mm**2 - volume.spacing_mm**2, 0))
    return resample(smoothed(volume, fwhm_mm), with_voxels(volume, voxel_mm))


def displacement_mm(transform: NDArray[np.float64], points_mm: NDArray[np.float64]) -> float:
    """How far a transform moves (n, 3) points, on average."""
    return float(np.linalg.norm(points_mm @ (transform[:3, :3] - np.eye(3)).T + transform[:3, 3], axis=1).mean())


def _in_own_frame(volume: Volume, unit_mm: float) -> tuple[sitk.Image, NDArray[np.float64]]:
    """The image along its own axes, since ITK's cannot shear, and the transform from there to the patient."""
    spacing = volume.spacing_mm[::-1] / unit_mm
    image = sitk.GetImageFromArray(volume.values)
    image.SetSpacing(spacing.tolist())
    return image, volume.affine @ np.diag([*1 / spacing, 1])
