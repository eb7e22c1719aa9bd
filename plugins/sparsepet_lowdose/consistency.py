"""Data consistency: where the measurement differs from the prediction by more than noise, it stands."""

import numpy as np
from scipy import ndimage, stats

from sparsepet_lowdose.filters import VOXEL_MM, Image, Mask, blur
from sparsepet_lowdose.noise import Noise

SCALES_MM = (5.0, 9.0, 15.0)
_FAMILY_ERROR = 0.05
_STRIKING = 1.6
_SKIRT = 2.5
"""A finding extends as far as its score stays above this."""


def relative_variance(expected: Image) -> Image:
    """The noise's variance grows with the uptake, and is 1.2 where that is typical."""
    return np.maximum(blur(expected, 6), 0) + 0.2


def score(residual: Image, expected: Image, where: Mask, noise: Noise, scale_mm: float) -> Image:
    """The smoothed residual in standard deviations.

    The deviation is measured on the smoothed image itself, which allows for noise that is correlated. It is
    never taken as less than the scan's own noise, since a residual may have had that filtered out of it.
    """
    even = residual * where / np.sqrt(relative_variance(expected))
    smooth = blur(even, scale_mm) / np.sqrt(np.maximum(blur(where, scale_mm), 0.1))
    least = noise.deviation(scale_mm) / np.sqrt(1.2)
    return smooth * where / np.float32(max(stats.median_abs_deviation(smooth[where], scale="normal"), least))


def suspicion(scored: Image) -> Image:
    """A weight that rises from 0 to 1 around whatever scores 2 to 4, and so may be real though not significant."""
    return np.minimum(1.6 * blur(np.clip(np.abs(scored) / 2 - 1, 0, 1), 8), 1)


def _threshold(where: Mask, scale_mm: float) -> float:
    """Two-sided and family-wise over voxels and scales, from the Euler characteristic of a Gaussian field."""
    n_resels = where.sum() * VOXEL_MM**3 / np.hypot(scale_mm, 5) ** 3
    heights = np.arange(2, 7, 0.01)
    n_peaks = n_resels * (4 * np.log(2)) ** 1.5 / (2 * np.pi) ** 2 * (heights**2 - 1) * np.exp(-(heights**2) / 2)
    return float(heights[np.argmax(2 * len(SCALES_MM) * n_peaks < _FAMILY_ERROR)])


def unexplained(residual: Image, expected: Image, where: Mask, noise: Noise, *, striking: bool = False) -> Mask:
    """The significant peaks and troughs of `residual`, each with its skirt.

    A guide from MR has broad errors of its own, which often reach significance. `striking` findings stand well
    above it at the finest scale, where a filter would harm them.
    """
    found, times = np.zeros_like(where), _STRIKING if striking else 1
    for scale_mm in SCALES_MM[:1] if striking else SCALES_MM:
        scored, threshold = score(residual, expected, where, noise, scale_mm), _threshold(where, scale_mm)
        for signed in (scored, -scored):
            parts, _ = ndimage.label(signed > _SKIRT)
            peaks = np.zeros(parts.max() + 1, np.float32)
            np.maximum.at(peaks, parts[parts > 0], signed[parts > 0])
            # The skirt of a very hot lesion is mostly the filter's own blur.
            found |= (peaks[parts] > times * threshold) & (signed > 0.2 * peaks[parts])
    return found


def feathered(found: Mask) -> Image:
    """A weight that is 1 on the findings and falls to 0 within about 5 mm."""
    return np.maximum(np.clip(2 * blur(found, 5), 0, 1), found)
