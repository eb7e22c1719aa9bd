"""Scaling simulated scatter to the counts on lines that miss the patient."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.conventions import Sinogram
from sparsepet_clinical.tomography.corrections.coarse import CoarseScan
from sparsepet_clinical.tomography.geometry import SinogramGeometry

# Activity beyond the scanner's ends makes the scale vary along it. Few counts leave it even.
_KNOT_MM, _KNOT_SPREAD = 80.0, 0.15
_RANDOMS_ERROR = 0.01
_N_SECTORS = 7


@dataclass(frozen=True, eq=False)
class TailFit:
    """The scale at a few places along the scanner, and how far it can be trusted."""

    knots_mm: NDArray[np.float64]
    scales: NDArray[np.float64]
    scale: float
    """Over all the tails."""
    uncertainty: float
    """Of `scale`, from noise and from an error of 1 % in the randoms."""
    share: float
    """How much of the simulated scatter lies in the tails."""
    misfit: float
    """The r.m.s. difference from the tails' profiles that noise does not explain, over the simulated scatter's."""

    def by_plane(self, geometry: SinogramGeometry) -> NDArray[np.float32]:
        """(plane, 1, 1)"""
        return np.interp(_middles_mm(geometry), self.knots_mm, self.scales).astype(np.float32)[:, None, None]


def fit_tails(scan: CoarseScan, simulated: Sinogram, tails: NDArray[np.bool_]) -> TailFit | None:
    """Weighted least squares, with the model's own variance. `simulated` is in counts. None without any tails."""
    model = (simulated * tails).astype(float)
    if not model.any():
        return None
    net, randoms = (scan.prompts - scan.background) * tails, scan.background * tails
    variance = randoms + max(net.sum() / model.sum(), 0.1) * model
    weights = np.divide(model, variance, out=np.zeros_like(model), where=variance > 0)
    # A bin with next to no mean must not get the weight of one that is known exactly.
    weights *= model / (model + 0.02 * model[model > 0].mean())
    evidence, information = ((weights * each).sum(axis=(1, 2)) for each in (net, model))
    scale = float(evidence.sum() / information.sum())
    noise = math.sqrt((weights**2 * variance).sum())
    uncertainty = math.hypot(noise, _RANDOMS_ERROR * (weights * randoms).sum()) / information.sum()

    middles_mm = _middles_mm(scan.geometry)
    end_mm = scan.geometry.scanner.ring_z_mm[-1] + scan.geometry.scanner.ring_pitch_mm / 2
    knots_mm = np.linspace(-end_mm, end_mm, math.ceil(2 * end_mm / _KNOT_MM) + 1)
    hats = np.array([np.interp(middles_mm, knots_mm, unit) for unit in np.eye(len(knots_mm))])
    prior = np.eye(len(knots_mm)) / (_KNOT_SPREAD * max(scale, 0.1)) ** 2
    scales = scale + np.linalg.solve(hats * information @ hats.T + prior, hats @ (evidence - scale * information))
    scales = scales.clip(min=0)

    residual = net - (scales @ hats)[:, None, None] * model
    excess = (_profiles(residual) ** 2).sum() - _profiles(variance).sum()
    misfit = math.sqrt(max(excess, 0) / (_profiles(model) ** 2).sum())
    return TailFit(knots_mm, scales, scale, float(uncertainty), float(model.sum() / simulated.sum()), misfit)


def _middles_mm(geometry: SinogramGeometry) -> NDArray[np.float64]:
    scanner = geometry.scanner
    return (geometry.ring_sums - (scanner.n_rings - 1)) * scanner.ring_pitch_mm / 2


def _profiles(sinogram: NDArray[np.floating]) -> NDArray[np.float64]:
    """(sector, bin)"""
    return np.array([views.sum(axis=0) for views in np.array_split(sinogram.sum(axis=0, dtype=float), _N_SECTORS)])
