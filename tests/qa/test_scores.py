import numpy as np
import pytest

from sparsepet_clinical.qa.scores import nmse, psnr_db, ssim_map


def test_scores_have_their_textbook_values_and_ignore_what_is_outside_the_mask():
    reference = np.random.default_rng(0).choice(np.float32([1, 3]), (16, 16, 16))
    mask = np.indices(reference.shape)[0] < 8
    image = np.where(mask, reference + 0.2, 100)
    assert nmse(image, reference, mask) == pytest.approx(0.04 / np.mean(reference[mask] ** 2), rel=1e-4)
    assert psnr_db(image, reference, mask) == pytest.approx(20, abs=1e-3)
    np.testing.assert_allclose(ssim_map(reference, reference, mask), 1, atol=1e-4)
    assert ssim_map(4 - reference, reference, mask).mean() < -0.9
