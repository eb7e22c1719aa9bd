"""Comparing where a coarse image has activity with where the attenuation map has a body."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.signal import fftconvolve

from sparsepet_clinical.tomography.corrections.maps import WATER_PER_MM, Image, PlacedMaps

Mask = NDArray[np.bool_]

# Lung counts as body. Activity counts from a share of the body's mean, and its lack from a share of the median.
_BODY_PER_MM = WATER_PER_MM / 8
_WARM, _COLD, _FOCAL = 0.12, 0.15, 0.1
# An MR scanner's field fails from about here, whatever the size of its matrix.
_MR_FIELD_MM = 215.0
_IN_SLICE = np.array([np.zeros((3, 3)), ndimage.generate_binary_structure(2, 1), np.zeros((3, 3))], bool)


@dataclass(frozen=True, eq=False)
class Outline:
    """Shares are of the whole image's activity, unless they say otherwise."""

    occupied: Mask
    """The map's body and all activity outside it."""
    stray: float
    """Outside the map's body, though well inside its field of view."""
    truncated: float
    """Outside the map's body, at the edge of its field of view."""
    unmapped_mm: float
    """The length of the slices whose activity lies mostly outside the map's body."""
    cold: float | None
    """The share of the map's tissue that lies outside the emission's outline. None for a few sources in cold matter."""
    shift_mm: NDArray[np.float64]
    """(z, y, x): the move of the map that puts most activity inside its body."""
    gain: float
    """How much more that is."""


def body_of(maps: PlacedMaps) -> Mask:
    return np.asarray(ndimage.binary_fill_holes(maps.patient > _BODY_PER_MM, _IN_SLICE))


def widened(mask: Mask, n_pixels: int = 1) -> Mask:
    return np.asarray(ndimage.binary_dilation(mask, _IN_SLICE, n_pixels))


def compare_outlines(image: Image, maps: PlacedMaps) -> Outline:
    grid, body, total = maps.grid, body_of(maps), image.sum()
    smooth = ndimage.gaussian_filter(image, (0.5, 0.8, 0.8), mode="nearest")
    seen = image > 0
    level = image[body & seen].mean() if (body & seen).any() else 0
    outside = (smooth > _WARM * level) & ~widened(body)

    _, y, x = grid.axes_mm
    edge = widened(~maps.in_view, 2) | (np.hypot(y[:, None], x) > _MR_FIELD_MM)
    parts, _ = ndimage.label(outside, _IN_SLICE)
    cut_off = np.isin(parts, parts[outside & edge])

    by_slice = image.sum(axis=(1, 2))
    unmapped = ((image * outside).sum(axis=(1, 2)) > by_slice / 2) & (by_slice > 0.05 * by_slice.mean())

    tissue, cold = (maps.patient > 0.7 * WATER_PER_MM) & seen, None
    if tissue.any() and (median := np.median(smooth[tissue])) > _FOCAL * level:
        warm = ndimage.binary_fill_holes(smooth > _COLD * median, _IN_SLICE)
        cold = float((tissue & ~warm).sum() / tissue.sum())
    shift_mm, gain = _best_shift(np.minimum(image, 2 * level or np.inf), maps, body)
    return Outline(
        body | outside,
        float(image[outside & ~cut_off].sum() / total),
        float(image[cut_off].sum() / total),
        float(unmapped.sum() * grid.slice_mm),
        cold,
        shift_mm,
        gain,
    )


def _best_shift(image: Image, maps: PlacedMaps, body: Mask) -> tuple[NDArray[np.float64], float]:
    inside = np.maximum(np.minimum(maps.patient / WATER_PER_MM, 1), ndimage.binary_erosion(body, _IN_SLICE))
    reach = np.array([min(2, len(image) // 2), image.shape[1] // 4, image.shape[2] // 4])
    padded = np.pad(
        np.pad(inside, [(reach[0],) * 2, (0, 0), (0, 0)], "edge"), [(0, 0), (reach[1],) * 2, (reach[2],) * 2]
    )
    shares = fftconvolve(padded, image[::-1, ::-1, ::-1], "valid") / image.sum()
    best = np.unravel_index(shares.argmax(), shares.shape)
    return (reach - best) * np.array(maps.grid.spacing_mm), float(shares[best] - shares[tuple(reach)])
