import numpy as np
import pytest

from sparsepet_lowdose.consistency import unexplained
from sparsepet_lowdose.filters import blur
from sparsepet_lowdose.noise import Noise

WHERE = np.pad(np.ones((40, 40, 40), bool), 6)
UNKNOWN = Noise(0, 0, 1)


def correlated_noise(seed):
    noise = blur(np.random.default_rng(seed).standard_normal(WHERE.shape, np.float32), 5)
    return 0.1 * noise / noise.std()


def test_correlated_noise_alone_is_rarely_significant():
    found = [unexplained(correlated_noise(seed), np.ones(WHERE.shape), WHERE, UNKNOWN).any() for seed in range(40)]
    assert sum(found) <= 5


@pytest.mark.parametrize(("radius", "change"), [(2, 0.8), (6, -0.2)])
def test_small_hot_and_broad_cold_regions_are_found_and_little_else(radius, change):
    distance = np.linalg.norm(np.indices(WHERE.shape) - 25, axis=0)
    found = unexplained(correlated_noise(0) + change * (distance <= radius), np.ones(WHERE.shape), WHERE, UNKNOWN)
    assert found[distance <= radius].mean() > 0.95
    assert not found[distance > radius + 7].any()
