"""A value for each crystal, whose products are the randoms that best explain the delayed events.

A crystal's fan holds hundreds of times the counts of a bin, so the fit has little of the delayeds' noise.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.crystal_pairs import mean_pair_product, ring_window
from sparsepet_clinical.tomography.dead_crystals import find_layout
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.layout import Layout

Values = NDArray[np.float64]

_N_ITERATIONS = 30


def fit_crystal_randoms(geometry: SinogramGeometry, fan_sums: NDArray[np.generic]) -> Values:
    """(ring, crystal), from each crystal's delayeds. Only pairs in `geometry` count, and each for both crystals."""
    rings = (geometry.plane_of_rings >= 0).astype(float)
    lines = _line_counts(geometry, *geometry.crystal_pairs())
    fans = fan_sums.astype(float)

    def excess(values: Values) -> Values:
        return _ratio(fans, values * (rings @ values @ lines.T + rings.T @ values @ lines))

    return _fit(np.sqrt(fans), excess)


def randoms_from_sinogram(
    geometry: SinogramGeometry, delayeds: NDArray[np.generic], layout: Layout | None = None
) -> Values:
    """(ring, crystal), from (plane, view, bin) delayeds. Where bins sum several pairs, a sparse layout must be given.

    Each plane's fans are shared among its crystal pairs as the fit so far expects, which is an EM step.
    """
    n_crystals, pairs = geometry.scanner.n_crystals, geometry.ring_pairs
    ends = [crystals[:: geometry.mashing] for crystals in geometry.crystal_pairs()]
    lines = _line_counts(geometry, *ends)
    fans = [np.array([np.bincount(end.ravel(), plane.ravel(), n_crystals) for plane in delayeds]) for end in ends]
    planes = geometry.plane_of_rings
    sides = (
        (pairs.first, pairs.second, planes, lines.T, fans[0]),
        (pairs.second, pairs.first, planes.T, lines, fans[1]),
    )
    in_plane = csr_array((np.ones(len(pairs.plane), np.float32), (pairs.plane, np.arange(len(pairs.plane)))))

    def excess(values: Values) -> Values:
        found, expected = np.zeros_like(values), np.zeros_like(values)
        # The views that were mashed into one differ by a turn of one crystal.
        turned = [np.roll(values, -turn, axis=1).astype(np.float32) for turn in range(geometry.mashing)]
        for near, far, plane_of, facing, fan in sides:
            partners = [(each @ facing).astype(np.float32) for each in turned]
            model = sum(in_plane @ (each[near] * seen[far]) for each, seen in zip(turned, partners, strict=True))
            # Ring pairs that are in no plane have the index -1, and so take this last row of zeros.
            ratio = np.pad(_ratio(fan.astype(float), np.asarray(model, float)), ((0, 1), (0, 0)))
            for turn, seen in enumerate(partners):
                found += np.roll([np.einsum("rc,rc->c", ratio[row], seen) for row in plane_of], turn, axis=1)
                expected += np.roll((plane_of >= 0) @ seen, turn, axis=1)
        return _ratio(found, expected)

    present = geometry.scanner.real_crystals & (True if layout is None else layout.present)
    values = _fit(present.astype(float), excess)
    return values * np.sqrt(fans[0].sum() / _total(geometry, values)) if values.any() else values


def _total(geometry: SinogramGeometry, values: Values) -> float:
    """The sum of the randoms, which the fit misses by a little where counts are few or bins lie between crystals."""
    if geometry.arc_corrected:
        per_plane = mean_pair_product(geometry, values).sum(axis=(1, 2), dtype=float)
        return float(geometry.mashing * per_plane @ geometry.pairs_per_plane)
    return float((values.T @ (geometry.plane_of_rings >= 0) @ values)[geometry.crystal_pairs()].sum())


def with_delayeds(scan: Acquisition, delayeds: NDArray[np.generic]) -> Acquisition:
    """`scan` with the randoms of its sinogram of delayeds. Where its layout matters, it is found if not recorded."""
    geometry, layout = scan.geometry, scan.layout
    if layout is None and (ring_window(geometry) > 1 or geometry.mashing > 1):
        with suppress(InputError):
            layout = find_layout(scan)
    return replace(scan, crystal_randoms=randoms_from_sinogram(geometry, delayeds, layout))


def _fit(values: Values, excess: Callable[[Values], Values]) -> Values:
    """`excess` gives each crystal's counts over those expected. Both ends of a pair move, so each goes half way."""
    for _ in range(_N_ITERATIONS):
        values = values * np.sqrt(excess(values))
    return values


def _line_counts(geometry: SinogramGeometry, first: NDArray[np.intp], second: NDArray[np.intp]) -> Values:
    """(first crystal, second crystal): how many lines of a plane join them."""
    counts = np.zeros((geometry.scanner.n_crystals,) * 2)
    np.add.at(counts, (first, second), 1)
    return counts


def _ratio(found: Values, expected: Values) -> Values:
    return np.divide(found, expected, out=np.zeros_like(expected), where=expected > 0)
