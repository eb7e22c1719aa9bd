"""What the two networks see, for training and for use alike. Each corrects a `base` by the factor exp(output)."""

from typing import NamedTuple

import torch
from torch import Tensor

from sparsepet_clinical import api

FEATURES_VERSION = 2
"""Names the inputs that a model's networks were trained on."""
V1_GUIDE_CHANNELS = 3

_BASE_FWHM_MM = 6.0
_MIDDLE_FWHM_MM = 12.0
_SURROUND_FWHM_MM = 25.0
_AIR_SHARE = 0.01


class Features(NamedTuple):
    """`inputs` is (sample, channel, ...) and `base` is (sample, ...)."""

    inputs: Tensor
    base: Tensor


def tissue_level(image: Tensor) -> Tensor:
    """The harmonic-like mean of the voxels above the image's mean, which a hot organ barely moves."""
    return image[image >= image.mean()].rsqrt().mean().pow(-2)


def guide_features(image: Tensor, steady: Tensor, sensitivity: Tensor, grid: api.ImageGrid) -> Features:
    """For an unfiltered no-network image: fine and coarse contrast, counts, middle contrast, noise and significance.

    `steady` is the same image averaged over its last subsets, so the two differ by noise. None depends on their scale.
    """
    surround = api.gaussian_blur(steady, grid, _SURROUND_FWHM_MM)
    air = _AIR_SHARE * tissue_level(surround) + torch.finfo().tiny
    surround = surround + air
    base, middle = (api.gaussian_blur(steady, grid, fwhm_mm) + air for fwhm_mm in (_BASE_FWHM_MM, _MIDDLE_FWHM_MM))
    flicker = (api.gaussian_blur(image, grid, _BASE_FWHM_MM) + air - base).abs_()
    noise = api.gaussian_blur(flicker, grid, _SURROUND_FWHM_MM) + air / 10
    inputs = [
        (steady / surround).sqrt().clamp(max=6) - 1,
        (base / surround).log() * 2,
        (surround * sensitivity).clamp(0.01, 1000).log() / 3,
        (base / middle).log() * 4,
        (noise / surround).log() / 2 + 1,
        ((base + middle - 2 * surround) / (6 * noise)).asinh(),
    ]
    return Features(torch.stack(inputs)[None], base[None])


def relative_noise(inputs: Tensor) -> Tensor:
    """From one sample of `guide_features`: the typical noise over the surrounding uptake."""
    return ((inputs[4] - 1) * 2).exp()


def plane_features(prompts: Tensor, fraction: Tensor, factors: Tensor, projection: Tensor) -> Features:
    """For some planes: the mask, the residual against the guide, the guide's counts, and the guide's shape.

    `projection` is that of the cleaned guide, plus the additive term.
    """
    base = factors * projection
    residual = (prompts - fraction * base) * (base + 0.05).rsqrt()
    shape = projection / (projection.mean(dim=(1, 2), keepdim=True) + torch.finfo().tiny)
    inputs = [fraction * factors.sign(), residual.clamp_(-8, 8), (base + 0.01).log_() / 3, (shape + 0.05).log_()]
    return Features(torch.stack(inputs, dim=1), base)
