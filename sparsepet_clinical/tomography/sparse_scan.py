"""A scan and its layout, resolved into what was measured and what a full ring would add."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_cdt
from scipy.special import xlogy

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.crystal_pairs import mean_pair_product
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.layout import Layout

Sinogram = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class SparseScan:
    """The prompts' mean is `weights * (projection + additive)`, and `weights` is zero where `fraction` is."""

    geometry: SinogramGeometry
    prompts: Sinogram
    weights: Sinogram
    additive: Sinogram | None
    fraction: Sinogram
    full_ring_factors: Sinogram | None
    """None where the scan's factors say nothing of the missing lines."""

    def full_ring_terms(self) -> tuple[Sinogram, Sinogram | None]:
        """The factors and additive term of the full ring, filled in from nearby lines where the scan lacks them."""
        factors, additive = self.full_ring_factors, self.additive
        if factors is None:
            per_pair = self.geometry.pairs_per_plane[:, None, None]
            factors = np.divide(self.weights, self.fraction, out=np.zeros_like(self.weights), where=self.fraction > 0)
            factors /= per_pair
            self._fill_missing(factors)
            factors *= per_pair * _real_lines(self.geometry)
        if additive is not None and not _sum_where_zero(additive, self.fraction):
            additive = additive.copy()
            self._fill_missing(additive)
        return factors, additive

    def _fill_missing(self, sinogram: Sinogram) -> None:
        """Give each missing line the mean of the nearest measured ones that cross the scanner at the same depth."""
        pairs = self.geometry.ring_pairs
        depths = np.empty(self.geometry.n_planes, int)
        depths[pairs.plane] = pairs.first + pairs.second
        sums, numbers = np.zeros((2, depths.max() + 1, *sinogram.shape[1:]), np.float32)
        for depth, values, weights in zip(depths, sinogram, self.weights, strict=True):
            sums[depth] += values * (weights > 0)
            numbers[depth] += weights > 0
        nearest = tuple(distance_transform_cdt(numbers == 0, return_distances=False, return_indices=True))
        means = sums[nearest] / numbers[nearest]
        for depth, values, fraction in zip(depths, sinogram, self.fraction, strict=True):
            values[...] = np.where(fraction > 0, values, means[depth])


def resolve_scan(scan: Acquisition, layout: Layout) -> SparseScan:
    """Refuse counts that contradict `layout`, and work out each bin's weight."""
    geometry, is_full = scan.geometry, layout.present.all()
    fraction = np.broadcast_to(np.float32(1), geometry.shape) if is_full else layout.measured_fraction(geometry)
    if scan.crystal_counts is not None:
        n_stray = scan.crystal_counts[~layout.present].sum()
    else:
        n_stray = 0 if is_full else _sum_where_zero(scan.prompts, fraction)
    if n_stray:
        raise InputError(
            f"{n_stray:,.0f} counts lie on crystals that the layout {layout.name} says are absent. "
            "Check the layout and its colour, or leave it on auto."
        )

    factors, additive = scan.factors, scan.additive
    if factors is None:
        factors, additive = _uniform_terms(scan, fraction)
    weights = factors if is_full else factors * fraction
    if is_full or _sum_where_zero(factors, fraction):
        return SparseScan(geometry, scan.prompts, weights, additive, fraction, factors)
    # Factors that are zero on missing lines should hold a partly measured bin's fraction too, but may have been
    # multiplied by a mask of 0 and 1.
    weights = _likelier(scan, factors, weights)
    return SparseScan(geometry, scan.prompts, weights, additive, fraction, None)


def _uniform_terms(scan: Acquisition, fraction: Sinogram) -> tuple[Sinogram, Sinogram | None]:
    """Terms for a scan without factors. A scanner sums a plane's ring pairs, while STIR's projector averages them."""
    lines = _real_lines(scan.geometry)
    if scan.prompts.sum(axis=0)[lines == 0].any():
        lines = np.ones_like(lines)
    factors = np.broadcast_to(lines, fraction.shape).copy()
    per_pair = scan.geometry.pairs_per_plane[:, None, None]
    averaged = factors * fraction
    if _likelier(scan, averaged * per_pair, averaged) is averaged:
        return factors, scan.additive
    factors *= per_pair
    return factors, None if scan.additive is None else scan.additive / per_pair


def _real_lines(geometry: SinogramGeometry) -> Sinogram:
    """(view, bin): the share of a bin's lines that end on no virtual crystal."""
    return mean_pair_product(geometry, geometry.scanner.real_crystals, n_planes=1)[0]


def _sum_where_zero(values: Sinogram, fraction: Sinogram) -> float:
    return sum(float((plane * (share == 0)).sum()) for plane, share in zip(values, fraction, strict=True))


def _likelier(scan: Acquisition, usual: Sinogram, other: Sinogram) -> Sinogram:
    """The weights that better explain how neighbouring bins of the central segment share their counts."""
    geometry = scan.geometry
    planes = geometry.segment_planes[int(np.argmin([segment.nearest for segment in geometry.segments]))]
    sample = (planes, slice(0, 24))
    counts = scan.prompts[sample].astype(float)

    def log_likelihood(weights: Sinogram) -> float:
        total = 0.0
        for steps in ((1, 0, 0), (1, 0, 1), (0, 1, 0), (0, 0, 1)):
            here = tuple(slice(0, n - step) for n, step in zip(counts.shape, steps, strict=True))
            there = tuple(slice(step, None) for step in steps)
            both = (weights[here] > 0) & (weights[there] > 0)
            share = weights[here][both] / (weights[here][both].astype(float) + weights[there][both])
            total += np.sum(xlogy(counts[here][both], share) + xlogy(counts[there][both], 1 - share))
        return total

    # The margin keeps the usual reading when the counts cannot tell the two apart.
    margin = 10 * counts.sum() / max(np.count_nonzero(counts), 1)
    return other if log_likelihood(other[sample]) > log_likelihood(usual[sample]) + margin else usual
