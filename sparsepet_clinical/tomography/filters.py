"""Blurring and resampling of images on a grid, one axis at a time."""

import torch
from torch import Tensor

from sparsepet_clinical.imaging.volume import FWHM_PER_SIGMA
from sparsepet_clinical.tomography.grid import ImageGrid


def gaussian_blur(image: Tensor, grid: ImageGrid, fwhm_mm: float, *, self_adjoint: bool = False) -> Tensor:
    """Blur a (z, y, x) image.

    The kernel is renormalised at the grid's faces, so that the end slices do not dim. A resolution model must be
    `self_adjoint` instead, and takes the outside as zero.
    """
    if fwhm_mm == 0:
        return image
    for axis in (1, 2, 0):
        steps = torch.arange(grid.shape[axis], device=image.device)
        sigmas = (steps[:, None] - steps) * grid.spacing_mm[axis] * FWHM_PER_SIGMA / fwhm_mm
        kernel = torch.exp(-0.5 * sigmas**2) * (sigmas.abs() < 5)
        totals = kernel.sum(dim=1, keepdim=True)
        kernel /= totals.max() if self_adjoint else totals
        image = _along(axis, kernel, image)
    return image


def regridded(image: Tensor, source: ImageGrid, target: ImageGrid) -> Tensor:
    """Linear interpolation of a (z, y, x) image from one grid to another."""
    for axis, (old, new) in enumerate(zip(source.axes_mm, target.axes_mm, strict=True)):
        weights = (1 - abs(new[:, None] - old) / source.spacing_mm[axis]).clip(min=0)
        image = _along(axis, torch.from_numpy(weights).to(image), image)
    return image


def _along(axis: int, matrix: Tensor, image: Tensor) -> Tensor:
    return torch.tensordot(image, matrix, dims=([axis], [1])).movedim(-1, axis)
