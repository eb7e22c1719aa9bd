"""Comparing the patient's edges in the sinogram with those of the attenuation map.

Lines that graze the skin are hardly attenuated, so the edges are sharp, and a wrong map does not move them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from sparsepet_clinical.tomography.conventions import Sinogram
from sparsepet_clinical.tomography.corrections.coarse import CoarseScan

# An edge is where the trues rise through these shares of their median in the body.
_RAMP = (0.15, 0.45)
_MAX_NOISE = 0.07
_SIGMAS = (0, 0.8, 0.5)
_OVERHANG_PERCENTILE = 85


@dataclass(frozen=True)
class Edges:
    """Of the emission's convex outline in each slice and view, against the map's."""

    shift_mm: tuple[float, float]
    """(x, y): the move of the map that makes the two agree best."""
    overhang_mm: float
    """The emission reaches further than this past the map at 15 % of the edges."""
    gap_mm: float
    """It falls short of the map by more than this at half of them."""


def compare_edges(scan: CoarseScan, trues: Sinogram, model: Sinogram, efficiency: Sinogram) -> Edges | None:
    """`model` is the counts from the map's body if it were evenly active. None where the counts are too few to tell."""
    geometry = scan.geometry
    rings = np.arange(geometry.scanner.n_rings)
    by_slice = (1 - np.abs(geometry.ring_sums / 2 - rings[:, None])).clip(min=0)
    for slabs in (by_slice, np.ones((1, geometry.n_planes))):
        counts, found, expected, lines = (
            gaussian_filter(np.tensordot(slabs, each, 1), _SIGMAS, mode="nearest")
            for each in (scan.prompts, trues, model, efficiency)
        )
        per_line = np.divide(1, lines, out=np.zeros_like(lines), where=lines > 0.1 * lines.mean((1, 2), keepdims=True))
        found, expected = found * per_line, expected * per_line
        noise = np.sqrt(counts / (4 * np.pi * _SIGMAS[1] * _SIGMAS[2])) * per_line
        inside = expected > expected.max() / 2
        beyond_mm, n_filled = [], 0
        for slab in np.flatnonzero(inside.any(axis=2).mean(axis=1) > 0.5):
            n_filled += 1
            level, expected_level = (np.median(each[slab][inside[slab]]) for each in (found, expected))
            if level * _MAX_NOISE > np.median(noise[slab][~inside[slab]] if not inside[slab].all() else np.inf):
                beyond_mm.append(_beyond(found[slab] / level, expected[slab] / expected_level) * geometry.bin_mm)
        if beyond_mm and 2 * len(beyond_mm) >= n_filled:
            angles = (
                np.radians(geometry.scanner.view_offset_deg) + np.arange(geometry.n_views) * np.pi / geometry.n_views
            )
            overhang_mm, median_mm = np.percentile(beyond_mm, [_OVERHANG_PERCENTILE, 50]).tolist()
            return Edges(_shift(np.array(beyond_mm), angles), overhang_mm, -median_mm)
    return None


def _beyond(found: NDArray[np.float64], expected: NDArray[np.float64]) -> NDArray[np.float64]:
    """(side, view): how many bins further out the found edge is, on the side of the high bins and then the low."""

    def hull(profiles: NDArray[np.float64]) -> NDArray[np.float64]:
        """The share of each bin that lies before the last edge."""
        ramp = np.interp(profiles, _RAMP, (0, 1))
        return np.maximum.accumulate(ramp[:, ::-1], axis=1)

    return np.array([(hull(found[:, ::step]) - hull(expected[:, ::step])).sum(axis=1) for step in (1, -1)])


def _shift(beyond_mm: NDArray[np.float64], angles: NDArray[np.float64]) -> tuple[float, float]:
    """A fit of least absolute differences, which one arm or a cushion does not pull far."""
    offsets = ((beyond_mm[:, 0] - beyond_mm[:, 1]) / 2).ravel()
    directions = np.tile(np.stack([np.cos(angles), np.sin(angles)], axis=1), (len(beyond_mm), 1))
    weights = np.ones(len(offsets))
    for _ in range(10):
        shift = np.linalg.lstsq(directions * weights[:, None], offsets * weights)[0]
        weights = np.maximum(np.abs(offsets - directions @ shift), 2) ** -0.5
    return float(shift[0]), float(shift[1])
