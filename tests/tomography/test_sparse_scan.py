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


@pytest.mark.parametrize("span", [2, 7])
@pytest.mark.parametrize("name", ["full", "chessboard:1x1"])
def test_factors_that_lack_the_gaps_or_the_ring_pairs_are_completed(span, name):
    geometry = small_geometry(span)
    geometry = replace(geometry, scanner=replace(geometry.scanner, block=(6, 9), virtual_crystals=True))
    scan, per_pair = small_scan(geometry, name), geometry.pairs_per_plane[:, None, None]
    bare = replace(
        scan, factors=np.where(scan.factors > 0, scan.factors / per_pair, 1), additive=scan.additive * per_pair
    )
    found, expected = (api.resolve_scan(each, scan.layout) for each in (bare, scan))
    np.testing.assert_allclose(found.weights, expected.weights, rtol=1e-6)
    np.testing.assert_allclose(found.additive, expected.additive, rtol=1e-6)
    assert (len(found.notes), expected.notes) == (2, ())


@pytest.mark.parametrize("span", [2, 7])
def test_a_background_measured_on_the_sparse_scanner_is_not_thinned_twice(span):
    scan = small_scan(small_geometry(span), "chessboard:1x1")
    fraction = scan.layout.measured_fraction(scan.geometry)
    resolved = api.resolve_scan(replace(scan, additive=scan.additive * fraction), scan.layout)
    np.testing.assert_allclose(resolved.additive[fraction > 0], scan.additive[fraction > 0], rtol=1e-6)


def test_an_additive_term_means_nothing_where_the_factors_are_zero():
    scan = small_scan(layout="chessboard:1x1")
    factors = scan.factors * scan.layout.measured_fraction(scan.geometry)
    divided = replace(scan, factors=factors, additive=scan.factors * scan.additive / (factors + 1e-6))
    assert api.resolve_scan(divided, scan.layout).full_ring_terms()[1].max() <= scan.additive.max()
