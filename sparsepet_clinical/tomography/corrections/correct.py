"""All the corrections of one bed position, from its detector terms to attenuation and scatter."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray

from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.detector import with_detector_terms
from sparsepet_clinical.tomography.corrections.maps import PlacedMaps, check_values, place
from sparsepet_clinical.tomography.grid import image_grid
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.projector import Projector
from sparsepet_clinical.tomography.sparse_scan import SparseScan, resolve_scan


@dataclass(frozen=True, eq=False)
class Profile:
    """Counts against the signed distance from the axis, summed over all planes of a few views."""

    position_mm: NDArray[np.float64]
    prompts: NDArray[np.float64]
    randoms: NDArray[np.float64]
    scatter: NDArray[np.float64]
    in_tails: NDArray[np.bool_]


@dataclass(frozen=True, eq=False, kw_only=True)
class Corrected:
    """A scan that is ready to reconstruct, and what was done to it."""

    scan: SparseScan
    acquisition: Acquisition
    """The same terms, as a full ring's."""
    corrections: tuple[str, ...]
    """DICOM's CorrectedImage terms for what is known to be applied."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    measures: dict[str, float] = field(default_factory=dict)
    profile: Profile | None = None


def correct(
    scan: Acquisition,
    layout: Layout,
    device: torch.device | str = "cpu",
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
    *,
    overwrite: bool = False,
) -> Corrected:
    """Add to the scan's terms whatever they lack and its norm, singles, randoms and maps can give."""
    given, scan = scan, with_detector_terms(scan, layout, overwrite=overwrite)
    sparse = resolve_scan(scan, layout)
    if (
        not scan.mu_maps
        or "ATTN" in scan.corrections
        or (scan.factors is given.factors is not None and not scan.corrections)
    ):
        return Corrected(scan=sparse, acquisition=scan, corrections=scan.corrections, notes=sparse.notes)
    warnings = check_values(scan.mu_maps)
    grid = image_grid(scan.geometry)
    grid = replace(grid, matrix=math.ceil(2 * scan.geometry.scanner.inner_radius_mm / grid.pixel_mm))
    maps = place(scan.mu_maps, grid, (grid.n_slices - 1) * grid.slice_mm)
    sparse = _attenuated(sparse, maps, device)
    corrections = (*scan.corrections, "ATTN")
    scan = replace(scan, factors=sparse.full_ring_factors, additive=sparse.additive, corrections=corrections)
    return Corrected(
        scan=sparse, acquisition=scan, corrections=corrections, notes=sparse.notes, warnings=tuple(warnings)
    )


def _attenuated(scan: SparseScan, maps: PlacedMaps, device: torch.device | str) -> SparseScan:
    projector = Projector(scan.geometry, maps.grid, max(scan.geometry.n_views // 8, 1), device)
    survival = projector.project(torch.from_numpy(maps.total).to(device)).neg_().exp_().cpu().numpy()
    factors, additive = scan.full_ring_terms()
    additive = None if additive is None else additive / survival
    return replace(scan, weights=scan.weights * survival, additive=additive, full_ring_factors=factors * survival)
