"""How an image fits the measured counts, whatever made it: one projection forward and back."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Progress
from sparsepet_sinogram.features import tissue_level

_STAGE = "Checking the image against the counts"
# Any weighting of the bins gives a valid test. This one keeps a stray count in empty air from dominating it.
_FLOOR_MM = 10.0
# The information is smooth, so a third of the views give it.
_INFORMATION_STRIDE = 3
_SAMPLE_BINS = 2_000_000


@dataclass(frozen=True, eq=False)
class Fit:
    """The images are (z, y, x) on the projector's grid."""

    predicted: NDArray[np.float32]
    """(plane, view, bin): the mean prompts, were the image true."""
    dispersion: float
    """The counts' variance over their mean: 1 for Poisson counts, and the scale of rescaled ones."""
    score: Tensor
    """The slope of the Poisson log-likelihood: positive where the counts ask for more uptake."""
    information: Tensor
    """The back projection of each bin's Fisher information, to which the score's variance is proportional."""
    noise: Tensor
    """The score of every other view less that of the rest, in which its signal cancels and its noise does not."""


def sample_views(geometry: api.SinogramGeometry) -> NDArray[np.intp]:
    """A few views, spread so as to be out of step with any regular layout."""
    n_views = min(math.ceil(_SAMPLE_BINS / geometry.n_planes / geometry.n_bins), geometry.n_views // 4 + 1)
    return np.unique((np.arange(n_views) * (math.sqrt(5) - 1) / 2 % 1 * geometry.n_views).astype(np.intp))


def fit_image(scan: api.SparseScan, projector: api.Projector, image: Tensor, progress: Progress) -> Fit:
    """`image` is unfiltered, and blurred by the resolution model if it was made with one."""
    device = projector.device
    if projector.n_subsets == 1:
        projector = api.Projector(scan.geometry, projector.grid, 2, device)
    n_subsets = projector.n_subsets
    prompts, weights = (torch.as_tensor(values, device=device) for values in (scan.prompts, scan.weights))
    additive = None if scan.additive is None else torch.as_tensor(scan.additive, device=device)
    predicted = torch.empty_like(prompts)
    floor = _FLOOR_MM * float(tissue_level(image.clamp(min=torch.finfo().tiny)))

    def residual(views: slice, variances: Tensor | None, mean: Tensor, piece: tuple[slice, ...]) -> Tensor:
        if additive is not None:
            mean += additive[:, views][piece]
        weight = weights[:, views][piece]
        expected = mean * weight
        predicted[:, views][piece] = expected
        scale = torch.div(weight.sign(), mean.abs_().add_(floor), out=mean)
        if variances is not None:
            variances[piece] = scale.square().mul_(expected)
        return torch.sub(prompts[:, views][piece], expected, out=expected).mul_(scale)

    image = image.permute(1, 2, 0).contiguous().permute(2, 0, 1)
    score, information, noise = (torch.zeros_like(image) for _ in range(3))
    sampled, n_paired = range(0, n_subsets, _INFORMATION_STRIDE), n_subsets - n_subsets % 2
    for k in range(n_subsets):
        progress(_STAGE, k, n_subsets)
        variances = torch.empty(projector.subset_shape(k), device=device) if k in sampled else None
        part = projector.round_trip(image, k, partial(residual, slice(k, None, n_subsets), variances))
        score += part
        if k < n_paired:
            noise.add_(part, alpha=(-1) ** k * math.sqrt(n_subsets / n_paired))
        if variances is not None:
            information.add_(projector.back(variances, k), alpha=n_subsets / len(sampled))
    means = predicted.cpu().numpy()
    return Fit(means, _dispersion(scan, means), score, information.clamp_(min=0), noise)


def _dispersion(scan: api.SparseScan, predicted: NDArray[np.float32]) -> float:
    views = sample_views(scan.geometry)
    means = predicted[:, views]
    errors = (scan.prompts[:, views] - means)[means > 0]
    return float(np.square(errors).sum(dtype=float) / max(means.sum(dtype=float), np.finfo(float).tiny))
