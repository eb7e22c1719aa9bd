from dataclasses import replace

import numpy as np
import pytest
import torch

from sparsepet_clinical import api
from sparsepet_clinical.pipeline.gate import gate
from sparsepet_clinical.plugin import Purpose, no_progress
from sparsepet_sinogram.anatomy import PROCEDURAL
from sparsepet_sinogram.declaration import PLUGIN
from sparsepet_sinogram.evaluation.scoring import Scorer
from sparsepet_sinogram.model import load_restorer
from sparsepet_sinogram.restore import make_guide, restore
from sparsepet_sinogram.settings import EvaluateSettings, SimulateSettings
from sparsepet_sinogram.simulate import simulated_scan
from tests.support.scans import small_geometry, small_scan
from tests.support.sinogram_jobs import failed, result_of

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def demo():
    return simulated_scan(SimulateSettings(layout="chessboard:1x1", seed=11), 0)


@pytest.fixture(scope="module")
def demo_result(demo):
    return result_of(replace(demo[2], layout=None))


def test_a_sparse_scan_is_restored_and_keeps_its_fallback(demo_result):
    assert [(image.purpose, image.learned) for image in demo_result.images] == [
        (Purpose.RESULT, True),
        (Purpose.FALLBACK, False),
    ]
    assert (
        demo_result.details.items() >= {"layout": "chessboard:1x1", "layout_from": "data", "network_ran": True}.items()
    )
    assert demo_result.model.manifest.trained_on_simulation
    assert gate(demo_result, (), {}).reasons == ()
    assert {metric.name for metric in demo_result.metrics} == set(PLUGIN.metric_names) - {
        "silent_crystals",
        "overlap_difference",
        *("randoms_fraction", "scatter_fraction", "scatter_uncertainty", "tail_misfit"),
        *("map_shift_mm", "outside_map", "truncated"),
    }


def test_factors_that_are_zero_on_missing_lines_give_the_same_image(demo, demo_result):
    scan = demo[2]
    fraction = scan.layout.measured_fraction(scan.geometry)
    # The scale of the factors is arbitrary, and must not matter either.
    other = result_of(
        replace(scan, factors=scan.factors * fraction * 1e4, additive=scan.additive * np.sign(fraction) / 1e4)
    )
    found, expected = other.images[0].volume.values * 1e4, demo_result.images[0].volume.values
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize(("layout", "prompts"), [("chessboard:1x1", 1.3e8), ("chessboard:3x4:odd", 2.6e7)])
def test_the_shipped_model_beats_no_network_on_unseen_phantoms(layout, prompts):
    settings = EvaluateSettings(layout=layout, seed=12, methods="no-network,restored", paired_scans=0, planes=1)
    scorer = Scorer(settings, {"restored": load_restorer(None, "cpu")})
    [(record, _)] = scorer.score(0, PROCEDURAL[0], [prompts], no_progress)
    score = {(method, name): values[0] for method, each in record.scores.items() for name, values in each.items()}
    assert score["restored", "NRMSE"] < 0.8 * score["no network", "NRMSE"]
    assert abs(score["restored", "bias"]) < 0.01


def test_measured_counts_pass_through():
    scan = api.resolve_scan(sparse := small_scan(small_geometry(2), "chessboard:1x1"), sparse.layout)
    restorer = load_restorer(None, "cpu")
    guide = make_guide(scan, CPU, no_progress)
    restored = restore(scan, guide, restorer.guide_network, restorer.sinogram_network, no_progress)[0].numpy()
    np.testing.assert_array_equal(restored[scan.fraction == 1], scan.prompts[scan.fraction == 1])
    assert (restored > scan.prompts)[scan.fraction < 1].all()
    for fraction in (0, 0.5):
        assert restored[scan.fraction == fraction].sum() == pytest.approx(
            scan.prompts[scan.fraction == fraction].sum()
            + (1 - fraction) * small_scan(scan.geometry).prompts[scan.fraction == fraction].sum(),
            rel=0.03,
        )


def test_the_network_stays_off_outside_its_range_unless_forced(demo):
    unknown, weak = small_scan(layout="chessboard:1x1"), api.thin(demo[2], None, 0.01, np.random.default_rng(0))
    for scan, reason in ((unknown, "not trained for this scanner"), (weak, "prompts per mm")):
        result = result_of(scan)
        assert (result.model, [image.learned for image in result.images]) == (None, [False])
        assert reason in result.warnings[0]
    forced = result_of(unknown, force_network=True, matrix=40, iterations=2)
    assert forced.details["network_ran"]
    assert "forced" in forced.warnings[0]


def test_a_full_scan_needs_no_network_and_a_wrong_layout_fails():
    full = result_of(small_scan())
    assert (full.details["network_ran"], full.warnings, failed(full)) == (False, (), [])
    assert failed(result_of(small_scan(layout="chessboard:2x2"), layout="full")) == ["silent_crystals"]


def test_a_small_matrix_is_cut_from_the_whole_field():
    whole, part = (result_of(small_scan(), pixel_mm=5, matrix=n).images[0].volume for n in (58, 20))
    np.testing.assert_allclose(part.values, whole.values[:, 19:39, 19:39], rtol=1e-5)
    np.testing.assert_allclose(part.affine[:, 3], whole.affine @ [19, 19, 0, 1])


def test_an_unstated_position_is_flagged_and_a_conflict_refused():
    unstated = replace(small_scan(), info=api.ScanInfo())
    assumed, told = result_of(unstated), result_of(unstated, position="FFS")
    assert "left and right are unverified" in assumed.warnings[0]
    assert told.warnings == ()
    np.testing.assert_array_equal(told.images[0].volume.values, assumed.images[0].volume.values[::-1, :, ::-1])
    with pytest.raises(api.InputError, match="position as HFS, but the setting is FFS"):
        result_of(small_scan(), position="FFS")


@pytest.mark.parametrize(("settings", "cause"), [({"pixel_mm": 1}, "half a bin"), ({"subsets": 100}, "72 views")])
def test_settings_that_the_sinogram_cannot_serve_are_refused(settings, cause):
    with pytest.raises(api.InputError, match=cause):
        result_of(small_scan(), **settings)


def test_direct_planes_alone_keep_the_scale():
    whole = small_geometry()
    direct = result_of(small_scan(replace(whole, segments=api.spanned_segments(1, 0)))).images[0].volume
    usual = result_of(small_scan(whole)).images[0].volume
    assert direct.values.shape[0] == 12
    assert direct.values.mean() == pytest.approx(usual.values.mean(), rel=0.03)


@pytest.mark.parametrize("position", ["HFS", "FFS"])
def test_slices_past_the_last_ring_are_left_out_and_the_rest_stay_in_place(position):
    full, gapped = (
        result_of(replace(small_scan(layout=name), info=api.ScanInfo()), restore="none", position=position)
        .images[0]
        .volume
        for name in ("full", "ring-gaps:4:2")
    )
    first = round((gapped.affine[2, 3] - full.affine[2, 3]) / 4)
    assert (len(gapped.values), first) == (19, 4 if position == "HFS" else 0)
    np.testing.assert_allclose(
        gapped.values.mean(axis=(1, 2)), full.values[first : first + 19].mean(axis=(1, 2)), rtol=0.1
    )


def test_inner_slices_that_no_line_crosses_are_refused():
    geometry = replace(small_geometry(), segments=api.spanned_segments(1, 1))
    with pytest.raises(api.InputError, match="No measured line crosses 5 of the inner slices"):
        result_of(small_scan(geometry, "ring-gaps:5:2"))
