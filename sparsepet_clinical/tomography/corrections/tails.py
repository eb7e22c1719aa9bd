"""Scaling simulated scatter to the counts on lines that miss the patient."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.conventions import Sinogram
from sparsepet_clinical.tomography.corrections.coarse import CoarseScan
from sparsepet_clinical.tomography.geometry import SinogramGeometry

Values = NDArray[np.float64]

# Activity beyond the scanner's ends makes the scale vary along it. Few counts leave it even.
_KNOT_MM, _KNOT_SPREAD = 80.0, 0.15
# The share of all scatter that is multiple, and so wider. Few counts leave it at the usual.
_MULTIPLE_SHARES, _USUAL_MULTIPLE, _MULTIPLE_SPREAD = np.linspace(0, 0.4, 81), 0.18, 0.1
_RANDOMS_SPREAD = 0.02
_N_SECTORS = 7


@dataclass(frozen=True, eq=False)
class TailFit:
    """The scale at a few places along the scanner, and how far it can be trusted."""

    knots_mm: Values
    scales: Values
    scale: float
    """Over all the tails."""
    multiple_share: float
    randoms_scale: float
    uncertainty: float
    """The standard error of `scale`, from noise and from what it leaves open of the shape and of the randoms."""
    share: float
    """How much of the simulated scatter lies in the tails."""
    misfit: float
    """The r.m.s. difference from the tails' profiles that noise does not explain, over the simulated scatter's."""

    def by_plane(self, geometry: SinogramGeometry) -> NDArray[np.float32]:
        """(plane, 1, 1)"""
        return np.interp(_middles_mm(geometry), self.knots_mm, self.scales).astype(np.float32)[:, None, None]


def fit_tails(scan: CoarseScan, single: Sinogram, multiple: Sinogram, tails: NDArray[np.bool_]) -> TailFit | None:
    """Weighted least squares of a mixture of two shapes, which are in counts. None without any tails."""
    planes, views, bins = np.nonzero(tails)
    prompts, randoms, narrow, wide = (
        each[tails].astype(float) for each in (scan.prompts, scan.background, single, multiple)
    )
    if not narrow.any():
        return None
    net, usual = prompts - randoms, narrow + _USUAL_MULTIPLE * (wide - narrow)
    # Poisson's, with a floor, since a bin whose mean is next to nothing is not known exactly.
    variance = randoms + max(net.sum() / usual.sum(), 0.1) * (usual + 0.02 * usual.mean())
    multiple_share, scale, randoms_error, uncertainty = _mixture(np.array([narrow, wide, randoms, net]), variance)
    model = narrow + multiple_share * (wide - narrow)
    residual = net - randoms_error * randoms - scale * model

    scanner = scan.geometry.scanner
    end_mm = scanner.length_mm / 2
    knots_mm = np.linspace(-end_mm, end_mm, math.ceil(2 * end_mm / _KNOT_MM) + 1)
    hats = np.array([np.interp(_middles_mm(scan.geometry), knots_mm, unit) for unit in np.eye(len(knots_mm))])
    evidence, information = (np.bincount(planes, model * each / variance, len(tails)) for each in (residual, model))
    prior = np.eye(len(knots_mm)) / (_KNOT_SPREAD * max(scale, 0.1)) ** 2
    departures = np.linalg.solve(hats * information @ hats.T + prior, hats @ evidence)
    residual -= (departures @ hats)[planes] * model

    groups = views * _N_SECTORS // tails.shape[1] * tails.shape[2] + bins
    excess = (np.bincount(groups, residual) ** 2).sum() - variance.sum()
    return TailFit(
        knots_mm,
        (scale + departures).clip(min=0),
        scale,
        multiple_share,
        1 + randoms_error,
        uncertainty,
        share=float(model.sum() / single.sum()),
        misfit=math.sqrt(max(excess, 0) / (np.bincount(groups, model) ** 2).sum()),
    )


def _mixture(columns: Values, variance: Values) -> tuple[float, float, float, float]:
    """The multiple share, the scale and the randoms' relative error, as posterior means; then the scale's spread.

    `columns` are single scatter, multiple scatter, randoms and the prompts less the randoms.
    """
    products, shares = columns / variance @ columns.T, _MULTIPLE_SHARES
    mixing = np.zeros((len(shares), 2, 4))
    mixing[:, 0, 0], mixing[:, 0, 1], mixing[:, 1, 2] = 1 - shares, shares, 1
    evidence = mixing @ products[:, 3]
    covariance = np.linalg.inv(mixing @ products @ mixing.swapaxes(1, 2) + np.diag([0, _RANDOMS_SPREAD**-2]))
    solutions = np.einsum("sij,sj->si", covariance, evidence)
    costs = ((shares - _USUAL_MULTIPLE) / _MULTIPLE_SPREAD) ** 2 - (evidence * solutions).sum(axis=1)
    chances = np.exp((costs.min() - costs) / 2)
    chances /= chances.sum()
    scale, randoms_error = (chances @ solutions).tolist()
    spread = math.sqrt(chances @ (covariance[:, 0, 0] + (solutions[:, 0] - scale) ** 2))
    return float(chances @ shares), scale, randoms_error, spread


def _middles_mm(geometry: SinogramGeometry) -> Values:
    scanner = geometry.scanner
    return (geometry.ring_sums - (scanner.n_rings - 1)) * scanner.ring_pitch_mm / 2
