import numpy as np
import pytest
import torch

from sparsepet_clinical import api
from tests.support.scans import DEVICES, small_expected, small_geometry, small_scan

GEOMETRY = small_geometry(span=3)
GRID = api.image_grid(GEOMETRY)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", ["full", "chessboard:1x1", "ring-gaps:2:1"])
def test_the_phantom_comes_back_in_its_own_units(device, layout):
    scan = api.resolve_scan(sparse := small_scan(GEOMETRY, layout), sparse.layout)
    image = api.osem(api.Projector(GEOMETRY, GRID, 8, device), scan.prompts, scan.weights, scan.additive, iterations=8)
    phantom = small_expected(GEOMETRY)[0]
    truth = api.regridded(torch.from_numpy(phantom.activity), phantom.grid, GRID)
    found, truth = (api.gaussian_blur(each.cpu(), GRID, 25)[4:-4] for each in (image, truth))
    assert (found - truth).norm() < 0.04 * truth.norm()
    assert float(found.sum() / truth.sum()) == pytest.approx(1, abs=0.015)


def test_one_subset_is_the_textbook_mlem_update():
    scan, projector = small_scan(GEOMETRY), api.Projector(GEOMETRY, GRID)
    y, m, a = map(torch.from_numpy, (scan.prompts, scan.factors, scan.additive))
    first, second = (api.osem(projector, y, m, a, iterations=n) for n in (1, 2))
    expected = first * projector.back(m * y / (m * projector.forward(first) + m * a)) / projector.back(m)
    torch.testing.assert_close(second, expected.nan_to_num(), rtol=1e-4, atol=1e-6)


def test_counts_in_bins_without_a_factor_are_left_out():
    scan, projector = small_scan(GEOMETRY), api.Projector(GEOMETRY, GRID, 8)
    factors, spoiled = scan.factors.copy(), scan.prompts.copy()
    factors[:, :, 30:33] = 0
    spoiled[:, :, 30:33] = 1e4
    images = [api.osem(projector, y, factors, scan.additive, iterations=1) for y in (scan.prompts, spoiled)]
    torch.testing.assert_close(*images, rtol=1e-3, atol=1e-4)


def test_a_subset_that_sees_nothing_does_not_erase_the_image():
    scan, projector = small_scan(GEOMETRY), api.Projector(GEOMETRY, GRID, 8)
    factors = scan.factors.copy()
    factors[:, 3::8] = 0
    whole, holed = (api.osem(projector, scan.prompts, m, scan.additive, iterations=2) for m in (scan.factors, factors))
    assert float(holed.sum() / whole.sum()) == pytest.approx(1, abs=0.02)


def test_resolution_modelling_recovers_a_blurred_point():
    projector = api.Projector(GEOMETRY, GRID, 8)
    point = torch.zeros(GRID.shape)
    point[11, 30, 40] = 1
    prompts = projector.project(api.gaussian_blur(point, GRID, 10))
    plain, modelled = (
        api.osem(projector, prompts, torch.ones_like(prompts), iterations=4, psf_mm=mm) for mm in (0, 10)
    )
    assert modelled[11, 30, 40] > 2 * plain[11, 30, 40]
    assert float(modelled.sum()) == pytest.approx(1, abs=0.01)


def test_the_filter_has_its_width_and_keeps_the_end_slices():
    point = torch.zeros(GRID.shape)
    point[11, 30, 30] = 1
    blurred = api.gaussian_blur(point, GRID, 12).numpy()
    for axis, position in enumerate(np.meshgrid(*GRID.axes_mm, indexing="ij")):
        sigma = np.sqrt((blurred * (position - position[11, 30, 30]) ** 2).sum())
        assert sigma * 2.3548 == pytest.approx(12, rel=0.01), axis
    torch.testing.assert_close(api.gaussian_blur(torch.ones(GRID.shape), GRID, 12), torch.ones(GRID.shape))
