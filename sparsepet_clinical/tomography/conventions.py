"""Telling from the data what a scan's factors and additive term already hold. Sites prepare them in several ways."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.crystal_pairs import mean_pair_product
from sparsepet_clinical.tomography.geometry import SinogramGeometry

Sinogram = NDArray[np.float32]

_SAMPLE_VIEWS = 18


class Terms:
    """A scan's factors and additive term, as their conventions are settled one by one from the data."""

    def __init__(self, scan: Acquisition, fraction: Sinogram) -> None:
        self._scan, self._fraction = scan, fraction
        self.factors = np.ones_like(scan.prompts) if scan.factors is None else scan.factors
        self.additive = scan.additive
        self.notes: list[str] = []

    def _note(self, text: str) -> None:
        if self._scan.factors is not None:
            self.notes.append(text)

    def _counts_follow(self, scale: Sinogram, fraction: Sinogram | np.float32) -> bool:
        readings = [[self.factors, fraction], [self.factors, fraction, scale]]
        return _likeliest(self._scan.geometry, self._scan.prompts, readings) == 1

    def close_gaps(self) -> None:
        """Virtual crystals record nothing, except in a simulation that ignores them."""
        lines = real_lines(self._scan.geometry)
        if lines.min() == 1 or self._scan.prompts.sum(axis=0)[lines == 0].any():
            return
        open_gaps = self.factors.max(axis=0)[lines == 0].any()
        if open_gaps or self._counts_follow(lines, self._fraction):
            self.factors = self.factors * lines
            self._note("The factors ignore the gaps between blocks, so those were added to them.")

    def settle_fraction_in_factors(self) -> None:
        """Factors that are zero on missing lines should hold a partly measured bin's fraction too."""
        per_pair = self._scan.geometry.pairs_per_plane[:, None, None]
        readings = [[self.factors, *more] for more in ((), (self._fraction,), (per_pair,), (self._fraction, per_pair))]
        if _likeliest(self._scan.geometry, self._scan.prompts, readings) in (1, 3):
            self.factors = self.factors * self._fraction
            self._note("The factors were masked with 0 and 1, so each bin's measured fraction was applied to them.")

    def settle_ring_pairs(self, fraction: Sinogram | np.float32) -> None:
        """A scanner sums a plane's ring pairs, while STIR's projector averages them and leaves that to the factors."""
        per_pair = self._scan.geometry.pairs_per_plane[:, None, None]
        if per_pair.max() > 1 and self._counts_follow(per_pair, fraction):
            self.factors = self.factors * per_pair
            self.additive = None if self.additive is None else self.additive / per_pair
            self._note("The factors lack each plane's number of ring pairs, so it was applied to them.")

    def settle_fraction_in_additive(self) -> None:
        """A background that was measured on the sparse scanner already holds the measured fraction."""
        additive, fraction = self.additive, self._fraction
        if additive is None or sum_where_zero(additive, fraction):
            return
        if _likeliest(self._scan.geometry, additive, [[additive > 0], [additive > 0, fraction]]):
            self.additive = np.divide(additive, fraction, out=np.zeros_like(additive), where=fraction > 0)
            self.notes.append("The additive term held each bin's measured fraction, which was divided out.")


def real_lines(geometry: SinogramGeometry) -> Sinogram:
    """(view, bin): the share of a bin's lines that end on no virtual crystal."""
    return mean_pair_product(geometry, geometry.scanner.real_crystals, n_planes=1)[0]


def sum_where_zero(values: Sinogram, weights: Sinogram) -> float:
    return sum(float((plane * (share == 0)).sum()) for plane, share in zip(values, weights, strict=True))


def _likeliest(geometry: SinogramGeometry, values: Sinogram, readings: Sequence[Sequence[Any]]) -> int:
    """Which reading best explains how neighbouring bins of the central segment share their values.

    A reading is the arrays whose product weights each bin. The first wins unless another is clearly better.
    """
    planes = geometry.segment_planes[int(np.argmin([segment.nearest for segment in geometry.segments]))]
    sample = (planes, slice(_SAMPLE_VIEWS))
    counts = values[sample].astype(float)
    weights = np.ones((len(readings), *counts.shape))
    for product, reading in zip(weights, readings, strict=True):
        for array in reading:
            product *= np.broadcast_to(array, geometry.shape)[sample]
    usable = weights.min(axis=0) > 0

    log_likelihoods = np.zeros(len(readings))
    log_likelihoods[0] = 10 * counts.sum() / max(np.count_nonzero(counts), 1)
    for steps in ((1, 0, 0), (1, 0, 1), (0, 1, 0), (0, 0, 1)):
        here = tuple(slice(0, n - step) for n, step in zip(counts.shape, steps, strict=True))
        there = tuple(slice(step, None) for step in steps)
        both = usable[here] & usable[there] & (counts[here] + counts[there] > 0)
        for index, weight in enumerate(weights):
            share = weight[here][both] / (weight[here][both] + weight[there][both])
            log_likelihoods[index] += np.sum(xlogy(counts[here][both], share) + xlogy(counts[there][both], 1 - share))
    return int(log_likelihoods.argmax())
