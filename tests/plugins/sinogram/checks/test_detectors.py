from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.tomography.crystal_pairs import mean_pair_product
from tests.support.scans import small_expected, small_geometry, small_scan
from tests.support.sinogram_jobs import failed, result_of, values

GEOMETRY = small_geometry(2, n_rings=6)


def scan_with(efficiencies, geometry=GEOMETRY):
    """Crystals whose efficiencies the factors do not know of, and no recorded layout."""
    expected = small_expected(geometry)[1]
    mean = expected.prompts * mean_pair_product(geometry, efficiencies)
    return api.draw_counts(replace(expected, prompts=mean), np.random.default_rng(0))


def test_dead_weak_and_hot_crystals_are_counted_and_drawn_in_their_places():
    efficiencies = api.parse_layout("block-gaps:8:4", GEOMETRY.scanner).present.astype(float)
    efficiencies[2, 24:27], efficiencies[4, 61:63], efficiencies[1, 99] = 0, 0.5, 1.8
    result = result_of(scan_with(efficiencies), restore="none")
    found, n_crystals = values(result), 6 * 96 - 3
    assert found["dead_crystals"] == 3
    assert (found["weak_crystals"], found["hot_crystals"]) == pytest.approx((200 / n_crystals, 100 / n_crystals))
    picture = result.figures["Detector map"]

    def colour(ring, crystal):
        return picture.getpixel((64 + 7 * crystal + 3, 34 + 20 * ring + 10))

    assert [colour(2, 25), colour(4, 61), colour(1, 99), colour(0, 9)] == [
        (0, 0, 0),
        (0, 94, 220),
        (225, 45, 20),
        (255, 255, 255),
    ]


@pytest.mark.parametrize("scale", [1, 40])
def test_noise_flags_no_crystal_even_in_rescaled_counts(scale):
    scan = small_scan(GEOMETRY, "chessboard:1x1", 3e5)
    scan = replace(scan, prompts=scan.prompts * scale, factors=scan.factors * scale)
    found = values(result_of(scan, restore="none"))
    assert [found[name] for name in ("dead_crystals", "weak_crystals", "hot_crystals", "layout_misfit")] == [0] * 4


def test_a_missing_ring_fails_where_summed_rings_hide_it_from_the_input_checks():
    geometry = small_geometry(5)
    present = np.ones((12, 144), bool)
    present[5] = False
    scan = scan_with(present, geometry)
    assert failed(result_of(replace(scan, layout=api.Layout("mask", present)), restore="none")) == []
    wrong = result_of(scan, layout="full")
    assert values(wrong)["silent_crystals"] == 0
    assert "layout_misfit" in failed(wrong)


def test_uneven_crystals_do_not_fail_a_scan_that_has_no_norm():
    scan = scan_with(np.random.default_rng(1).lognormal(0, 0.2, (6, 144)))
    assert "weak_crystals" in failed(result_of(scan))
    assert failed(result_of(replace(scan, factors=None, additive=None))) == []
