"""Brain PET from projection, Poisson noise and OSEM, on a small ring with the mMR's sampling and protocol."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from sparsepet_clinical.imaging.resample import averaged, grid_around, smoothed
from sparsepet_clinical.imaging.volume import Units, Volume
from sparsepet_clinical.tomography.geometry import SinogramGeometry, spanned_segments
from sparsepet_clinical.tomography.grid import ImageGrid
from sparsepet_clinical.tomography.osem import osem
from sparsepet_clinical.tomography.projector import Projector
from sparsepet_clinical.tomography.scanner import Scanner

_SCANNER = Scanner(name="Brain ring", n_rings=48, n_crystals=252, inner_radius_mm=168.0, ring_pitch_mm=4.0625)
_GRID = ImageGrid(112, 2.08626, 95, 2.03125)
_DETECTOR_FWHM_MM = 4.0
_SCATTER_OVER_TRUES = 0.35
_RANDOMS_OVER_TRUES = 0.25


@cache
def _projector() -> Projector:
    return Projector(SinogramGeometry(_SCANNER, spanned_segments(5, 7), 126, 127), _GRID, 21)


def _project(volume: Volume) -> NDArray[np.float32]:
    return _projector().project(torch.from_numpy(volume.values)).numpy()


def brain_scan_grid() -> Volume:
    """The reconstructed field, centred on the origin."""
    return grid_around(0, np.multiply(_GRID.shape, _GRID.spacing_mm)[::-1], _GRID.spacing_mm[::-1])


class BrainScan:
    """One head in the ring, with attenuation, scatter and randoms. A dose of 1 gives `n_trues` true counts."""

    def __init__(self, activity: Volume, attenuation_per_mm: Volume, n_trues: float, filter_mm: float = 4.7) -> None:
        self.activity = averaged(activity, brain_scan_grid())
        self._filter_mm = filter_mm
        self._lines = _project(smoothed(self.activity, _DETECTOR_FWHM_MM))
        surviving = np.exp(-_project(averaged(attenuation_per_mm, self.activity)))
        surviving *= _projector().geometry.pairs_per_plane[:, None, None]
        self._factors = surviving * np.float32(n_trues / np.sum(surviving * self._lines, dtype=float))
        scatter = _project(smoothed(self.activity, 90))
        scatter *= np.float32(_SCATTER_OVER_TRUES * n_trues / np.sum(scatter * self._factors, dtype=float))
        self._additive = scatter + np.float32(_RANDOMS_OVER_TRUES * n_trues / scatter.size) / self._factors

    def expected(self, dose: float, gain: NDArray[np.float32] | None = None) -> NDArray[np.float32]:
        """The mean prompts. `gain` multiplies the activity, on its grid, and leaves the background as it was."""
        lines = self._lines
        if gain is not None:
            lines = _project(smoothed(replace(self.activity, values=self.activity.values * gain), _DETECTOR_FWHM_MM))
        return np.float32(dose) * self._factors * (lines + self._additive)

    def reconstruct(self, prompts: NDArray[np.float32], dose: float) -> Volume:
        """Three iterations of 21 subsets and a Gaussian filter, in Bq/ml whatever the dose."""
        factors = np.float32(dose) * self._factors
        image = osem(_projector(), prompts, factors, self._additive, iterations=3, filter_mm=self._filter_mm)
        return Volume(image.numpy(), self.activity.affine, Units.BQ_PER_ML)


def paired_prompts(
    prompts: NDArray[np.float32], mean: NDArray[np.float32], new_mean: NDArray[np.float32], rng: np.random.Generator
) -> NDArray[np.float32]:
    """A Poisson sample of `new_mean` that shares all the counts it can with `prompts`, a sample of `mean`."""
    kept = rng.binomial(prompts.astype(np.int64), np.minimum(new_mean / mean, 1))
    return (kept + rng.poisson(np.maximum(new_mean - mean, 0))).astype(np.float32)
