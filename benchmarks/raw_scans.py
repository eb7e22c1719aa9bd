"""Simulated scans as a scanner gives them: counts, randoms and a map, with no corrections made."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d

from sparsepet_clinical import api
from sparsepet_clinical.tomography.corrections.single_scatter import ScatterModel


def map_of(phantom: api.Phantom) -> api.Volume:
    """Its attenuation, with an affine in the scanner's axes."""
    return phantom.grid.volume(phantom.mu_per_mm, api.Units.PER_MM)


def coarsened(phantom: api.Phantom, voxel_mm: float) -> api.Phantom:
    """The means in cubes of about that size."""
    grid = phantom.grid
    width_mm, length_mm = grid.matrix * grid.pixel_mm, grid.n_slices * grid.slice_mm
    matrix, n_slices = round(width_mm / voxel_mm), round(length_mm / voxel_mm)
    coarse = api.ImageGrid(matrix, width_mm / matrix, n_slices, length_mm / n_slices)
    images = torch.from_numpy(np.stack([phantom.activity, phantom.mu_per_mm]))
    return api.Phantom(coarse, *torch.nn.functional.adaptive_avg_pool3d(images, coarse.shape).numpy())


def mean_scan(
    geometry: api.SinogramGeometry,
    phantom: api.Phantom,
    n_prompts: float,
    randoms_fraction: float = 0.3,
    multiple: tuple[float, float] = (0.25, 40.0),
) -> tuple[api.Acquisition, float]:
    """The noise-free scan, and the factor by which its image exceeds the phantom.

    Single scatter is our own. `multiple` is how much more is added, and the sigma in mm of its blur along the bins.
    """
    scanner = geometry.scanner
    assert scanner.energy_window_kev is not None
    assert scanner.energy_resolution is not None
    projector = api.Projector(geometry, phantom.grid, max(geometry.n_views // 8, 1))
    counts = projector.project(api.gaussian_blur(torch.from_numpy(phantom.activity), phantom.grid, 4)).numpy()
    counts *= projector.project(torch.from_numpy(phantom.mu_per_mm)).neg_().exp_().numpy()

    coarse = coarsened(phantom, 7)
    model = ScatterModel(scanner, coarse.mu_per_mm, coarse.grid, scanner.energy_window_kev, scanner.energy_resolution)
    unit = np.eye(geometry.n_bins, dtype=np.float32)
    spread = unit + multiple[0] * gaussian_filter1d(unit, multiple[1] / geometry.bin_mm, mode="constant")
    counts += model.scatter(coarse.activity).sinogram(geometry) @ spread

    n_lines = geometry.pairs_per_plane[:, None, None] * geometry.mashing
    scale = n_prompts * (1 - randoms_fraction) / float((counts.sum(axis=(1, 2), keepdims=True) * n_lines).sum())
    randoms = n_prompts * randoms_fraction / (float(n_lines.sum()) * counts[0].size)
    counts *= scale
    counts += randoms
    counts *= n_lines
    scan = api.Acquisition(
        geometry=geometry,
        prompts=counts,
        crystal_randoms=np.full((scanner.n_rings, scanner.n_crystals), randoms**0.5),
        mu_maps=(map_of(phantom),),
        info=api.ScanInfo(simulated=True, energy_window_kev=scanner.energy_window_kev),
    )
    return scan, scale
