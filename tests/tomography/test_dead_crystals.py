from dataclasses import replace

import numpy as np
import pytest
import torch

from sparsepet_clinical import api
from tests.support.scans import small_geometry, small_scan

SAMPLINGS = {"span 1": {}, "span 2": {"span": 2}, "span 7": {"span": 7}, "mashed": {"span": 3, "mashing": 2}}
NAMES = [
    "full",
    "chessboard:1x1",
    "chessboard:1x1:odd",
    "chessboard:2x2",
    "chessboard:3x4:odd",
    "ring-gaps:1:1",
    "block-gaps:8:4",
]


def dead_block():
    present = np.ones((12, 144), bool)
    present[6:, 40:44] = False
    return api.Layout("dead block", present)


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("name", NAMES)
def test_named_layouts_are_found(sampling, name):
    scan = small_scan(small_geometry(**SAMPLINGS[sampling]), name)
    found = api.find_layout(scan)
    np.testing.assert_array_equal(found.measured_fraction(scan.geometry), scan.layout.measured_fraction(scan.geometry))
    # Mashing two views makes both colours of a 1x1 chessboard give the same sinogram.
    assert found.name == name or (sampling, name) == ("mashed", "chessboard:1x1:odd")


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("with_factors", [True, False])
def test_a_failed_block_is_found(sampling, with_factors):
    scan = small_scan(small_geometry(**SAMPLINGS[sampling]), dead_block())
    found = api.find_layout(scan if with_factors else replace(scan, factors=None))
    np.testing.assert_array_equal(found.present, dead_block().present)


def test_any_mask_is_found_where_planes_are_not_summed_and_asked_for_where_they_are():
    layout = api.Layout("random", np.random.default_rng(0).random((12, 144)) < 0.8)
    np.testing.assert_array_equal(api.find_layout(small_scan(small_geometry(2), layout)).present, layout.present)
    with pytest.raises(api.InputError, match=r"sums too many.*Set layout"):
        api.find_layout(small_scan(small_geometry(7), layout))


@pytest.mark.parametrize("name", ["full", "chessboard:1x1"])
def test_too_few_counts_ask_for_the_setting(name):
    scan = small_scan(layout=name, n_prompts=3000)
    with pytest.raises(api.InputError, match=r"too few counts.*Set layout"):
        api.find_layout(scan)
    assert api.silent_crystals(scan, scan.layout) is None


@pytest.mark.parametrize("n_prompts", [5e3, 1e4, 2e4, 4e4, 1e5])
def test_chance_never_kills_a_crystal(n_prompts):
    try:
        assert api.find_layout(small_scan(n_prompts=n_prompts)).name == "full"
    except api.InputError:
        assert n_prompts < 2e4


def test_factors_that_are_zero_on_missing_lines_tell_when_counts_cannot():
    scan = small_scan(layout="chessboard:2x2", n_prompts=3000)
    masked = replace(scan, factors=scan.factors * scan.layout.measured_fraction(scan.geometry))
    assert api.find_layout(masked).name == "chessboard:2x2"


def test_rings_that_see_no_activity_are_not_dead():
    geometry = small_geometry()
    grid = api.image_grid(geometry)
    z, y, x = np.meshgrid(*grid.axes_mm, indexing="ij")
    source = torch.from_numpy((np.hypot(x, y) < 40) & (z < -25)).float()
    prompts = api.Projector(geometry, grid).project(source).numpy()
    assert not prompts[geometry.plane_of_rings[11]].any()
    assert api.find_layout(api.Acquisition(geometry=geometry, prompts=prompts)).name == "full"


@pytest.mark.parametrize("span", [1, 7])
def test_a_layout_that_keeps_dead_crystals_is_noticed(span):
    scan = small_scan(small_geometry(span), "chessboard:1x1")
    assert api.silent_crystals(scan, scan.layout).sum() == 0
    assert api.silent_crystals(scan, api.parse_layout("full", scan.geometry.scanner)).mean() == 0.5


@pytest.mark.parametrize(
    "dead",
    [np.s_[15], np.s_[10:13], np.s_[::2], np.s_[1::3], np.s_[12:16, 40:48]],
    ids=["one ring", "three rings", "even rings", "every third ring", "a small patch"],
)
@pytest.mark.parametrize("with_factors", [True, False])
def test_gaps_that_summed_planes_blur_are_never_taken_for_another_layout(dead, with_factors):
    present = np.ones((32, 144), bool)
    present[dead] = False
    scan = small_scan(small_geometry(11, n_rings=32), api.Layout("mask", present))
    scan = scan if with_factors else replace(scan, factors=None)
    assert api.explains_counts(scan, scan.layout)
    with pytest.raises(api.InputError, match=r"sums too many.*Set layout"):
        api.find_layout(scan)


def test_a_dead_block_beside_a_far_hotter_region_is_found():
    geometry = small_geometry()
    geometry = replace(geometry, segments=api.spanned_segments(1, 1))
    present = np.ones((12, 144), bool)
    present[6:10, 40:48] = False
    scan = small_scan(geometry, api.Layout("mask", present))
    hot = scan.prompts * np.where(geometry.ring_sums < 9, 8, 1).astype(np.float32)[:, None, None]
    np.testing.assert_array_equal(api.find_layout(replace(scan, prompts=hot)).present, present)


def test_crystals_that_the_factors_switch_off_are_not_unexplained():
    scan = small_scan(layout=dead_block())
    modelled = replace(scan, factors=scan.factors * dead_block().measured_fraction(scan.geometry))
    full = api.parse_layout("full", scan.geometry.scanner)
    assert (api.silent_crystals(scan, full).sum(), api.silent_crystals(modelled, full).sum()) == (24, 0)


@pytest.mark.parametrize("layout", ["full", "chessboard:1x1", "dead block"])
def test_a_scanner_with_gaps_between_blocks_and_summed_planes(layout):
    geometry = small_geometry(7)
    geometry = replace(geometry, scanner=replace(geometry.scanner, block=(6, 9), virtual_crystals=True))
    present = np.ones((12, 144), bool)
    present[6:, 37:45] = False
    scan = small_scan(geometry, api.Layout("mask", present) if layout == "dead block" else layout)
    masked = scan.factors * scan.layout.measured_fraction(geometry)
    for factors in (scan.factors, masked, None):
        np.testing.assert_array_equal(api.find_layout(replace(scan, factors=factors)).present, scan.layout.present)
