import numpy as np
import pytest
import torch

from sparsepet_clinical import api
from tests.support.scans import small_expected, small_geometry, small_scan

GEOMETRY = small_geometry(span=3)


def test_the_scan_has_the_counts_and_shares_that_were_asked_for():
    phantom, scan = small_expected(GEOMETRY)
    assert phantom.grid.pixel_mm < api.image_grid(GEOMETRY).pixel_mm
    assert scan.prompts.sum() == pytest.approx(2e7, rel=1e-4)
    assert (scan.factors * scan.additive).sum() / 2e7 == pytest.approx(0.25 + 0.75 * 0.3, rel=1e-3)
    assert scan.info.simulated


def test_attenuation_is_that_of_water():
    grid = api.fine_grid(GEOMETRY)
    _, y, x = np.meshgrid(*grid.axes_mm, indexing="ij")
    water = (np.hypot(x, y) < 100).astype(np.float32)
    scan = api.expected_scan(GEOMETRY, api.Phantom(grid, water, water * 0.0096), 1e6, np.random.default_rng(0))
    direct = scan.factors[np.diag(GEOMETRY.plane_of_rings)].mean(axis=(0, 1))
    assert direct[37] / direct[0] == pytest.approx(np.exp(-0.0096 * 200), rel=0.02)


def test_counts_are_poisson_and_do_not_depend_on_the_threads():
    mean, counts = small_expected(GEOMETRY)[1].prompts, small_scan(GEOMETRY).prompts
    assert ((counts - mean) ** 2 / mean).mean() == pytest.approx(1, abs=0.01)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        np.testing.assert_array_equal(small_scan(GEOMETRY).prompts, counts)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("head", [False, True])
def test_lesions_have_their_ratio_and_volume(head):
    grid = api.fine_grid(api.GEOMETRIES["demo"])
    sound, ill = (
        api.body_phantom(grid, np.random.default_rng(1), head=head, lesion_diameters_mm=sizes)
        for sizes in ((), (10, 22))
    )
    gain = np.divide(ill.activity, sound.activity, out=np.ones(grid.shape), where=sound.activity > 0) - 1
    assert gain.max() == pytest.approx(3)
    assert gain.sum() / 3 * np.prod(grid.spacing_mm) == pytest.approx(np.pi / 6 * (10**3 + 22**3), rel=0.03)
