from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical import api
from tests.support.scans import small_expected, small_geometry, small_scan


@pytest.mark.parametrize("span", [2, 7])
@pytest.mark.parametrize("name", ["chessboard:1x1", "chessboard:3x4"])
@pytest.mark.parametrize("factors_are", ["full ring", "scaled by the fraction", "masked"])
def test_each_kind_of_factors_gives_the_same_weights(span, name, factors_are):
    scan = small_scan(small_geometry(span), name)
    fraction = scan.layout.measured_fraction(scan.geometry)
    scale = {"full ring": np.float32(1), "scaled by the fraction": fraction, "masked": np.sign(fraction)}[factors_are]
    resolved = api.resolve_scan(
        replace(scan, factors=scan.factors * scale, additive=scan.additive * np.sign(scale)), scan.layout
    )
    np.testing.assert_allclose(resolved.weights, scan.factors * fraction, rtol=1e-6)
    for filled, true in zip(resolved.full_ring_terms(), (scan.factors, scan.additive), strict=True):
        np.testing.assert_allclose(filled[fraction > 0], true[fraction > 0], rtol=1e-6)
        assert np.median(np.abs(filled / true - 1)[fraction == 0]) < 0.12


@pytest.mark.parametrize("span", [2, 7])
@pytest.mark.parametrize("summed", [True, False])
def test_without_factors_the_counts_say_whether_planes_sum_their_ring_pairs(span, summed):
    scan = small_expected(small_geometry(span))[1]
    per_pair = scan.geometry.pairs_per_plane[:, None, None]
    bare = replace(scan, prompts=scan.prompts / (1 if summed else per_pair), factors=None, additive=None)
    weights = api.resolve_scan(
        api.draw_counts(bare, np.random.default_rng(0)), api.parse_layout("full", scan.geometry.scanner)
    ).weights
    assert (weights == (per_pair if summed else 1)).all()


def test_counts_on_absent_crystals_are_refused():
    scan = small_scan(layout="chessboard:1x1")
    with pytest.raises(api.InputError, match="crystals that the layout chessboard:1x1:odd says are absent"):
        api.resolve_scan(scan, api.parse_layout("chessboard:1x1:odd", scan.geometry.scanner))
