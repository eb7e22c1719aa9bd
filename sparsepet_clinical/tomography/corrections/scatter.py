"""Coarse reconstructions and scatter simulations in turn, until the two agree."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import WATER_PER_MM, Volume
from sparsepet_clinical.tomography.conventions import Sinogram
from sparsepet_clinical.tomography.corrections.coarse import CoarseScan
from sparsepet_clinical.tomography.corrections.edges import Edges, compare_edges
from sparsepet_clinical.tomography.corrections.limits import SCALES
from sparsepet_clinical.tomography.corrections.maps import Image, PlacedMaps, place
from sparsepet_clinical.tomography.corrections.outline import FAINT, LEAST_TRUNCATED, Outline, compare_outlines, widened
from sparsepet_clinical.tomography.corrections.single_scatter import Scatter, ScatterModel
from sparsepet_clinical.tomography.corrections.tails import TailFit, fit_tails
from sparsepet_clinical.tomography.osem import osem, subset_sensitivities
from sparsepet_clinical.tomography.projector import Projector

# So far beyond each end of the scanner, matter scatters and is taken to be as active as the last slice.
_MARGIN_MM = 80.0
_N_ROUNDS = 3
_MULTIPLE_SIGMA_MM = 50.0
_VIEWS_A_SUBSET, _N_ITERATIONS = 4, 2
# Until it converges, a hot organ spills towards the skin, from where it would send too much scatter into the tails.
_N_LAST_ITERATIONS = 5


@dataclass(frozen=True, eq=False)
class Estimate:
    """`randoms`, the scatter's `counts` and `tails` are on the coarse scan's bins."""

    scatter: Scatter
    fit: TailFit | None
    randoms: Sinogram
    counts: Sinogram
    fraction: float
    """Of the prompts less the randoms."""
    tails: NDArray[np.bool_]
    outline: Outline


class CoarseProblem:
    """A coarse scan with its attenuation maps. `attenuated` says that its weights hold the attenuation already."""

    def __init__(self, scan: CoarseScan, maps: tuple[Volume, ...], attenuated: bool) -> None:
        self.scan, grid = scan, scan.grid
        self._n_margin = n = math.ceil(_MARGIN_MM / grid.slice_mm)
        self._long = long = place(maps, replace(grid, n_slices=grid.n_slices + 2 * n))
        self.maps = PlacedMaps(grid, long.patient[n:-n], long.total[n:-n], long.in_view[n:-n])
        self._projector = Projector(scan.geometry, grid, max(scan.geometry.n_views // _VIEWS_A_SUBSET, 1))
        survival = np.exp(-self._project(self.maps.total))
        self._efficiency: Sinogram = np.divide(scan.weights, survival) if attenuated else scan.weights
        self._factors: Sinogram = self._efficiency * survival
        self._sensitivities = subset_sensitivities(self._projector, self._factors)

    def _project(self, image: NDArray[np.generic]) -> Sinogram:
        return self._projector.project(torch.from_numpy(image.astype(np.float32))).numpy()

    def reconstruct(self, background: Sinogram, iterations: int = _N_ITERATIONS) -> Image:
        factors = self._factors
        additive = np.divide(background, factors, out=np.zeros_like(factors), where=factors > 0)
        image = osem(
            self._projector,
            self.scan.prompts,
            factors,
            additive,
            iterations=iterations,
            sensitivities=self._sensitivities,
        ).numpy()
        if not image.any():
            raise InputError("No count lies on a line that has a factor, so there is nothing to correct.")
        return image

    def estimate_scatter(
        self, window_kev: tuple[float, float], resolution: float, progress: Callable[[int, int], None]
    ) -> Estimate:
        scan = self.scan

        def model_of(mu: Image) -> ScatterModel:
            return ScatterModel(scan.geometry.scanner, mu, self._long.grid, window_kev, resolution)

        model = model_of(self._long.total)
        image = self.reconstruct(scan.background, iterations=1)
        # The first image holds the scatter too, so it shows neither what lies outside the map nor where the tails are.
        simulated: Sinogram = self._efficiency * model.scatter(self._extended(image)).sinogram(scan.geometry)
        n_trues = float((self._factors * self._project(image)).sum())
        counts: Sinogram = simulated * np.float32(n_trues / (n_trues + simulated.sum()))
        randoms = scan.background
        for done in range(1, _N_ROUNDS):
            progress(done, _N_ROUNDS)
            image = self.reconstruct(randoms + counts, _N_LAST_ITERATIONS if done == _N_ROUNDS - 1 else _N_ITERATIONS)
            outline = compare_outlines(image, self.maps)
            tails = (self._project(outline.no_tails) == 0) & (scan.weights > 0)
            if outline.truncated > LEAST_TRUNCATED:  # The arms scatter into the tails, though the map lacks them.
                solid = np.pad(outline.solid, [(self._n_margin,) * 2, (0, 0), (0, 0)], "edge")
                model = model_of(np.maximum(self._long.total, np.float32(WATER_PER_MM) * solid))
            scatter = model.scatter(self._extended(image * widened(outline.occupied)))
            multiple = scatter.spread(_MULTIPLE_SIGMA_MM, scan.geometry.scanner.radius_mm)
            narrow, wide = (self._efficiency * each.sinogram(scan.geometry) for each in (scatter, multiple))
            if (fit := fit_tails(scan, narrow, wide, tails)) is None:
                break
            scatter = scatter.mixed(multiple, fit.multiple_share)
            counts = narrow + np.float32(fit.multiple_share) * (wide - narrow)
            counts *= fit.by_plane(scan.geometry).clip(max=SCALES[1])
            randoms = scan.background * np.float32(max(fit.randoms_scale, 0))
        progress(_N_ROUNDS, _N_ROUNDS)
        n_net = float(scan.prompts.sum(dtype=float) - randoms.sum(dtype=float))
        fraction = float(counts.sum()) / n_net if n_net > 0 else math.inf
        return Estimate(scatter, fit, randoms, counts, fraction, tails, outline)

    def edges(self, outline: Outline, background: Sinogram) -> Edges | None:
        """None also for a few sources in cold matter, which has no edges in the emission."""
        if outline.cold is None:
            return None
        trues = self.scan.prompts - background
        return compare_edges(self.scan, trues, self._factors * self._project(outline.solid), self._efficiency)

    def _extended(self, image: Image) -> Image:
        n, matter = self._n_margin, np.minimum(self._long.patient / np.float32(FAINT * WATER_PER_MM), 1)
        long = np.pad(image, [(n, n), (0, 0), (0, 0)], "edge")
        long[:n] *= matter[:n]
        long[-n:] *= matter[-n:]
        return long
