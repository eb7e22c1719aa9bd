"""The reconstruction that the settings ask for."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError, Progress
from sparsepet_sinogram.settings import RunSettings

# OSEM keeps a sensitivity image for each subset; this many voxels take 6 GB.
_MAX_SUBSET_VOXELS = 1_500_000_000


@dataclass(frozen=True)
class Reconstruction:
    """`grid` covers the field of view, since activity outside it would pile up at its edge. `matrix` is cut from it."""

    geometry: api.SinogramGeometry
    grid: api.ImageGrid
    matrix: int
    subsets: int
    iterations: int
    psf_mm: float
    filter_mm: float

    @classmethod
    def of(cls, geometry: api.SinogramGeometry, settings: RunSettings) -> Self:
        usual, asked = api.default_protocol(geometry), api.image_grid(geometry, settings.matrix, settings.pixel_mm)
        shortfall = api.image_grid(geometry, pixel_mm=asked.pixel_mm).matrix - asked.matrix
        grid = replace(asked, matrix=asked.matrix + max(shortfall + shortfall % 2, 0))
        subsets = settings.subsets or usual.subsets
        if grid.pixel_mm < geometry.bin_mm / 2:
            raise InputError(
                f"Pixels of {grid.pixel_mm:.2f} mm would fall between the sinogram's lines. "
                f"Use at least {geometry.bin_mm / 2 + 0.005:.2f} mm, half a bin."
            )
        if math.prod(grid.shape) * subsets > _MAX_SUBSET_VOXELS:
            raise InputError(
                f"{subsets} subsets on a grid of {grid.shape} are past the limit of {_MAX_SUBSET_VOXELS:,} voxels "
                "times subsets. Use fewer subsets or larger pixels."
            )
        filter_mm = usual.filter_mm if settings.filter_mm is None else settings.filter_mm
        iterations = settings.iterations or usual.iterations
        return cls(geometry, grid, asked.matrix, subsets, iterations, settings.psf_mm, filter_mm)

    @property
    def is_usual(self) -> bool:
        """Whether, before its filter, this is the scanner's usual reconstruction."""
        usual = Reconstruction.of(self.geometry, RunSettings())
        return replace(self, matrix=usual.matrix, filter_mm=usual.filter_mm) == usual

    @property
    def method(self) -> str:
        psf = f" PSF {self.psf_mm:g} mm" if self.psf_mm else ""
        return f"OSEM {self.iterations}i{self.subsets}s{psf}, Gaussian {self.filter_mm:g} mm"

    def projector(self, device: torch.device) -> api.Projector:
        return api.Projector(self.geometry, self.grid, self.subsets, device)

    def unfiltered(
        self,
        projector: api.Projector,
        terms: tuple[NDArray[np.float32] | Tensor, NDArray[np.float32] | Tensor, NDArray[np.float32] | Tensor | None],
        stage: str,
        progress: Progress,
    ) -> Tensor:
        """OSEM of the prompts, factors and additive term in `terms`."""
        return api.osem(
            projector,
            *terms,
            iterations=self.iterations,
            psf_mm=self.psf_mm,
            progress=lambda done, total: progress(stage, done, total),
        )

    def volume(self, unfiltered: Tensor, position: api.PatientPosition) -> api.Volume:
        margin = (self.grid.matrix - self.matrix) // 2
        kept = slice(margin, margin + self.matrix)
        values = api.gaussian_blur(unfiltered, self.grid, self.filter_mm)[:, kept, kept].cpu().numpy()
        return replace(self.grid, matrix=self.matrix).to_patient(values, position, api.Units.PROPORTIONAL_COUNTS)
