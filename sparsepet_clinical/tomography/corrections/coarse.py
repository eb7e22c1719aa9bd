"""A scan summed into about a million bins, on which a reconstruction takes a fraction of a second."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparsepet_clinical.tomography.conventions import Sinogram
from sparsepet_clinical.tomography.geometry import SinogramGeometry, spanned_segments
from sparsepet_clinical.tomography.grid import ImageGrid
from sparsepet_clinical.tomography.sparse_scan import SparseScan
from sparsepet_clinical.tomography.threads import parallel_map

_RING_MM, _BIN_MM, _N_VIEWS = 15.0, 8.0, 56


@dataclass(frozen=True, eq=False)
class CoarseScan:
    """Sums over the measured lines, so that the prompts' mean is `weights * projection + background`."""

    geometry: SinogramGeometry
    prompts: Sinogram
    weights: Sinogram
    background: Sinogram

    @property
    def grid(self) -> ImageGrid:
        """A slice for each ring, as wide as the bore."""
        scanner, pixel_mm = self.geometry.scanner, self.geometry.bin_mm
        return ImageGrid(
            2 * math.ceil(scanner.inner_radius_mm / pixel_mm), pixel_mm, scanner.n_rings, scanner.ring_pitch_mm
        )


def coarse_scan(scan: SparseScan) -> CoarseScan:
    fine, scanner = scan.geometry, scan.geometry.scanner
    n_rings = math.ceil(scanner.n_rings / max(round(_RING_MM / scanner.ring_pitch_mm), 1))
    first, second = (
        ((np.add.reduceat(rings, fine.first_pairs) / fine.pairs_per_plane + 0.5) * n_rings // scanner.n_rings).astype(
            int
        )
        for rings in (fine.ring_pairs.first, fine.ring_pairs.second)
    )
    geometry = _coarse_geometry(fine, n_rings, int(np.abs(second - first).max()))
    plane_of = geometry.plane_of_rings[first, second]

    views = csr_array(_shares(np.linspace(0, 1, fine.n_views + 1), np.linspace(0, 1, geometry.n_views + 1)))
    centres_mm = scanner.radius_mm * np.sin(fine.half_angles)
    edges_mm = np.convolve(np.pad(centres_mm, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")
    bins = _shares(edges_mm, (np.arange(geometry.n_bins + 1) - geometry.n_bins / 2) * geometry.bin_mm).T
    sums = np.zeros((3, *geometry.shape), np.float32)

    def fill(coarse_plane: int) -> None:
        totals = np.zeros((3, *fine.shape[1:]), np.float32)
        prompts, weights, background = totals
        for plane in np.flatnonzero(plane_of == coarse_plane):
            prompts += scan.prompts[plane] * (scan.weights[plane] > 0)
            weights += scan.weights[plane]
            if scan.additive is not None:
                background += scan.weights[plane] * scan.additive[plane]
        sums[:, coarse_plane] = [views @ total @ bins for total in totals]

    parallel_map(fill, range(geometry.n_planes))
    return CoarseScan(geometry, *sums)


def _coarse_geometry(fine: SinogramGeometry, n_rings: int, steepest: int) -> SinogramGeometry:
    scanner, n_views, bin_mm = fine.scanner, min(_N_VIEWS, fine.n_views), max(_BIN_MM, fine.bin_mm)
    # A coarse view lies in the middle of those that it sums, whose odd bins are half a step behind.
    middle = (scanner.n_crystals / (2 * n_views) - 1) / 2 - (0 if fine.arc_corrected else 1 / 4)
    coarse = replace(
        scanner,
        n_rings=n_rings,
        ring_pitch_mm=scanner.ring_pitch_mm * scanner.n_rings / n_rings,
        n_crystals=2 * n_views,
        view_offset_deg=scanner.view_offset_deg + middle * 360 / scanner.n_crystals,
        arc_bin_mm=bin_mm,
    )
    n_bins = 2 * max(int(fine.field_radius_mm / bin_mm - 0.5), 1) + 1
    return SinogramGeometry(coarse, spanned_segments(1, steepest), n_views, n_bins, arc_corrected=True)


def _shares(old_edges: NDArray[np.float64], new_edges: NDArray[np.float64]) -> NDArray[np.float32]:
    """(new, old): how much of each old interval lies in each new one."""
    overlap = np.minimum(new_edges[1:, None], old_edges[1:]) - np.maximum(new_edges[:-1, None], old_edges[:-1])
    return np.asarray(overlap.clip(min=0) / np.diff(old_edges), np.float32).round(6)
