"""From a value for each crystal to a value for each bin, and back."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.geometry import SinogramGeometry


def mean_pair_product(
    geometry: SinogramGeometry, values: NDArray[np.generic], n_planes: int | None = None
) -> NDArray[np.float32]:
    """(plane, view, bin): the product of two crystals' `values`, averaged over the pairs that a bin sums.

    `n_planes` asks for the first few planes only.
    """
    of_plane = pair_product(geometry, values)
    means = np.empty((n_planes or geometry.n_planes, *geometry.shape[1:]), np.float32)
    for plane in range(len(means)):
        means[plane] = of_plane(plane)
    return means


def pair_product(geometry: SinogramGeometry, values: NDArray[np.generic]) -> Callable[[int], NDArray[np.float32]]:
    """`mean_pair_product` one plane at a time, as a function from a plane to a new (view, bin) array."""
    steps, resampling = _arc_resampling(geometry) if geometry.arc_corrected else (None, None)
    first, second = (values.astype(np.float32).take(crystals, axis=1) for crystals in geometry.crystal_pairs(steps))
    pairs = geometry.ring_pairs
    ends = np.searchsorted(pairs.plane, np.arange(geometry.n_planes + 1))

    def of_plane(plane: int) -> NDArray[np.float32]:
        start, stop = ends[plane : plane + 2]
        total: NDArray[np.float32] = first[pairs.first[start]] * second[pairs.second[start]]
        for pair in range(start + 1, stop):
            total += first[pairs.first[pair]] * second[pairs.second[pair]]
        if geometry.mashing > 1:
            total = total.reshape(geometry.n_views, geometry.mashing, -1).sum(axis=1)
        if (n_lines := (stop - start) * geometry.mashing) > 1:
            total /= np.float32(n_lines)
        # Rounding lets a bin whose crystals are all present come out as exactly 1.
        return total if resampling is None else np.round(total @ resampling, 6).astype(np.float32)

    return of_plane


def _arc_resampling(geometry: SinogramGeometry) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The uncorrected bins, and (uncorrected, corrected) the share of each corrected bin that they cover."""
    n = geometry.scanner.n_crystals
    steps = np.arange(1 - n // 2, n // 2)
    natural_mm = geometry.scanner.radius_mm * np.sin((np.arange(1 - n // 2, n // 2 + 1) - 0.5) * np.pi / n)
    even_mm = (np.arange(geometry.n_bins + 1) - geometry.n_bins // 2 - 0.5) * geometry.bin_mm
    overlap = np.minimum(natural_mm[1:, None], even_mm[1:]) - np.maximum(natural_mm[:-1, None], even_mm[:-1])
    overlap = overlap.clip(min=0)
    return steps, overlap / overlap.sum(axis=0)


def ring_window(geometry: SinogramGeometry) -> int:
    """The fewest neighbouring rings that the planes tell apart all along the scanner."""
    return max((max(high - low for low, high in geometry.segments) + 1) // 2, 1)


def fan_sums(
    geometry: SinogramGeometry, sinogram: NDArray[np.generic], views: list[int] | slice = slice(None)
) -> NDArray[np.float64]:
    """(ring, crystal): the sum of the bins that end in the smallest group of crystals that starts there.

    A group is `ring_window` rings by `mashing` crystals, so at span 1 without mashing it is one crystal.
    `sinogram` may hold only some `views`.
    """
    n_crystals, window, pairs = geometry.scanner.n_crystals, ring_window(geometry), geometry.ring_pairs
    n_groups = geometry.scanner.n_rings - window + 1
    starts = geometry.first_pairs
    sums = np.zeros((n_groups, n_crystals))
    for rings, crystals in zip((pairs.first, pairs.second), geometry.crystal_pairs(), strict=True):
        lowest = np.minimum.reduceat(rings, starts)
        by_ring = np.zeros((n_groups, *sinogram.shape[1:]), np.float32)
        for plane in np.flatnonzero(geometry.pairs_per_plane == window):
            by_ring[lowest[plane]] += sinogram[plane]
        ends = crystals[:: geometry.mashing][views].ravel()
        sums += [np.bincount(ends, lines.ravel(), n_crystals) for lines in by_ring]
    return sums
