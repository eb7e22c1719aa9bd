from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.tomography.norm import Norm
from tests.support.scans import small_geometry


def raw_scan(geometry, seed=0):
    rng, scanner = np.random.default_rng(seed), geometry.scanner
    crystals, singles, randoms = rng.uniform(0.5, 1.5, (3, scanner.n_rings, scanner.n_crystals))
    geometric = rng.uniform(0.8, 1.2, geometry.shape).astype(np.float32)
    norm = Norm(
        scanner=scanner,
        crystals=crystals.astype(np.float32),
        geometric=lambda _: geometric.copy(),
        live_share=lambda hz: 1 / (1 + hz / 10),
    )
    prompts = np.zeros(geometry.shape, np.float32)
    return api.Acquisition(geometry=geometry, prompts=prompts, norm=norm, singles_hz=singles, crystal_randoms=randoms)


def summed_over_pairs(geometry, values):
    first, second = geometry.crystal_pairs()
    sums = np.zeros((geometry.n_planes, *first.shape))
    for plane, one, other in zip(*geometry.ring_pairs, strict=True):
        sums[plane] += values[one][first] * values[other][second]
    return sums.reshape(geometry.n_planes, geometry.n_views, geometry.mashing, -1).sum(axis=2)


@pytest.mark.parametrize(("span", "mashing"), [(1, 1), (2, 1), (5, 2)])
@pytest.mark.parametrize("name", ["full", "chessboard:1x1", "random"])
def test_terms_are_exact_on_measured_lines_and_average_on_missing_ones(span, mashing, name):
    scan = raw_scan(geometry := small_geometry(span, mashing))
    holes = api.Layout(name, np.random.default_rng(1).random(scan.singles_hz.shape) < 0.7)
    layout = holes if name == "random" else api.parse_layout(name, geometry.scanner)
    # Read first as a full ring, and given its layout only later.
    scan = api.with_detector_terms(scan)
    resolved = api.resolve_scan(scan, layout)

    live = scan.norm.crystals / (1 + scan.singles_hz / 10)
    weights = summed_over_pairs(geometry, live * layout.present) * scan.norm.geometric(geometry)
    randoms = summed_over_pairs(geometry, scan.crystal_randoms * layout.present)
    np.testing.assert_allclose(resolved.weights, weights, rtol=1e-5)
    np.testing.assert_allclose(resolved.weights * resolved.additive, randoms, rtol=1e-5)
    assert (scan.corrections, resolved.notes) == (("NORM", "DTIM", "RAN"), ())
    factors, additive = resolved.full_ring_terms()
    assert min(factors.min(), additive.min()) > 0
    assert factors.sum() == pytest.approx(scan.factors.sum(), rel=0.03)


def test_only_what_was_given_is_listed():
    scan = raw_scan(small_geometry())
    assert api.with_detector_terms(replace(scan, singles_hz=None, crystal_randoms=None)).corrections == ("NORM",)
    assert api.with_detector_terms(replace(scan, norm=None)).corrections == ("RAN",)
    assert api.with_detector_terms(replace(scan, norm=None, crystal_randoms=None)).factors is None


def test_another_norm_is_applied_but_a_callers_change_is_kept():
    scan = api.with_detector_terms(raw_scan(geometry := small_geometry(2)))
    assert api.with_detector_terms(scan) is scan
    doubled = replace(scan.norm, crystals=2 * scan.norm.crystals)
    np.testing.assert_allclose(
        api.with_detector_terms(replace(scan, norm=doubled)).factors, 4 * scan.factors, rtol=1e-6
    )
    halved = replace(scan, factors=scan.factors / 2)
    assert api.with_detector_terms(halved, api.parse_layout("chessboard:1x1", geometry.scanner)) is halved


def test_randoms_in_counts_are_divided_by_a_norm_that_comes_later():
    raw = raw_scan(small_geometry(2))
    whole = api.with_detector_terms(raw)
    counts = whole.factors * whole.additive
    found = api.with_detector_terms(replace(raw, crystal_randoms=None, additive=counts, corrections=("RAN",)))
    np.testing.assert_allclose((found.factors, found.additive), (whole.factors, whole.additive), rtol=1e-5)
    assert found.corrections == whole.corrections


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scanner": api.GEOMETRIES["mmr"].scanner}, "Use the norm of the scanner that made the scan"),
        ({"scanner": replace(small_geometry().scanner, inner_radius_mm=250.0)}, "radius 250 mm"),
        ({"crystals": np.full((12, 144), np.nan)}, "NaN"),
        ({"crystals": np.zeros((12, 144))}, "efficiency of zero"),
    ],
)
def test_a_wrong_norm_is_refused(change, message):
    scan = raw_scan(small_geometry())
    with pytest.raises(api.InputError, match=message):
        api.with_detector_terms(replace(scan, norm=replace(scan.norm, **change)))
