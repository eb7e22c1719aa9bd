from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sparsepet_clinical.imaging.resample import (
    averaged,
    cropped,
    grid_around,
    moved,
    positions_mm,
    resample,
    smoothed,
    with_voxels,
)


def ramp(grid):
    places = positions_mm(grid, np.moveaxis(np.indices(grid.values.shape), 0, -1))
    return replace(grid, values=(places @ (1, -2, 3)).astype(np.float32))


def skew():
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("xyz", (20, -10, 35), degrees=True).as_matrix() @ [
        [1, 0.2, 0],
        [0, -1, 0],
        [0, 0, 1.1],
    ]
    transform[:3, 3] = 2, -3, 1
    return transform


@pytest.mark.parametrize("interpolation", ["linear", "cubic"])
def test_a_ramp_keeps_its_place_on_a_turned_mirrored_and_sheared_grid(interpolation):
    source, target = ramp(grid_around(0, (90, 90, 90), (1, 2, 3))), moved(grid_around(0, (20, 16, 12), 2), skew())
    np.testing.assert_allclose(resample(source, target, interpolation).values, ramp(target).values, atol=0.01)


@pytest.mark.parametrize("interpolation", ["nearest", "linear", "cubic"])
def test_nothing_is_made_up_beyond_the_edge(interpolation):
    source = replace(grid_around(0, (8, 8, 8), 1), values=np.ones((8, 8, 8), np.float32))
    assert resample(source, grid_around(0, (16, 16, 16), 1), interpolation).values.sum() == pytest.approx(512)


def test_averaging_keeps_the_total():
    source = replace(grid_around(5, (12, 12, 12), 1), values=np.random.default_rng(0).random((12,) * 3, np.float32))
    assert averaged(source, with_voxels(source, 2)).values.sum() * 8 == pytest.approx(source.values.sum(), rel=1e-5)


def test_smoothing_is_in_millimetres_along_every_axis():
    point = grid_around(0, (41, 82, 61.5), (1, 2, 1.5))
    point.values[20, 20, 20] = 1
    values = smoothed(point, 12).values
    np.testing.assert_allclose(
        [values[24, 20, 20], values[20, 23, 20], values[20, 20, 26]], values.max() / 2, rtol=1e-4
    )


def test_cropping_moves_nothing():
    volume = ramp(moved(grid_around(0, (20, 20, 20), 2), skew()))
    keep = np.zeros(volume.values.shape, bool)
    keep[0:3, 4:6, 7:9] = True
    part = cropped(volume, keep, 1)
    assert part.values.shape == (4, 4, 4)
    np.testing.assert_allclose(part.values, ramp(part).values, atol=1e-4)
