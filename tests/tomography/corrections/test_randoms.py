import numpy as np
import pytest

from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.randoms import fit_crystal_randoms, randoms_from_sinogram, with_delayeds
from sparsepet_clinical.tomography.crystal_pairs import fan_sums, mean_pair_product
from sparsepet_clinical.tomography.layout import parse_layout
from tests.support.scans import small_geometry


def singles(geometry, layout):
    """Brighter on one side and at one end, with 10 % between crystals."""
    rings, crystals = np.ogrid[:12, :144]
    smooth = (1 + 0.4 * np.cos(crystals * 2 * np.pi / 144)) * (1 + rings / 12)
    return smooth * np.random.default_rng(0).normal(1, 0.1, (12, 144)) * parse_layout(layout, geometry.scanner).present


def randoms(geometry, values):
    return mean_pair_product(geometry, values) * geometry.pairs_per_plane[:, None, None] * geometry.mashing


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("layout", ["full", "chessboard:1x1", "ring-gaps:2:1", "block-gaps:8:4"])
def test_exact_fan_sums_give_the_true_values(layout):
    geometry = small_geometry()
    truth = singles(geometry, layout)
    fans = fan_sums(geometry, randoms(geometry, truth))
    np.testing.assert_allclose(fit_crystal_randoms(small_geometry(span=3), fans), truth, rtol=2e-3)


@pytest.mark.parametrize("layout", ["full", "chessboard:1x1"])
@pytest.mark.parametrize("sampling", [{}, {"span": 2}, {"span": 7}, {"span": 3, "mashing": 2}])
def test_noisy_delayeds_give_the_true_randoms_within_the_noise_of_a_fan(sampling, layout):
    geometry = small_geometry(**sampling)
    truth = randoms(geometry, singles(geometry, layout))
    delayeds = np.random.default_rng(1).poisson(truth)
    found = randoms(geometry, randoms_from_sinogram(geometry, delayeds, parse_layout(layout, geometry.scanner)))
    assert found.sum(dtype=float) == pytest.approx(delayeds.sum(), rel=1e-4)
    # A product of two values, each known from one crystal's counts.
    n_in_fan = 2 * delayeds.sum() / np.count_nonzero(singles(geometry, layout))
    assert error(found, truth) < 1.1 * np.sqrt(2 / n_in_fan) < error(delayeds, truth) / 3


def test_arc_corrected_delayeds_keep_their_total():
    geometry = small_geometry(arc_corrected=True)
    truth = randoms(geometry, singles(geometry, "full"))
    found = randoms(geometry, randoms_from_sinogram(geometry, truth))
    assert found.sum(dtype=float) == pytest.approx(truth.sum(dtype=float), rel=1e-4)
    assert error(found, truth) < 0.06


def test_a_spanned_scan_that_records_no_layout_gets_no_randoms_on_absent_crystals():
    geometry = small_geometry(span=3)
    truth = singles(geometry, "chessboard:1x1")
    delayeds = np.random.default_rng(2).poisson(randoms(geometry, 3 * truth)).astype(np.float32)
    found = with_delayeds(Acquisition(geometry=geometry, prompts=delayeds), delayeds).crystal_randoms
    assert error(found, 3 * truth) < 0.02


def test_no_delayeds_give_no_randoms():
    geometry = small_geometry(span=3)
    assert not fit_crystal_randoms(geometry, np.zeros((12, 144))).any()
    assert not randoms_from_sinogram(geometry, np.zeros(geometry.shape)).any()
