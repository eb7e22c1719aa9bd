"""Scores of an image against the reconstruction of noise-free full-ring data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage, optimize
from torch import Tensor

from sparsepet_clinical import api

Measures = dict[str, list[float]]
"""A measure's values in one scan: one for each lesion, plane or slice, or else one in all."""
Image = NDArray[np.float32]

CONTRAST = "contrast kept"

_BODY_MU_PER_MM = 0.002
_SPOT_MM = 10.0
_SPOT_EXCESSES = (0.25, 0.5, 1.0)
_WIDEST_FILTER_MM = 50.0


@dataclass(frozen=True, eq=False)
class Truth:
    """`unfiltered` is the reference before the filter of `filter_mm`. Images are (z, y, x) on `grid`."""

    phantom: api.Phantom
    grid: api.ImageGrid
    unfiltered: Tensor
    filter_mm: float
    slices: slice
    """Those that measured lines cross. `process` delivers no others, so no others are scored."""

    def filtered(self, image: Tensor, filter_mm: float | None = None) -> Image:
        kept, result = image[self.slices], np.zeros(self.grid.shape, np.float32)
        grid, fwhm_mm = replace(self.grid, n_slices=len(kept)), self.filter_mm if filter_mm is None else filter_mm
        result[self.slices] = api.gaussian_blur(kept, grid, fwhm_mm).cpu().numpy()
        return result

    @cached_property
    def reference(self) -> Image:
        return self.filtered(self.unfiltered)

    @cached_property
    def body(self) -> NDArray[np.bool_]:
        mu_per_mm = api.regridded(torch.from_numpy(self.phantom.mu_per_mm), self.phantom.grid, self.grid)
        return self.filtered(mu_per_mm, 0) > _BODY_MU_PER_MM

    def scores(self, image: Image) -> Measures:
        found, reference = image[self.body], self.reference[self.body]
        spots = self._spot_excesses(image)
        return {
            "NRMSE": [api.nmse(image, self.reference, self.body) ** 0.5],
            "bias": [float(found.sum(dtype=float) / reference.sum(dtype=float) - 1)],
            **{f"false hot spots past {least:.0%}": [float((spots > least).sum())] for least in _SPOT_EXCESSES},
            **self._lesion_ratios("lesion", image, self.reference),
        }

    def contrast_kept(self, change: Image, true_change: Image) -> Measures:
        """What the lesions' counts change in an image, over what they change in the reference."""
        return self._lesion_ratios(CONTRAST, change, true_change)

    def matching_filter_mm(self, unfiltered: Tensor, other: Image) -> float:
        """The filter that leaves an unbiased image with as much noise as `other` has error.

        All of the other's error is taken for noise, so the filter is, if anything, too narrow.
        """
        noise, wanted = unfiltered - self.unfiltered, np.linalg.norm((other - self.reference)[self.body])

        def excess(filter_mm: float) -> float:
            return float(np.linalg.norm(self.filtered(noise, filter_mm)[self.body]) - wanted)

        if excess(0) <= 0:
            return 0.0
        if excess(_WIDEST_FILTER_MM) >= 0:
            return _WIDEST_FILTER_MM
        return optimize.brentq(excess, 0, _WIDEST_FILTER_MM, xtol=0.01)

    def _lesion_ratios(self, name: str, image: Image, reference: Image) -> Measures:
        measures: Measures = {}
        for lesion in sorted(self.phantom.lesions, key=lambda each: (-each.ratio, each.diameter_mm)):
            box, inside = self._sphere(lesion.centre_mm, lesion.diameter_mm)
            kind = "" if lesion.ratio == 4 else f"{lesion.ratio:g}:1 "
            ratio = (image[box] * inside).sum() / (reference[box] * inside).sum()
            measures.setdefault(f"{kind}{name} {lesion.diameter_mm:g} mm", []).append(float(ratio))
        return measures

    def _sphere(self, centre_mm: Sequence[float], diameter_mm: float) -> tuple[tuple[slice, ...], Image]:
        return api.ellipsoid(self.grid, centre_mm, [diameter_mm / 2] * 3)

    def _spot_means(self, image: Image) -> Image:
        width = 2 * int(_SPOT_MM / 2 / min(self.grid.spacing_mm)) + 3
        around = api.ImageGrid(width, self.grid.pixel_mm, width, self.grid.slice_mm)
        _, inside = api.ellipsoid(around, (0, 0, 0), [_SPOT_MM / 2] * 3)
        return ndimage.correlate(image, inside / inside.sum())

    @cached_property
    def _spot_scale(self) -> Image:
        return np.maximum(self._spot_means(self.reference), np.median(self.reference[self.body]))

    @cached_property
    def _healthy_body(self) -> NDArray[np.bool_]:
        healthy = self.body.copy()
        for lesion in self.phantom.lesions:
            box, inside = self._sphere(lesion.centre_mm, lesion.diameter_mm + 2 * _SPOT_MM)
            healthy[box] &= inside < 0.5
        return healthy

    def _spot_excesses(self, image: Image) -> Image:
        excess = self._spot_means(image - self.reference) / self._spot_scale
        return excess[(excess == ndimage.maximum_filter(excess, 3)) & self._healthy_body]
