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
        sensitivities: list[Tensor] | None = None,
    ) -> Tensor:
        """OSEM of the prompts, factors and additive term in `terms`."""
        return api.osem(
            projector,
            *terms,
            iterations=self.iterations,
            psf_mm=self.psf_mm,
            sensitivities=sensitivities,
            progress=lambda done, total: progress(stage, done, total),
        )

    def volume(self, unfiltered: Tensor, slices: slice) -> api.Volume:
        """Filtered and cut to size, in the scanner's axes."""
        margin = (self.grid.matrix - self.matrix) // 2
        kept, image = slice(margin, margin + self.matrix), unfiltered[slices]
        values = api.gaussian_blur(image, replace(self.grid, n_slices=len(image)), self.filter_mm)[:, kept, kept]
        grid = replace(self.grid, matrix=self.matrix)
        return grid.volume(values.cpu().numpy(), api.Units.PROPORTIONAL_COUNTS, slices.start)


def measured_slices(plain: Tensor) -> slice:
    """The slices that measured lines cross, which are those where OSEM is above zero. Others would look cold."""
    measured = plain.flatten(1).any(dim=1).nonzero()[:, 0].tolist()
    if not measured:
        raise InputError("No count lies on a line that has a factor, so there is nothing to reconstruct.")
    if unmeasured := sorted(set(range(measured[0], measured[-1])) - set(measured)):
        raise InputError(
            f"No measured line crosses {len(unmeasured)} of the inner slices, from slice {unmeasured[0]}: "
            "the gaps between rings are too wide for the sinogram's ring differences."
        )
    return slice(measured[0], measured[-1] + 1)
