"""A full-ring scan of a phantom: detector blur, attenuation, efficiencies, scatter, randoms and noise."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sparsepet_clinical.simulate.phantom import Phantom
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.crystal_pairs import mean_pair_product
from sparsepet_clinical.tomography.filters import gaussian_blur
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.projector import Projector
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo
from sparsepet_clinical.tomography.threads import parallel_map

_SCATTER_SIGMA_MM = 80.0
_EFFICIENCY_SPREAD = 0.06


def expected_scan(
    geometry: SinogramGeometry,
    phantom: Phantom,
    n_prompts: float,
    rng: np.random.Generator,
    *,
    blur_mm: float = 4.0,
    scatter_fraction: float = 0.3,
    randoms_fraction: float = 0.25,
    device: torch.device | str = "cpu",
) -> Acquisition:
    """The noise-free scan, with exact corrections that reconstruct it in the phantom's units.

    `scatter_fraction` is of trues plus scatter, and `randoms_fraction` of the prompts. `rng` draws the crystals'
    efficiencies. Scatter is the attenuated trues, blurred along the bins.
    """
    projector = Projector(geometry, phantom.grid, max(geometry.n_views // 8, 1), device)
    activity = gaussian_blur(torch.from_numpy(phantom.activity).to(device), phantom.grid, blur_mm)
    survival = projector.project(torch.from_numpy(phantom.mu_per_mm).to(device)).neg_().exp_()
    trues = projector.project(activity).mul_(survival)
    del projector

    real = geometry.scanner.real_crystals
    crystals = real * rng.lognormal(0, _EFFICIENCY_SPREAD, real.shape)
    efficiency = torch.from_numpy(mean_pair_product(geometry, crystals)).to(device)
    efficiency *= torch.from_numpy(geometry.pairs_per_plane).to(device)[:, None, None]

    def detected(sinogram: Tensor) -> float:
        return float((efficiency.flatten(0, 1)[:, None] @ sinogram.flatten(0, 1)[..., None]).sum())

    background = _scatter_shape(geometry, trues)
    n_trues = detected(trues)
    n_total = n_trues / (1 - scatter_fraction) / (1 - randoms_fraction)
    background *= n_trues * scatter_fraction / (1 - scatter_fraction) / detected(background)
    background += n_total * randoms_fraction / float(efficiency.sum())
    efficiency *= n_prompts / n_total
    prompts = trues.add_(background).mul_(efficiency)
    return Acquisition(
        geometry=geometry,
        prompts=prompts.cpu().numpy(),
        factors=efficiency.mul_(survival).cpu().numpy(),
        additive=background.div_(survival).cpu().numpy(),
        corrections=("NORM", "ATTN", "SCAT", "RAN"),
        info=ScanInfo(position=PatientPosition.HFS, simulated=True),
    )


def _scatter_shape(geometry: SinogramGeometry, trues: Tensor) -> Tensor:
    """A wide Gaussian blur along the bins, as two narrower ones through a coarse grid."""
    bins_mm = geometry.scanner.radius_mm * np.sin(geometry.half_angles)
    knots_mm = np.arange(bins_mm[0] - _SCATTER_SIGMA_MM, bins_mm[-1] + _SCATTER_SIGMA_MM, _SCATTER_SIGMA_MM / 2)
    kernel = torch.from_numpy(np.exp(-(((bins_mm[:, None] - knots_mm) / _SCATTER_SIGMA_MM) ** 2))).to(trues)
    return trues @ kernel @ kernel.T


def draw_counts(scan: Acquisition, rng: np.random.Generator, layout: Layout | None = None) -> Acquisition:
    """The scan with Poisson counts drawn from its prompts, on the crystals of `layout` alone if one is given."""
    counts = np.ones_like(scan.prompts) if layout is None else layout.measured_fraction(scan.geometry)

    streams = rng.spawn(len(counts))

    def draw(plane: int) -> None:
        counts[plane] = streams[plane].poisson(counts[plane] * scan.prompts[plane])

    parallel_map(draw, range(len(counts)))
    return replace(scan, prompts=counts, layout=layout or scan.layout)
