"""Ordinary-Poisson ordered-subset expectation maximisation."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical.tomography.gaussian import gaussian_blur
from sparsepet_clinical.tomography.projector import Projector

# Relative to the starting value. A voxel at exactly zero could never recover, and denormal numbers are slow.
_FLOOR = 1e-9


def subset_sensitivities(
    projector: Projector, factors: NDArray[np.float32] | Tensor, psf_mm: float = 0.0
) -> list[Tensor]:
    """The back projection of each subset's factors."""
    weights, n_subsets = torch.as_tensor(factors, device=projector.device), projector.n_subsets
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
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Tensor:
    """The (z, y, x) image under which `prompts` has the mean `factors * (projection + additive)`.

    Bins whose factor is zero are left out, and voxels that no measured line crosses are zero. `psf_mm` is the
    FWHM of the resolution model and `filter_mm` that of the final filter. Reconstructions that share their
    factors and resolution model may share their `sensitivities`.
    """
    grid, n_subsets, device = projector.grid, projector.n_subsets, projector.device
    counts, weights = torch.as_tensor(prompts, device=device), torch.as_tensor(factors, device=device)
    background = None if additive is None else torch.as_tensor(additive, device=device)

    def blur(image: Tensor) -> Tensor:
        return gaussian_blur(image, grid, psf_mm, self_adjoint=True)

    sensitivities = sensitivities or subset_sensitivities(projector, weights, psf_mm)
    overall = torch.zeros_like(sensitivities[0])
    for sensitivity in sensitivities:
        overall += sensitivity
    support = overall.mul_(_field_of_view(projector)).sign()
    image = support * (counts.sum() / overall.sum()).nan_to_num(posinf=0)
    floor = image * _FLOOR

    scratch = torch.empty(projector.subset_shape(0), device=device)
    order = _subset_order(n_subsets) * iterations
    for done, k in enumerate(order, start=1):
        views = slice(k, None, n_subsets)
        mean = projector.forward(blur(image), k, out=scratch[:, : projector.subset_shape(k)[1]])
        if background is not None:
            mean += background[:, views]
        # The factors cancel between the ratio and its back projection, except that they switch bins off.
        ratio = (
            torch.div(counts[:, views], mean, out=mean).div_(weights[:, views].sign()).nan_to_num_(0, 0, 0)
        )
        # Where this subset sees nothing, 0 / 0 becomes 1 and the voxel keeps its value.
        image *= blur(projector.back(ratio, k)).div_(sensitivities[k]).nan_to_num_(1, 1, 1)
        image.clamp_(min=floor)
        progress(done, len(order))
    return gaussian_blur(image, grid, filter_mm).contiguous()


def _field_of_view(projector: Projector) -> Tensor:
    """(y, x): the pixels that every view covers."""
    _, y, x = projector.grid.axes_mm
    return torch.from_numpy(np.hypot(y[:, None], x) <= projector.geometry.field_radius_mm).to(
        projector.device
    )


def _subset_order(n_subsets: int) -> list[int]:
    """Golden-ratio order, in which each subset is far in angle from the last few."""
    return np.argsort(np.argsort(np.arange(n_subsets) * (np.sqrt(5) - 1) / 2 % 1)).tolist()
