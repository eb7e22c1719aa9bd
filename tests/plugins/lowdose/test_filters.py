import numpy as np
import pytest
from scipy import ndimage

from sparsepet_lowdose.filters import VOXEL_MM, blur, grown


@pytest.mark.parametrize("fwhm_mm", [4, 11, 40])
def test_blur_is_a_gaussian_filter(fwhm_mm):
    image = np.random.default_rng(0).random((9, 14, 11), np.float32)
    expected = ndimage.gaussian_filter(image, fwhm_mm / 2.35482 / VOXEL_MM, mode="constant", truncate=3)
    np.testing.assert_allclose(blur(image, fwhm_mm), expected, atol=1e-5)


@pytest.mark.parametrize("by_mm", [1, 3.66, 5, 8, 12])
def test_a_mask_grows_and_shrinks_by_euclidean_distance(by_mm):
    mask = np.random.default_rng(0).random((20, 24, 4)) < 0.005
    expected = ndimage.distance_transform_edt(~mask, VOXEL_MM) <= by_mm
    np.testing.assert_array_equal(grown(mask, by_mm), expected)
    np.testing.assert_array_equal(grown(~mask, -by_mm), ~expected)
