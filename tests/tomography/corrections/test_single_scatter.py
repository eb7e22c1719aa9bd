from dataclasses import replace

import numpy as np
import pytest

from benchmarks.raw_scans import coarsened
from benchmarks.stir import stir_scatter
from sparsepet_clinical import api
from sparsepet_clinical.tomography.corrections.single_scatter import ScatterModel
from tests.support.stir_phantoms import SCANNER


@pytest.mark.parametrize(("window_kev", "resolution"), [((425.0, 650.0), 0.105), ((350.0, 610.0), 0.2)])
def test_scatter_has_the_shape_of_stirs_in_every_segment(peers, tmp_path, window_kev, resolution):
    energy = {"energy_window_kev": window_kev, "energy_resolution": resolution}
    scanner = replace(SCANNER, n_rings=4, ring_pitch_mm=60.0, n_crystals=40, block=(1, 1), **energy)
    geometry = api.SinogramGeometry(scanner, api.spanned_segments(1, 3), 20, 25)
    body = api.body_phantom(api.ImageGrid(65, 7.0, 37, 7.0), np.random.default_rng(4))
    # Off centre in all three axes, so that a mirrored or swapped end would show.
    body.activity[24:30, 24:30, 36:44] += 40
    points = coarsened(body, 24)
    points = replace(points, grid=replace(points.grid, slice_mm=36 * 7 / (points.grid.n_slices - 1)))

    theirs = stir_scatter(peers, tmp_path, geometry, body, points)
    ours = ScatterModel(scanner, body.mu_per_mm, body.grid, window_kev, resolution).scatter(body.activity)
    ours = ours.sinogram(geometry)
    scale = theirs.sum() / ours.sum()
    errors = [np.linalg.norm(scale * ours[p] - theirs[p]) / np.linalg.norm(theirs[p]) for p in geometry.segment_planes]
    assert max(errors) < 0.1
    assert scale == pytest.approx(1, abs=0.3)
