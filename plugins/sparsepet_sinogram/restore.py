"""Filling in missing lines: a first OSEM is cleaned and projected as the guide, which the U-Net corrects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Progress
from sparsepet_sinogram.features import V1_GUIDE_CHANNELS, Features, guide_features, plane_features, relative_noise
from sparsepet_sinogram.network import SIZE_MULTIPLE
from sparsepet_sinogram.terms import Terms, full_ring_tensors


class Network(Protocol):
    @property
    def n_channels(self) -> int: ...

    def __call__(self, inputs: Tensor, /) -> Tensor: ...


MEASURED_STAGE = "Reconstructing the measured lines"

_REGION_FWHM_MM = 50.0
_DETAIL_FWHM_MM, _OSEM_FWHM_MM = 8.0, 2.5
_NETWORK_PRECISION = 0.017
_MAX_LOG_CORRECTION = 5.0
_PLANES_PER_REPORT = 64


@dataclass(frozen=True, eq=False)
class Guide:
    """The unfiltered image of the measured lines alone, by the scanner's usual protocol, with its sensitivity.

    `steady` is the mean of the last iteration's updates, which is less noisy.
    """

    projector: api.Projector
    image: Tensor
    sensitivity: Tensor
    steady: Tensor
    fork: api.Fork


def make_guide(
    scan: api.SparseScan,
    device: torch.device,
    progress: Progress,
    like: Guide | None = None,
    fork: api.Fork | None = None,
) -> Guide:
    """`like` is a guide of the same geometry, which lends its projector.

    `fork` is that of a guide whose scan differs only in the fork's last subsets, and spares the updates before them.
    """
    protocol = api.default_protocol(scan.geometry)
    grid = api.image_grid(scan.geometry)
    projector = like.projector if like else api.Projector(scan.geometry, grid, protocol.subsets, device)
    sensitivities = api.subset_sensitivities(projector, scan.weights)
    steady = torch.zeros_like(sensitivities[0])
    fork = fork or api.Fork(protocol.subsets, max(protocol.subsets // 6, 1))
    image = api.osem(
        projector,
        scan.prompts,
        scan.weights,
        scan.additive,
        iterations=protocol.iterations,
        sensitivities=sensitivities,
        steady=steady,
        fork=fork,
        progress=lambda done, total: progress(MEASURED_STAGE, done, total),
    )
    for each in sensitivities[1:]:
        sensitivities[0] += each
    return Guide(projector, image, sensitivities[0], steady.contiguous(), fork)


def _corrected(network: Network, features: Features) -> Tensor:
    sizes = features.base.shape[1:]
    padding = [amount for size in reversed(sizes) for amount in (0, -size % SIZE_MULTIPLE)]
    output = network(pad(features.inputs, padding))[:, 0][tuple(map(slice, features.base.shape))]
    return output.clamp(-_MAX_LOG_CORRECTION, _MAX_LOG_CORRECTION).exp_().mul_(features.base)


def project_guide(guide: Guide, network: Network, additive: Tensor | None) -> Tensor:
    """The cleaned guide's projection, plus the additive term."""
    grid = guide.projector.grid
    # Models of features version 1 take the first three inputs, made from the last update alone.
    start = guide.image if network.n_channels == V1_GUIDE_CHANNELS else guide.steady
    inputs, base = guide_features(guide.image, start, guide.sensitivity, grid)
    cleaned = _corrected(network, Features(inputs[:, : network.n_channels], base))[0] * guide.image.sign()
    # The network may move uptake between nearby voxels, but each region keeps what was measured in it.
    measured, kept = (api.gaussian_blur(image * guide.sensitivity, grid, _REGION_FWHM_MM) for image in (start, cleaned))
    cleaned *= (measured / kept).nan_to_num_(0, 0, 0)
    if start is guide.steady:
        _follow_precise_data(cleaned, guide, relative_noise(inputs[0]))
    projection = guide.projector.project(cleaned)
    return projection if additive is None else projection.add_(additive)


def _follow_precise_data(cleaned: Tensor, guide: Guide, noise: Tensor) -> None:
    """Where the counts are more precise than the network, as in a brain, they also settle the detail."""
    grid, trust = guide.projector.grid, 1 / (1 + (noise / _NETWORK_PRECISION) ** 4)
    measured = api.gaussian_blur(guide.image, grid, _DETAIL_FWHM_MM)
    for _ in range(2):
        kept = api.gaussian_blur(cleaned, grid, math.hypot(_DETAIL_FWHM_MM, _OSEM_FWHM_MM))
        cleaned *= 1 + trust * ((measured / kept).nan_to_num_(1, 1, 1) - 1)


def restore(
    scan: api.SparseScan,
    guide: Guide,
    guide_network: Network,
    sinogram_network: Network,
    progress: Progress,
    planes: Sequence[int] | None = None,
) -> Terms:
    """The restored prompts, `measured + (1 - fraction) * predicted mean`, with the full ring's factors and term."""
    device = guide.projector.device
    progress("Restoring", 0, 1)
    factors, additive = full_ring_tensors(scan, device)
    restored = project_guide(guide, guide_network, additive)

    def fill(planes: slice) -> None:
        prompts, fraction = (torch.as_tensor(values[planes], device=device) for values in (scan.prompts, scan.fraction))
        if fraction.amin() < 1:
            mean = _corrected(sinogram_network, plane_features(prompts, fraction, factors[planes], restored[planes]))
            prompts = prompts.addcmul(1 - fraction, mean)
        restored[planes] = prompts

    if planes is not None:
        api.parallel_map(fill, [slice(plane, plane + 1) for plane in planes], device)
        return restored, factors, additive
    for group in api.bands(len(restored), _PLANES_PER_REPORT):
        pieces = api.bands(group.stop - group.start, 1, device)
        api.parallel_map(fill, [slice(group.start + each.start, group.start + each.stop) for each in pieces], device)
        progress("Restoring", group.stop, len(restored))
    return restored, factors, additive
