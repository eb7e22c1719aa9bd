"""Gaussian blurring of images on a grid."""

import math

import torch
from torch import Tensor

from sparsepet_clinical.tomography.grid import ImageGrid

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))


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
        image = torch.tensordot(image, kernel, dims=([axis], [1])).movedim(-1, axis)
    return image
