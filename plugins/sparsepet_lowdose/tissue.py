"""MR as the PET would see it: intensities freed of scale and shading, then turned into likely uptake.

Uptake is not linear in any MR signal. On T1, grey matter lies between fluid and white matter, and is hotter than
both. So each channel is split into ramps of intensity before it is blurred to the PET's resolution, and the
weights of the ramps are fitted to the patient's own low-dose image, which is noisy but has the right mean.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, pairwise

import numpy as np

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.filters import Image, Mask, blur
from sparsepet_lowdose.mapping import fit_mapping

# Each channel is divided by this percentile of the brain's interior, and its ramps run between these knots.
_LEVEL = {"t1": 80, "fa": 90, "md": 40}
_KNOTS = {"t1": (0.1, 0.3, 0.45, 0.6, 0.72, 0.84, 0.96, 1.1), "fa": (0, 0.3, 0.6, 1.2), "md": (0, 0.85, 1.2, 2, 3.5)}
BLUR_MM = 5.5
_ROUGH_UPTAKE = {
    "t1": ((0.25, 0.55, 0.75, 0.95, 1.2, 1.5), (0, 1, 1, 0.4, 0.4, 0)),
    "fa": ((0.05, 0.2, 0.4, 0.8), (0, 1, 0.8, 0.35)),
    "md": ((0.3, 0.9, 1.1, 1.4, 2.6), (0, 0.6, 1, 1, 0)),
}


def rough_uptake(channel: str, image: Volume, brain: Brain) -> Volume:
    """An image like FDG PET on the MR's own grid, from a fixed curve. It needs the two only to overlap."""
    inside = api.resample(image, brain.pet).values[brain.interior]
    level = np.percentile(inside[inside > 0], _LEVEL[channel]) if inside.max() > 0 else 1
    return api.smoothed(
        replace(image, values=np.interp(image.values / level, *_ROUGH_UPTAKE[channel]).astype(np.float32)), 8
    )


def normalised(channel: str, image: Volume, brain: Brain) -> tuple[Image, list[Image]]:
    """An MR image that is in register with the PET, on the brain's grid, and its blurred ramps."""
    n_parts = 2 if channel == "t1" else 1
    fine = api.resample(image, api.subdivided(brain.pet, n_parts)).values
    coarse = api.block_means(fine, n_parts)
    seen = brain.interior & (coarse > 0)
    if seen.sum() < 1000:
        return np.zeros_like(coarse), []
    level = _shading(coarse, seen) if channel == "t1" else np.ones_like(coarse)
    level *= np.percentile((coarse / level)[seen], _LEVEL[channel])
    coarse = coarse / level
    blocks = fine.reshape([count for size in coarse.shape for count in (size, n_parts)]).transpose(1, 3, 5, 0, 2, 4)
    parts = np.ascontiguousarray(blocks[..., brain.mask].reshape(n_parts**3, -1)) / level[brain.mask]
    ramps, ramp = [], np.zeros_like(coarse)
    for low, high in pairwise(_KNOTS[channel]):
        ramp[brain.mask] = np.clip(parts, low, high).mean(axis=0) - np.float32(low)
        ramps.append(blur(ramp, BLUR_MM))
    return coarse, ramps


def likely_uptake(ramps: Sequence[Image], brain: Brain) -> Image:
    """The mix of `ramps` that is most like the PET: quick, and good enough to register by."""
    where = brain.support
    source = np.stack([feature[where] for feature in (*ramps, blur(brain.mask, BLUR_MM), where)], axis=1).astype(float)
    guide, gain = np.zeros_like(brain.capped), np.ones_like(brain.capped)
    for _ in range(2):
        guide[where] = source @ fit_mapping([(source, (brain.capped / gain)[where][:, None].astype(float))])[0]
        gain = regional_gain(brain.capped, guide, where, 24)
    return guide * gain


def regional_gain(pet: Image, guide: Image, weights: Image | Mask, fwhm_mm: float) -> Image:
    """The slow changes of uptake that MR does not know of."""
    return (np.maximum(blur(pet * weights, fwhm_mm), 0) + 0.01) / (np.maximum(blur(guide * weights, fwhm_mm), 0) + 0.01)


def _shading(t1: Image, interior: Mask) -> Image:
    """The coil's smooth shading: a cubic, fitted to the logarithm of the voxels that look like white matter."""
    axes = [np.ones(1, np.float32), *np.ix_(*(np.linspace(-1, 1 - 2 / n, n, dtype=np.float32) for n in t1.shape))]
    terms = [a * b * c for a, b, c in combinations_with_replacement(axes, 3)]
    sample = interior & (np.indices(t1.shape).sum(axis=0) % 4 == 0)
    design = np.stack([np.broadcast_to(term, t1.shape)[sample] for term in terms], axis=1).astype(float)
    logarithm, weights = np.log(t1[sample]), np.zeros(len(terms))
    for _ in range(8):
        flat = logarithm - design @ weights
        low, high = np.percentile(flat, [62, 99])
        white = (flat >= low) & (flat <= high)
        # The ridge keeps the cubic tame near the surface, where there is little white matter to hold it.
        ridge = 2e-4 * white.sum() * np.diag(np.arange(len(terms)) > 0)
        weights = np.linalg.solve(design[white].T @ design[white] + ridge, design[white].T @ logarithm[white])
    return np.exp(
        sum(np.float32(weight) * term for weight, term in zip(weights, terms, strict=True)) + np.zeros_like(t1)
    )
