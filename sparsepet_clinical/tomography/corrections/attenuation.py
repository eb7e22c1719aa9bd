"""Putting attenuation and scatter into a scan's own sinograms, a few views at a time."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.tomography.conventions import Sinogram
from sparsepet_clinical.tomography.corrections.maps import PlacedMaps, place
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.grid import image_grid
from sparsepet_clinical.tomography.projector import Projector
from sparsepet_clinical.tomography.sparse_scan import SparseScan
from sparsepet_clinical.tomography.threads import bands, parallel_map

_VIEWS_AT_A_TIME, _PLANES_AT_A_TIME = 8, 32
# No photon is seen behind this many mean free paths, and float32 must still hold the inverse.
_MAX_DEPTH = 30.0


def bed_maps(maps: tuple[Volume, ...], geometry: SinogramGeometry) -> PlacedMaps:
    """On the usual voxels, widened to the bore, since hardware lies outside the image."""
    grid = image_grid(geometry)
    margin = math.ceil(geometry.scanner.inner_radius_mm / grid.pixel_mm - grid.matrix / 2)
    return place(maps, replace(grid, matrix=grid.matrix + 2 * margin), must_cover=True)


def apply_in_place(
    scan: SparseScan,
    maps: PlacedMaps,
    scatter: Callable[[slice], Sinogram] | None,
    randoms_scale: float,
    attenuated: bool,
    device: torch.device | str,
    progress: Callable[[int, int], None],
) -> None:
    """Add the scatter of each set of views, and attenuate the terms unless they are `attenuated` already."""
    n_subsets = max(scan.geometry.n_views // _VIEWS_AT_A_TIME, 1)
    # The projector's work goes with the width of its grid, most of which is air.
    filled = np.flatnonzero(maps.total.any(axis=(0, 1)) | maps.total.any(axis=(0, 2)))
    margin = max(min(int(filled[0]), maps.grid.matrix - 1 - int(filled[-1])) - 2, 0)
    kept = slice(margin, maps.grid.matrix - margin)
    projector = Projector(scan.geometry, replace(maps.grid, matrix=kept.stop - kept.start), n_subsets, device)
    mu = torch.from_numpy(maps.total[:, kept, kept].transpose(1, 2, 0).copy()).to(device).permute(2, 0, 1)
    factors = {id(each): each for each in (scan.weights, scan.full_ring_factors) if each is not None}

    def apply(views: slice, depths: Sinogram, scattered: Sinogram | None, planes: slice) -> None:
        survival = np.exp(-np.minimum(depths[planes], _MAX_DEPTH))
        if not attenuated:
            for each in factors.values():
                each[planes, views] *= survival
        if scan.additive is not None:
            additive = scan.additive[planes, views]
            additive *= randoms_scale if attenuated else randoms_scale / survival
            if scattered is not None:
                additive += np.divide(scattered[planes], survival, out=survival)

    for subset in range(n_subsets):
        views = slice(subset, None, n_subsets)
        depths, scattered = projector.forward(mu, subset).cpu().numpy(), None if scatter is None else scatter(views)
        parallel_map(partial(apply, views, depths, scattered), bands(len(depths), _PLANES_AT_A_TIME))
        progress(subset + 1, n_subsets)
