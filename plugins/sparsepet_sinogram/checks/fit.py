"""How an image fits the measured counts, whatever made it."""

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
_SAMPLED_SHARE = 0.25
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class Sample:
    """A quarter of the views, out of step with any regular layout. The sinograms are (plane, those views, bin)."""

    views: list[int]
    prompts: NDArray[np.float32]
    predicted: NDArray[np.float32]
    """The mean prompts, were the image true."""
    dispersion: float
    """The counts' variance over their mean: 1 for Poisson counts, and the scale of rescaled ones."""
    information: Tensor
    """(z, y, x): the back projection of each bin's Fisher information, scaled to all views."""


class Fit:
    """`image` is unfiltered, and blurred by the resolution model if it was made with one."""

    def __init__(self, scan: api.SparseScan, projector: api.Projector, image: Tensor, progress: Progress) -> None:
        device = projector.device
        if projector.n_subsets == 1:
            projector = api.Projector(scan.geometry, projector.grid, 2, device)
        self._scan, self._projector, self._progress = scan, projector, progress
        self._image = image.permute(1, 2, 0).contiguous().permute(2, 0, 1)
        self._floor = _FLOOR_MM * float(tissue_level(image.clamp(min=torch.finfo().tiny)))
        self._prompts, self._weights = (torch.as_tensor(each, device=device) for each in (scan.prompts, scan.weights))
        self._additive = None if scan.additive is None else torch.as_tensor(scan.additive, device=device)

    def _predict(self, subset: int, lines: Tensor, piece: tuple[slice, ...]) -> tuple[Tensor, Tensor]:
        """For a piece of a subset's projection: the mean counts, and the weight of a count in the score."""
        views = slice(subset, None, self._projector.n_subsets)
        if self._additive is not None:
            lines += self._additive[:, views][piece]
        weights = self._weights[:, views][piece]
        return lines * weights, weights.sign().div_(lines.abs_().add_(self._floor))

    def sample(self) -> Sample:
        projector, n_subsets = self._projector, self._projector.n_subsets
        subsets = sorted({int(k * _GOLDEN % 1 * n_subsets) for k in range(math.ceil(_SAMPLED_SHARE * n_subsets))})
        by_subset = [range(k, projector.geometry.n_views, n_subsets) for k in subsets]
        views = [view for each in by_subset for view in each]
        predicted, information = torch.empty_like(self._prompts[:, : len(views)]), torch.zeros_like(self._image)

        def variance(subset: int, out: Tensor, lines: Tensor, piece: tuple[slice, ...]) -> Tensor:
            mean, weight = self._predict(subset, lines, piece)
            out[piece] = mean
            return weight.square_().mul_(mean)

        for done, (k, out) in enumerate(zip(subsets, predicted.split(list(map(len, by_subset)), 1), strict=True)):
            self._progress(_STAGE, done, len(subsets))
            information += projector.round_trip(self._image, k, partial(variance, k, out))
        information.mul_(projector.geometry.n_views / len(views)).clamp_(min=0)
        prompts = self._prompts[:, views].mul_(predicted > 0)
        dispersion = (prompts - predicted).square_().sum() / predicted.sum().clamp(min=torch.finfo().tiny)
        return Sample(views, prompts.cpu().numpy(), predicted.cpu().numpy(), float(dispersion), information)

    def score(self) -> tuple[Tensor, Tensor]:
        """(z, y, x): the slope of the Poisson log-likelihood, positive where the counts ask for more uptake.

        Then the same of every other view less that of the rest, in which the signal cancels and the noise does not.
        """
        n_subsets = self._projector.n_subsets

        def residual(subset: int, lines: Tensor, piece: tuple[slice, ...]) -> Tensor:
            mean, weight = self._predict(subset, lines, piece)
            return torch.sub(self._prompts[:, subset::n_subsets][piece], mean, out=mean).mul_(weight)

        score, noise = torch.zeros_like(self._image), torch.zeros_like(self._image)
        n_paired = n_subsets - n_subsets % 2
        for k in range(n_subsets):
            self._progress(_STAGE, k, n_subsets)
            part = self._projector.round_trip(self._image, k, partial(residual, k))
            score += part
            if k < n_paired:
                noise.add_(part, alpha=(-1) ** k * math.sqrt(n_subsets / n_paired))
        return score, noise
