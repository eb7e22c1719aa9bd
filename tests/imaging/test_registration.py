from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sparsepet_clinical.imaging.registration import displacement_mm, register
from sparsepet_clinical.imaging.resample import grid_around, moved, positions_mm, smoothed


@pytest.fixture(scope="module")
def texture():
    grid = grid_around((10, -200, 50), (150, 150, 150), 3)
    volume = smoothed(replace(grid, values=np.random.default_rng(0).random(grid.values.shape, np.float32)), 22)
    return volume, np.pad(np.ones((30, 30, 30), bool), 10)


@pytest.mark.parametrize(("motion", "stretch"), [("rigid", (1, 1, 1)), ("affine", (1.08, 0.95, 1))])
def test_a_known_movement_is_found_and_always_the_same(texture, motion, stretch):
    volume, mask = texture
    points = positions_mm(volume, np.argwhere(mask))
    truth = np.eye(4)
    truth[:3, :3] = Rotation.from_euler("xyz", (6, -4, 3), degrees=True).as_matrix() * stretch
    truth[:3, 3] = points.mean(axis=0) - truth[:3, :3] @ points.mean(axis=0) + (4, -5, 2)
    found = register(volume, moved(volume, truth), mask, motion=motion)
    assert displacement_mm(np.linalg.inv(truth) @ found, points) < 0.2
    np.testing.assert_array_equal(found, register(volume, moved(volume, truth), mask, motion=motion))


def test_images_that_do_not_overlap_give_no_transform(texture):
    volume, mask = texture
    away = np.eye(4)
    away[0, 3] = 1000
    assert register(volume, moved(volume, away), mask) is None
    assert register(volume, volume, np.zeros_like(mask)) is None
