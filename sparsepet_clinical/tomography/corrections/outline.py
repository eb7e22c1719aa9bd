"""Comparing where a coarse image has activity with where the attenuation map has a body."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sparsepet_clinical.imaging.volume import WATER_PER_MM
from sparsepet_clinical.tomography.corrections.maps import Image, PlacedMaps

Mask = NDArray[np.bool_]

FAINT = 1 / 8
"""The least density, over water's, that counts as the patient. Lung does."""
LEAST_TRUNCATED = 0.008
# Activity counts from a share of the body's mean, and its lack from a share of the median.
_WARM, _COLD, _FOCAL, _EVEN = 0.12, 0.05, 0.05, 0.3
# An arm counts from a share of what the map has left of it, since organs may be a hundred times as active.
_WARM_ARM = 0.25
# An MR scanner's field fails from about here, whatever the size of its matrix.
_MR_FIELD_MM, _ARM_MM = 215.0, 56.0
_IN_SLICE = np.array([np.zeros((3, 3)), ndimage.generate_binary_structure(2, 1), np.zeros((3, 3))], bool)


@dataclass(frozen=True, eq=False)
class Outline:
    """Shares are of the whole image's activity, unless they say otherwise."""

    occupied: Mask
    """The map's body and all activity outside it."""
    no_tails: Mask
    """That with a margin, which is wider around cut-off arms, since their skin may not show."""
    stray: float
    """Outside the map's body, though well inside its field of view."""
    truncated: float
    """The active part outside the map's body, at the edge of its field of view, as a share of the patient's volume."""
    unmapped_mm: float
    """The length of the slices whose activity lies mostly outside the map's body."""
    cold: float | None
    """The share of the map's tissue that lies outside the emission's outline. None for a few sources in cold matter."""
    even: bool
    """Whether most of the body is active enough for its skin to show beside its hottest organs."""
    solid: Image
    """The share of each voxel that is the patient: without thin things such as a couch, with arms that are cut off."""


def _body(density: Image) -> tuple[Mask, Mask]:
    """All that may be the patient, with lungs and partly filled voxels; and the surely solid. Neither has a couch."""
    thick = widened(ndimage.binary_opening(density > 0.5, _IN_SLICE))
    near = ndimage.binary_dilation(ndimage.binary_fill_holes(widened(thick), _IN_SLICE), np.ones((3, 1, 1), bool))
    return near & ndimage.binary_fill_holes(density > FAINT, _IN_SLICE), thick


def widened(mask: Mask, n_pixels: int = 1) -> Mask:
    return np.asarray(ndimage.binary_dilation(mask, _IN_SLICE, n_pixels))


def compare_outlines(image: Image, maps: PlacedMaps) -> Outline:
    density = np.minimum(maps.patient / np.float32(WATER_PER_MM), 1)
    grid, (body, thick), total = maps.grid, _body(density), image.sum()
    smooth = ndimage.gaussian_filter(image, (0.5, 0.8, 0.8), mode="nearest")
    seen = image > 0
    level = image[body & seen].mean() if (body & seen).any() else 0
    outside = (smooth > _WARM * level) & ~widened(body)

    _, y, x = grid.axes_mm
    # The field reaches at least as far as the map's own body does on either side, so a moved map cuts off no arm.
    dense = (density > 0.5) & thick
    field_mm = np.maximum((dense * np.abs(x)).max(axis=(1, 2), keepdims=True), _MR_FIELD_MM)
    edge = widened(~maps.in_view, 2) | (np.hypot(y[:, None], x) > field_mm)
    n_arm, stumps = round(_ARM_MM / grid.pixel_mm), dense & widened(edge, 2) & seen
    if stumps.any():
        outside |= widened(stumps, n_arm) & (smooth > _WARM_ARM * np.median(smooth[stumps])) & ~widened(body)
    parts, _ = ndimage.label(outside, _IN_SLICE)
    cut_off = np.isin(parts, parts[outside & edge]) & widened(edge, n_arm)

    by_slice = image.sum(axis=(1, 2))
    unmapped = ((image * outside).sum(axis=(1, 2)) > by_slice / 2) & (by_slice > 0.05 * by_slice.mean())

    tissue, cold = (maps.patient > 0.7 * WATER_PER_MM) & seen, None
    median = np.median(smooth[tissue]) if tissue.any() else 0
    if median > _FOCAL * level:
        warm = ndimage.binary_fill_holes(smooth > _COLD * median, _IN_SLICE)
        cold = float((tissue & ~warm).sum() / tissue.sum())
    truncated = float((cut_off & edge).sum() / max((body | cut_off).sum(), 1))
    are_cut = truncated > LEAST_TRUNCATED
    arms = ndimage.binary_closing(cut_off | body, _IN_SLICE, 2) & widened(cut_off, 2) & are_cut
    return Outline(
        body | outside,
        widened(body | outside) | (widened(cut_off & edge, 3) & are_cut),
        float(image[outside & ~cut_off].sum() / total),
        truncated,
        float(unmapped.sum() * grid.slice_mm),
        cold,
        bool(tissue.any() and np.percentile(smooth[tissue], 25) > _EVEN * level),
        np.where(arms, np.float32(1), density * thick),
    )
