"""A scan and its layout, resolved into what was measured and what a full ring would add."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_cdt

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.conventions import Sinogram, Terms, real_lines, sum_where_zero
from sparsepet_clinical.tomography.corrections.detector import has_own_terms, with_detector_terms
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.layout import Layout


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
    notes: tuple[str, ...] = ()
    """What was put right in the scan's terms."""

    def unused_prompts(self) -> float:
        """The counts on lines whose weight is zero."""
        return sum_where_zero(self.prompts, self.weights)

    def full_ring_terms(self) -> tuple[Sinogram, Sinogram | None]:
        """The factors and additive term of the full ring, filled in from nearby lines where the scan lacks them."""
        factors, additive = self.full_ring_factors, self.additive
        if factors is self.weights and self.fraction.min() == 1:
            return factors, additive
        if factors is None:
            per_pair = self.geometry.pairs_per_plane[:, None, None]
            factors = np.divide(self.weights, self.fraction, out=np.zeros_like(self.weights), where=self.fraction > 0)
            factors /= per_pair
            self._fill_missing(factors)
            factors *= per_pair * real_lines(self.geometry)
        if additive is not None and (self.full_ring_factors is None or not sum_where_zero(additive, self.fraction)):
            additive = additive.copy()
            self._fill_missing(additive)
        return factors, additive

    def _fill_missing(self, sinogram: Sinogram) -> None:
        """Give each missing line the mean of the nearest measured ones that cross the scanner at the same depth."""
        depths = self.geometry.ring_sums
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
        n_stray = 0 if is_full else sum_where_zero(scan.prompts, fraction)
    if n_stray:
        raise InputError(
            f"{n_stray:,.0f} counts lie on crystals that the layout {layout.name} says are absent. "
            "Check the layout and its colour, or leave it on auto."
        )

    if has_own_terms(scan):
        scan = with_detector_terms(scan, layout)
        assert scan.factors is not None
        weights = scan.factors if is_full else scan.factors * fraction
        return SparseScan(geometry, scan.prompts, weights, scan.additive, fraction, scan.factors)

    terms = Terms(scan, fraction)
    terms.close_gaps()
    describe_full_ring = is_full or sum_where_zero(terms.factors, fraction) > 0
    if not describe_full_ring:
        terms.settle_fraction_in_factors()
    terms.settle_ring_pairs(fraction if describe_full_ring else np.float32(1))
    if not is_full:
        terms.settle_fraction_in_additive()
    weights = terms.factors * fraction if describe_full_ring and not is_full else terms.factors
    full_ring_factors = terms.factors if describe_full_ring else None
    return SparseScan(geometry, scan.prompts, weights, terms.additive, fraction, full_ring_factors, tuple(terms.notes))
