"""Training examples: arrays whose channels are a network's inputs, then its base, its target and a weight."""

import numpy as np
import torch
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_sinogram.cases import Case
from sparsepet_sinogram.features import Features, guide_features, plane_features, tissue_level
from sparsepet_sinogram.restore import Guide, Network, project_guide

_PLANES_PER_SCAN = 48
_MARGIN_VOXELS = 4
_LESION_EMPHASIS = 0.5
_LESION_SURROUND_MM = 20.0


def poisson_deviance(base: Tensor, log_correction: Tensor | float, target: Tensor) -> Tensor:
    """The negative Poisson log-likelihood of `target` under the mean base * exp(log_correction), less its least."""
    log_correction = torch.as_tensor(log_correction)
    ratio = target / base.clamp(min=torch.finfo().tiny)
    return base * log_correction.exp() - target * (log_correction + 1) + torch.xlogy(target, ratio)


def _stacked(features: Features, target: Tensor, weight: Tensor) -> Tensor:
    """Each scan is weighted so that its loss starts at 1, whatever its counts."""
    weight = weight * (features.base > 0)
    weight = weight / (weight * poisson_deviance(features.base, 0.0, target * weight.sign())).mean()
    return torch.cat([features.inputs, torch.stack([features.base, target * weight.sign(), weight], dim=1)], dim=1)


def guide_example(case: Case, guide: Guide) -> Tensor:
    """(1, channel, z, y, x), cropped to the body.

    The best guess at a faint spot lies between it and the background, so an even loss dims lesions. Their voxels
    therefore weigh more, and the more so the smaller they are.
    """
    grid, target = guide.projector.grid, case.activity
    features = guide_features(guide.image, guide.steady, guide.sensitivity, grid)
    smooth = api.gaussian_blur(target, grid, 15)
    body = smooth > 0.15 * tissue_level(smooth)
    rows, columns = (
        slice(max(int(found.min()) - _MARGIN_VOXELS, 0), int(found.max()) + _MARGIN_VOXELS)
        for found in (body.any(dim=others).nonzero() for others in ((0, 2), (0, 1)))
    )
    cropped = Features(features.inputs[..., rows, columns], features.base[..., rows, columns])
    smallness = case.lesions / (api.gaussian_blur(case.lesions, grid, _LESION_SURROUND_MM) + 0.02)
    weight = guide.sensitivity**0.25 * guide.image.sign() * (1 + _LESION_EMPHASIS * smallness)
    return _stacked(cropped, target[None, :, rows, columns], weight[None, :, rows, columns])


def sinogram_example(case: Case, guide: Guide, guide_network: Network, rng: np.random.Generator) -> Tensor:
    """(plane, channel, view, bin), for a sample of the planes that lack lines."""
    scan, device = case.scan, guide.projector.device
    factors, additive = scan.full_ring_terms()
    projection = project_guide(guide, guide_network, None if additive is None else torch.as_tensor(additive).to(device))
    planes = rng.permutation(np.flatnonzero(scan.fraction.min(axis=(1, 2)) < 1))[:_PLANES_PER_SCAN]
    prompts, fraction, weights, target = (
        torch.from_numpy(values[planes]).to(device) for values in (scan.prompts, scan.fraction, factors, case.full_ring)
    )
    return _stacked(plane_features(prompts, fraction, weights, projection[planes]), target, 1 - fraction)
