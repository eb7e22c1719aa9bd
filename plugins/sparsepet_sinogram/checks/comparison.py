"""The restored image beside the no-network one, on the part of the grid that the patient fills."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_sinogram.checks.fit import Sample
from sparsepet_sinogram.features import tissue_level

_OUTLINE_FWHM_MM = 25.0
_OUTLINE_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Comparison:
    """Unfiltered (z, y, x) images, all cut to the delivered slices, which `grid` has."""

    grid: api.ImageGrid
    plain: Tensor
    restored: Tensor
    information: Tensor
    dispersion: float
    surround: Tensor
    """The uptake around each voxel."""
    body: Tensor
    level: float
    """Typical tissue's uptake. Changes are relative to at least this, so that a share of nothing never looks large."""

    @classmethod
    def of(cls, plain: Tensor, restored: Tensor, sample: Sample, grid: api.ImageGrid, slices: slice) -> Self:
        plain, restored, information = (
            each[slices].cpu().contiguous() for each in (plain, restored, sample.information)
        )
        grid = replace(grid, n_slices=len(plain))
        surround = api.gaussian_blur((plain + restored) / 2, grid, _OUTLINE_FWHM_MM).contiguous()
        level = float(tissue_level(surround))
        in_slice = ndimage.generate_binary_structure(2, 1)[None]
        outline = ndimage.binary_fill_holes((surround > _OUTLINE_SHARE * level).numpy(), in_slice)
        body = torch.from_numpy(outline) & (information > 0)
        return cls(grid, plain, restored, information, sample.dispersion, surround, body, level)

    def blurred(self, fwhm_mm: float) -> tuple[Tensor, Tensor]:
        """The no-network image and the restored one."""
        return api.gaussian_blur(self.plain, self.grid, fwhm_mm), api.gaussian_blur(self.restored, self.grid, fwhm_mm)

    def deviation(self, fwhm_mm: float) -> NDArray[np.float32]:
        """The least noise that the measured counts allow in an unbiased image that is smoothed so.

        Projecting forward and back convolves with 1 / (pi r), so such an image has the noise spectrum
        pi f / information at the transaxial frequency f. This is its integral under the Gaussian.
        """
        information = api.gaussian_blur(self.information, self.grid, fwhm_mm).clamp(min=torch.finfo().tiny)
        sigma_mm, z_mm = fwhm_mm / api.FWHM_PER_SIGMA, self.grid.axes_mm[0]
        # Near an end the Gaussian takes in fewer slices.
        kernel = np.exp(-0.5 * (np.subtract.outer(z_mm, z_mm) / sigma_mm) ** 2)
        along_z = np.square(kernel).sum(axis=1) / np.square(kernel.sum(axis=1))
        in_slice = self.grid.pixel_mm**2 / (16 * math.sqrt(math.pi) * sigma_mm**3)
        variance = (self.dispersion * in_slice * along_z).astype(np.float32)
        return np.sqrt(variance)[:, None, None] * information.rsqrt().numpy()
