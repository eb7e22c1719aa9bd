"""Ordinary-Poisson ordered-subset expectation maximisation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical.tomography.filters import gaussian_blur
from sparsepet_clinical.tomography.gradients import needs_gradient
from sparsepet_clinical.tomography.projector import Projector
from sparsepet_clinical.tomography.threads import bands, parallel_map

# Relative to the starting value. A voxel at exactly zero could never recover, and denormal numbers are slow.
_FLOOR = 1e-9


@dataclass
class Fork:
    """Where two reconstructions part, whose data differ only in the last `n_last` subsets that OSEM takes up.

    The first leaves in `image` what it had before it saw those subsets, and the second goes on from there.
    """

    n_subsets: int
    n_last: int
    image: Tensor | None = None

    @property
    def last_subsets(self) -> list[int]:
        return _subset_order(self.n_subsets)[-self.n_last :]


def subset_sensitivities(
    projector: Projector, factors: NDArray[np.float32] | Tensor, psf_mm: float = 0.0
) -> list[Tensor]:
    """The back projection of each subset's factors."""
    weights, n_subsets = _term("factors", factors, projector), projector.n_subsets
    return [
        gaussian_blur(projector.back(weights[:, k::n_subsets], k), projector.grid, psf_mm, self_adjoint=True)
        for k in range(n_subsets)
    ]


def osem(
    projector: Projector,
    prompts: NDArray[np.float32] | Tensor,
    factors: NDArray[np.float32] | Tensor,
    additive: NDArray[np.float32] | Tensor | None = None,
    *,
    iterations: int,
    psf_mm: float = 0.0,
    filter_mm: float = 0.0,
    sensitivities: list[Tensor] | None = None,
    steady: Tensor | None = None,
    fork: Fork | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Tensor:
    """The (z, y, x) image under which `prompts` has the mean `factors * (projection + additive)`.

    Bins whose factor is zero are left out, and voxels that no measured line crosses are zero. `psf_mm` is the
    FWHM of the resolution model and `filter_mm` that of the final filter. Reconstructions that share their
    factors and resolution model may share their `sensitivities`. The mean of the last iteration's updates is added
    to `steady`: unlike the result, it does not lean on the noise of the last few subsets. It has no gradient.
    """
    grid, n_subsets, device = projector.grid, projector.n_subsets, projector.device
    counts, weights = _term("prompts", prompts, projector), _term("factors", factors, projector)
    background = None if additive is None else _term("additive", additive, projector)

    def blur(image: Tensor) -> Tensor:
        return gaussian_blur(image, grid, psf_mm, self_adjoint=True)

    sensitivities = sensitivities or subset_sensitivities(projector, weights, psf_mm)
    counts, n_counts = _modelled_counts(counts, weights)
    row_bands = bands(grid.matrix, 8, device)
    image = torch.zeros_like(sensitivities[0])
    parallel_map(lambda rows: [image[:, rows].add_(each[:, rows]) for each in sensitivities], row_bands, device)
    level = (n_counts / image.mul_(_field_of_view(projector)).sum()).nan_to_num(posinf=0)
    floor = image.sign_().mul_(level) * _FLOOR

    def ratio(views: slice, mean: Tensor, piece: tuple[slice, ...]) -> Tensor:
        # The factors cancel between the ratio and its back projection.
        if background is not None:
            mean += background[:, views][piece]
        return torch.div(counts[:, views][piece], mean, out=mean).nan_to_num_(0, 0, 0)

    def update(numerator: Tensor, sensitivity: Tensor, rows: slice) -> None:
        # Where this subset sees nothing, 0 / 0 becomes 1 and the voxel keeps its value.
        gain = numerator[:, rows].div_(sensitivity[:, rows]).nan_to_num_(1, 1, 1)
        image[:, rows].mul_(gain).clamp_(min=floor[:, rows])

    def accumulate(pair: tuple[Tensor, Tensor]) -> None:
        pair[0].add_(pair[1], alpha=1 / n_subsets)

    order, n_done = _subset_order(n_subsets) * iterations, 0
    if fork is not None and fork.image is not None:
        image.copy_(fork.image)
        n_done = n_subsets - fork.n_last
    for done, k in enumerate(order[n_done:], start=n_done + 1):
        numerator = blur(projector.round_trip(blur(image), k, partial(ratio, slice(k, None, n_subsets))))
        parallel_map(partial(update, numerator, sensitivities[k]), row_bands, device)
        if steady is not None and done > len(order) - n_subsets:
            parallel_map(accumulate, [(steady[:, rows], image[:, rows]) for rows in row_bands], device)
        if fork is not None and done == n_subsets - fork.n_last:
            fork.image = image.clone()
        progress(done, len(order))
    return gaussian_blur(image, grid, filter_mm).contiguous()


def _term(name: str, values: NDArray[np.float32] | Tensor, projector: Projector) -> Tensor:
    term = torch.as_tensor(values, dtype=torch.float32, device=projector.device)
    if needs_gradient(term):
        raise ValueError(f"osem has no gradient. Detach {name}, or iterate with the projector's forward and back.")
    return term.detach()


def _modelled_counts(counts: Tensor, weights: Tensor) -> tuple[Tensor, float]:
    """The counts without any in bins whose factor is zero, and their sum."""

    def totals(planes: slice) -> tuple[float, float]:
        stray = 0 if weights[planes].amin() > 0 else weights[planes].sign().sub_(1).mul_(counts[planes]).sum()
        return float(counts[planes].sum()), -float(stray)

    n_all, n_stray = np.sum(parallel_map(totals, bands(len(counts), 4, counts.device), counts.device), axis=0)
    return (weights.sign().mul_(counts) if n_stray else counts), float(n_all - n_stray)


def _field_of_view(projector: Projector) -> Tensor:
    """(y, x): the pixels that every view covers."""
    _, y, x = projector.grid.axes_mm
    return torch.from_numpy(np.hypot(y[:, None], x) <= projector.geometry.field_radius_mm).to(projector.device)


def _subset_order(n_subsets: int) -> list[int]:
    """Golden-ratio order, in which each subset is far in angle from the last few."""
    return np.argsort(np.argsort(np.arange(n_subsets) * (np.sqrt(5) - 1) / 2 % 1)).tolist()
