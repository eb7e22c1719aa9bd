import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from sparsepet_clinical.qa.significance import spot_test

SHAPE, SPACING_MM, SCALES_MM = (12, 40, 40), (3.0, 4.0, 4.0), (10.0, 20.0)
WHERE = np.zeros(SHAPE, bool)
WHERE[:, 4:-4, 4:-4] = True
DEVIATION = np.broadcast_to(np.linspace(1, 4, 40, dtype=np.float32), SHAPE)


def noise(rng, correlation):
    padded = gaussian_filter(rng.standard_normal(np.add(SHAPE, 8), np.float32), correlation)
    return padded[4:-4, 4:-4, 4:-4] * DEVIATION


def is_significant(test):
    return np.abs(test.strongest).max() > test.threshold


@pytest.mark.parametrize("correlation", [0, 1.2])
def test_noise_alone_is_significant_about_as_often_as_was_allowed(correlation):
    rng, n_found = np.random.default_rng(0), 0
    for _ in range(100):
        residual, null = noise(rng, correlation), noise(rng, correlation)
        test = spot_test(residual, 7 * DEVIATION**2, WHERE, SPACING_MM, SCALES_MM, noise=null, family_error=0.2)
        n_found += is_significant(test)
    assert 5 <= n_found <= 28


def test_a_trough_is_found_with_its_place_and_sign_but_a_slow_trend_is_not():
    z, y, x = np.indices(SHAPE)
    trough = -4 * np.exp(-((3 * (z - 6)) ** 2 + (4 * (y - 25)) ** 2 + (4 * (x - 10)) ** 2) / 36)
    trend = noise(np.random.default_rng(1), 0) + np.float32(5)
    assert not is_significant(spot_test(trend, DEVIATION**2, WHERE, SPACING_MM, SCALES_MM))
    test = spot_test((trend + trough).astype(np.float32), DEVIATION**2, WHERE, SPACING_MM, SCALES_MM)
    assert np.unravel_index(test.strongest.argmin(), SHAPE) == pytest.approx((6, 25, 10), abs=1)
    assert test.strongest.min() < -test.threshold


def test_nothing_to_test_finds_nothing():
    zeros = np.zeros(SHAPE, np.float32)
    assert not is_significant(spot_test(zeros, zeros, WHERE, SPACING_MM, SCALES_MM))
    assert not is_significant(spot_test(zeros + 1, zeros + 1, zeros > 0, SPACING_MM, SCALES_MM))
