from dataclasses import replace

import numpy as np
import pytest
import torch

from sparsepet_clinical import api
from sparsepet_clinical.pipeline.gate import check_contract, gate
from sparsepet_clinical.plugin import no_progress
from sparsepet_sinogram.checks.held_out import held_out_metrics
from sparsepet_sinogram.model import OnnxNetwork
from sparsepet_sinogram.restore import make_guide
from tests.support.scans import small_expected, small_geometry, small_scan
from tests.support.sinogram_jobs import result_of, values

GEOMETRY = small_geometry(2)


@pytest.fixture(scope="module")
def scan():
    sparse = small_scan(GEOMETRY, "chessboard:1x1", 4e6)
    return api.resolve_scan(sparse, sparse.layout)


@pytest.fixture(scope="module")
def guide(scan):
    return make_guide(scan, torch.device("cpu"), no_progress)


def scores(scan, guide, predict):
    terms = tuple(map(torch.from_numpy, scan.full_ring_terms()))
    metrics = held_out_metrics(scan, terms, lambda rest, guide, *_: (predict(rest, guide), *terms), guide, no_progress)
    return {metric.name.removeprefix("held_out_"): metric.value for metric in metrics}


def test_the_true_mean_wins_and_a_wrong_scale_shows(scan, guide):
    truth = torch.from_numpy(small_expected(GEOMETRY, 4e6)[1].prompts)
    right, high = (scores(scan, guide, lambda *_, scale=scale: truth * scale) for scale in (1, 1.2))
    assert right["error"] == pytest.approx(1, abs=0.04)
    assert right["gain"] == pytest.approx(100, abs=40)
    assert (right["bias"], high["bias"]) == pytest.approx((0, 20), abs=3)
    assert high["gain"] < 0


def test_neither_the_model_nor_its_guide_sees_the_held_out_counts_and_the_scan_is_left_as_it_was(scan, guide):
    before = [each.copy() for each in (scan.prompts, scan.weights, scan.fraction)]
    seen = []

    def spy(rest, guide):
        seen.append((rest.prompts.copy(), rest.fraction == 0, guide.image))
        return torch.ones(GEOMETRY.shape)

    def broken(rest, guide):
        raise MemoryError

    scores(scan, guide, spy)
    with pytest.raises(MemoryError):
        scores(scan, guide, broken)
    for array, original in zip((scan.prompts, scan.weights, scan.fraction), before, strict=True):
        np.testing.assert_array_equal(array, original)

    held = seen[0][1] & (scan.fraction > 0)
    assert 0.01 < held.sum() / np.count_nonzero(scan.fraction) < 0.05
    shuffled = replace(scan, prompts=scan.prompts.copy())
    shuffled.prompts[held] = np.random.default_rng(0).permutation(scan.prompts[held])
    other = make_guide(shuffled, torch.device("cpu"), no_progress, like=guide)
    scores(shuffled, other, spy)
    assert not torch.allclose(guide.image, other.image, rtol=0.01)
    np.testing.assert_array_equal(seen[0][0], seen[1][0])
    torch.testing.assert_close(seen[0][2], seen[1][2])


def test_interpolation_gets_the_same_checks_and_predicts_worse_than_no_network():
    result = result_of(small_scan(small_geometry(2, n_rings=6), "chessboard:1x1"), restore="interpolate", psf_mm=4)
    assert [(image.name, image.learned) for image in result.images] == [("restored", False), ("no-network", False)]
    assert (result.model, result.details["network_ran"]) == (None, False)
    assert values(result)["held_out_gain"] < -50
    assert abs(values(result)["total_uptake_change"]) < 2


def test_a_model_that_gives_no_numbers_fails_and_leaves_the_no_network_image(monkeypatch):
    monkeypatch.setattr(OnnxNetwork, "__call__", lambda self, inputs: inputs[:, :1] * torch.nan)
    result = result_of(small_scan(small_geometry(2, n_rings=6), "chessboard:1x1"), force_network=True)
    check_contract("sparse-sinogram", result)
    judgement = gate(result, (), {})
    assert judgement.verdict == "fail"
    assert "held_out_gain could not be measured." in judgement.reasons
    assert result.images[1].volume.values.max() > 0
