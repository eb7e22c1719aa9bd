from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sparsepet_clinical import api
from sparsepet_lowdose.checks.hot_regions import hot_regions, peak_change

SIGMA_MM, RADIUS_MM = 5.0, 6.2035
PEAK = stats.chi(3).cdf(RADIUS_MM / SIGMA_MM) * (2 * np.pi * SIGMA_MM**2) ** 1.5 / 1000
"""The mean over 1 ml of a Gaussian of height 1."""


def blobs(grid, *heights):
    places = api.positions_mm(grid, np.moveaxis(np.indices(grid.values.shape), 0, -1))
    squares = [np.sum((places - (x, 0, 0)) ** 2, axis=-1) for x in (-30, 0, 30)]
    values = sum(height * np.exp(-square / 2 / SIGMA_MM**2) for height, square in zip(heights, squares, strict=True))
    return replace(grid, values=np.float32(1 + values))


@pytest.mark.parametrize("voxel_mm", [(1, 1, 1), (2, 2, 3.3)])
def test_max_and_peak_are_the_analytic_ones_and_a_lost_or_gained_focus_is_listed(voxel_mm):
    grid = api.grid_around(0, np.multiply(voxel_mm, 2 * (np.array([50, 16, 16]) // voxel_mm) + 1), voxel_mm)
    regions = hot_regions(blobs(grid, 9, 0, 3), blobs(grid, 0, 6, 3), np.ones(grid.values.shape, bool))
    np.testing.assert_allclose([region.centre_mm[0] for region in regions], [-30, 0, 30])
    np.testing.assert_allclose([region.max for region in regions], [(10, 1), (1, 7), (4, 4)], atol=0.01)
    expected = 1 + PEAK * np.array([(9, 0), (0, 6), (3, 3)])
    np.testing.assert_allclose([region.peak for region in regions], expected, rtol=0.025)
    assert peak_change(regions).value == pytest.approx(600 * PEAK, rel=0.04)
