from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.interpolate import CloughTocher2DInterpolator

from sparsepet_clinical import api
from sparsepet_clinical.plugin import no_progress
from sparsepet_sinogram.clough_tocher import CloughTocher
from sparsepet_sinogram.interpolate import interpolate
from tests.support.scans import small_expected, small_geometry, small_scan

CPU = torch.device("cpu")


def filled(sparse, **options):
    scan = api.resolve_scan(sparse, sparse.layout)
    return scan, interpolate(scan, CPU, no_progress, **options)[0].numpy()


@pytest.mark.parametrize("seed", range(4))
def test_scattered_points_interpolate_as_in_scipy(seed):
    rng = np.random.default_rng(seed)
    points, targets, values = rng.random((200, 2)), rng.uniform(-0.1, 1.1, (500, 2)), rng.random((200, 3), np.float32)
    expected = CloughTocher2DInterpolator(points, values, tol=1e-10)(targets)
    outside = np.isnan(expected[:, 0])
    expected[outside] = values[np.linalg.norm(targets[outside, None] - points, axis=2).argmin(axis=1)]
    np.testing.assert_allclose(CloughTocher.between(points, targets)(values), expected, atol=1e-4)


def test_points_on_one_line_give_the_nearest_value():
    operator = CloughTocher.between(np.array([[0.0, 0], [2, 2], [4, 4]]), np.array([[0.0, 1], [3, 4]]))
    assert operator(np.float32([[1], [2], [3]])).tolist() == [[1], [3]]


@pytest.mark.parametrize("layout", ["chessboard:1x1", "chessboard:3x4:odd"])
def test_direct_and_summed_planes_match_scipy(layout):
    scan, found = filled(small_scan(small_geometry(2), layout))
    for plane in (0, 1, 5, 40):
        known = scan.fraction[plane] > 0
        counts = scan.prompts[plane][known] / scan.fraction[plane][known]
        expected = CloughTocher2DInterpolator(np.argwhere(known), counts)(np.argwhere(~known))
        inside = ~np.isnan(expected)
        assert inside.mean() > 0.8
        np.testing.assert_allclose(found[plane][~known][inside], expected[inside], atol=1e-3)
        np.testing.assert_array_equal(found[plane][known], counts)


@pytest.mark.parametrize("layout", ["chessboard:1x1", "ring-gaps:2:1"])
def test_every_plane_gets_its_counts_back_even_at_under_one_a_bin(layout):
    geometry = small_geometry(2)
    _, found = filled(small_scan(geometry, layout, n_prompts=5e5))
    expected = small_expected(geometry, 5e5)[1].prompts
    assert found.sum() == pytest.approx(expected.sum(), rel=0.02)
    np.testing.assert_allclose(found.sum(axis=(1, 2)), expected.sum(axis=(1, 2)), rtol=0.3)


def test_as_published_the_summed_planes_stay_at_half():
    sparse = small_scan(small_geometry(2), "chessboard:1x1")
    ratios = filled(sparse, as_published=True)[1].sum(axis=(1, 2)) / filled(sparse)[1].sum(axis=(1, 2))
    np.testing.assert_allclose(ratios, 1 / sparse.geometry.pairs_per_plane, rtol=1e-5)


def test_gaps_between_blocks_are_neither_read_nor_filled():
    geometry = small_geometry()
    geometry = replace(geometry, scanner=replace(geometry.scanner, virtual_crystals=True, block=(6, 9)))
    _, found = filled(small_scan(geometry, "chessboard:1x1"))
    expected = small_expected(geometry, 2e7)[1].prompts
    assert not found[expected == 0].any()
    assert found.sum() == pytest.approx(expected.sum(), rel=0.02)
