"""Recognising the named layouts, from a crystal mask or from the bins that a sinogram leaves empty."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.layout import Layout, parse_layout
from sparsepet_clinical.tomography.scanner import Scanner

_MAX_SIZE = 12
_N_SAMPLES = 20_000
_N_FIRST_SAMPLES = 200
_MIN_MISSED_SAMPLES = 25
_MIN_MISSED_SHARE = 0.05


def _candidates(scanner: Scanner) -> Iterator[Layout]:
    yield parse_layout("full", scanner)
    for a, b in product(range(1, _MAX_SIZE + 1), repeat=2):
        names = [f"ring-gaps:{a}:{b}", f"block-gaps:{a}:{b}", f"chessboard:{a}x{b}"]
        if b < scanner.n_crystals:
            names.append(f"chessboard:{a}x{b}:odd")
        yield from (parse_layout(name, scanner) for name in names)


def name_of(present: NDArray[np.bool_], scanner: Scanner) -> str | None:
    """The name of the layout that has exactly these real crystals."""
    real = scanner.real_crystals
    return next((each.name for each in _candidates(scanner) if not ((each.present != present) & real).any()), None)


def enclosing_layout(present: NDArray[np.bool_], scanner: Scanner) -> Layout:
    """The named layout with the fewest crystals that has all of these."""
    needed = present & scanner.real_crystals
    enclosing = (each for each in _candidates(scanner) if each.present[needed].all())
    return min(enclosing, key=lambda each: np.count_nonzero(each.present & scanner.real_crystals))


def layout_from_empty_bins(geometry: SinogramGeometry, sinogram: NDArray[np.float32]) -> Layout:
    """The named layout that empties the most bins and none that has counts; the full ring if there is none.

    Where bins sum several crystal pairs no single crystal is seen to be silent, but a pattern still empties bins.
    """
    rng, n_lines = np.random.default_rng(0), geometry.n_views * geometry.n_bins
    per_plane = -(-_N_SAMPLES // geometry.n_planes)
    samples = []
    for plane, values in enumerate(sinogram):
        lines = np.flatnonzero(values > 0)
        samples.append(plane * n_lines + rng.choice(lines, min(per_plane, len(lines)), replace=False))
    bins = rng.permutation(np.concatenate(samples))
    # An empty bin is evidence only where counts were to be expected, which is near bins that have some.
    shifted = np.unravel_index(bins, geometry.shape) + rng.integers(-3, 4, (3, len(bins)))
    nearby_bins = np.ravel_multi_index(tuple(shifted), geometry.shape, mode="clip")
    counted, nearby = _crystals_of(geometry, bins), _crystals_of(geometry, nearby_bins)

    def fraction(layout: Layout, crystals: NDArray[np.intp]) -> NDArray[np.float64]:
        return layout.present.ravel().take(crystals).all(axis=0).mean(axis=0)

    def score(layout: Layout) -> float:
        if not (fraction(layout, counted[..., :_N_FIRST_SAMPLES]).all() and fraction(layout, counted).all()):
            return -np.inf
        n_missed = int(np.count_nonzero(fraction(layout, nearby) == 0))
        return n_missed if n_missed >= max(_MIN_MISSED_SAMPLES, _MIN_MISSED_SHARE * len(bins)) else 0

    return max(_candidates(geometry.scanner), key=score)


def _crystals_of(geometry: SinogramGeometry, bins: NDArray[np.intp]) -> NDArray[np.intp]:
    """(end, pair, bin): flat indices into (ring, crystal). A bin with few pairs repeats them."""
    planes, views, steps = np.unravel_index(bins, geometry.shape)
    pairs, n_pairs = geometry.ring_pairs, geometry.pairs_per_plane.astype(int)
    ring_pair = geometry.first_pairs[planes] + np.arange(n_pairs.max())[:, None, None] % n_pairs[planes]
    unmashed = views * geometry.mashing + np.arange(geometry.mashing)[:, None]
    ends = zip((pairs.first, pairs.second), geometry.crystal_pairs(), strict=True)
    flat = [rings[ring_pair] * geometry.scanner.n_crystals + crystals[unmashed, steps] for rings, crystals in ends]
    return np.reshape(flat, (2, n_pairs.max() * geometry.mashing, len(bins)))
