from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sparsepet_clinical import api
from sparsepet_clinical.tomography.corrections.maps import check_values, place
from tests.support.stir_phantoms import as_map

GRID = api.ImageGrid(60, 5.0, 21, 4.0)


def rod(affine, shape):
    """Water within 60 mm of a line along the scanner."""
    volume = api.Volume(np.zeros(shape, np.float32), affine, api.Units.PER_MM)
    x, y, _ = np.moveaxis(api.positions_mm(volume, np.moveaxis(np.indices(shape), 0, -1)), -1, 0)
    return replace(volume, values=np.float32(0.0096) * (np.hypot(x - 20, y + 30) < 60))


def upright(n_slices=40):
    grid = api.ImageGrid(80, 3.0, n_slices, 3.0)
    return rod(as_map(None, grid).affine, grid.shape)


@pytest.mark.parametrize("angles", [(0, 0, 0), (12, -8, 30), (90, 0, 0), (0, 180, 0)])
def test_a_large_map_of_any_slant_lands_in_its_place(angles):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * (2.4, 2.4, 3.5)
    affine[:3, 3] = np.array([0, 0, 25]) - affine[:3, :3] @ (50, 50, 40)
    mu = place((rod(affine, (80, 100, 100)),), GRID, must_cover=True).total
    _, y, x = GRID.axes_mm
    np.testing.assert_allclose(mu.sum(axis=(1, 2)) * 25, 0.0096 * np.pi * 60**2, rtol=0.015)
    assert [(mu * x).sum() / mu.sum(), (mu * y[:, None]).sum() / mu.sum()] == pytest.approx([20, -30], abs=0.3)


@pytest.mark.parametrize("row", [100, 101, 102, 103])
def test_a_thin_shell_is_added_whole_and_only_where_its_map_is(row):
    shell = np.zeros((30, 120, 120), np.float32)
    shell[:, row] = 0.02
    maps = place((upright(), as_map(shell, api.ImageGrid(120, 1.0, 30, 1.0))), GRID, must_cover=True)
    across = (maps.total - maps.patient)[:, :, 30].sum(axis=1) * GRID.pixel_mm
    assert (across[10], across[0]) == pytest.approx((0.02, 0), abs=1e-3)


def test_a_map_may_end_in_air_but_not_in_the_body():
    short = upright(16)
    with pytest.raises(api.InputError, match=r"does not cover this bed position.*from -40 to 40.*from -24 to 24"):
        place((short,), GRID, must_cover=True)
    short.values[[0, -1]] = 0
    assert not place((short,), GRID, must_cover=True).total[0].any()


@pytest.mark.parametrize(
    ("factor", "message"),
    [(10, "Check its units"), (0.1, "Check its units"), (1e5, "Check its units"), (0, "zero"), (np.nan, "NaN")],
)
def test_impossible_values_are_refused(factor, message):
    volume = upright()
    with pytest.raises(api.InputError, match=message):
        check_values((replace(volume, values=volume.values * factor),))


def test_doubtful_values_warn_and_hardware_is_checked_too():
    volume = upright()
    assert check_values((volume, replace(volume, values=volume.values * 2.5))) == []
    assert "typical value is 0.0134" in check_values((replace(volume, values=volume.values * 1.4),))[0]
    with pytest.raises(api.InputError, match="hardware map"):
        check_values((volume, replace(volume, values=volume.values * 10)))
