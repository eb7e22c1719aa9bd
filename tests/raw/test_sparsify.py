from dataclasses import replace

import numpy as np
import pytest

from sparsepet_clinical import api
from tests.support.cli import run
from tests.support.scans import mmr_list, small_expected, small_geometry, small_scan

GEOMETRY = small_geometry(span=3)


def sparsify(source, out, *options):
    return run("sparsify", source, "--out", out, *options)


def test_a_thinned_sinogram_is_poisson_with_the_layouts_mean(tmp_path):
    api.write_petric(small_scan(GEOMETRY), tmp_path / "full")
    assert (
        sparsify(tmp_path / "full", tmp_path / "thin", "--layout", "chessboard:2x2", "--keep-fraction", "0.5").exit_code
        == 0
    )
    scan = api.read_acquisition(tmp_path / "thin")
    assert scan.layout.name == "chessboard:2x2"
    assert "kept fraction := 0.5" in (tmp_path / "thin" / "prompts.hs").read_text()
    expected = small_expected(GEOMETRY)[1]
    mean = (0.5 * expected.prompts * scan.layout.measured_fraction(GEOMETRY))[GEOMETRY.plane_of_rings]
    counts = scan.prompts[scan.geometry.plane_of_rings]
    assert not counts[mean == 0].any()
    assert counts.sum() == pytest.approx(mean.sum(), rel=0.003)
    assert ((counts - mean)[mean > 0] ** 2 / mean[mean > 0]).mean() == pytest.approx(1, abs=0.02)
    assert scan.additive.sum() == pytest.approx(expected.additive.sum() / 2, rel=1e-4)


def test_a_thinned_list_keeps_exactly_the_events_of_the_remaining_crystals(test_data, tmp_path):
    full = api.read_acquisition(mmr_list(test_data, tmp_path / "full"))
    assert sparsify(tmp_path / "full", tmp_path / "thin").exit_code == 0
    thin = api.read_acquisition(tmp_path / "thin")
    assert thin.layout.name == "chessboard:1x1"
    assert not thin.crystal_counts[~thin.layout.present].any()
    assert (thin.prompts <= full.prompts).all()
    assert thin.prompts.sum() / full.prompts.sum() == pytest.approx(0.25, abs=0.01)
    assert thin.info == full.info
    np.testing.assert_array_equal(thin.factors, full.factors)


def test_nothing_is_overwritten_or_left_behind(tmp_path):
    api.write_petric(small_scan(GEOMETRY, "chessboard:1x1"), tmp_path / "sparse")
    for out, options, cause in (
        ("out", [], "already sparse"),
        ("out", ["--keep-fraction", "1.5"], "at most 1"),
        ("sparse", ["--keep-fraction", "0.5"], "not an empty folder"),
    ):
        result = sparsify(tmp_path / "sparse", tmp_path / out, *options)
        assert (result.exit_code, cause in result.output) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["sparse"]


def test_a_sparse_scan_without_a_record_is_not_thinned_again_and_dead_crystals_are_recorded(tmp_path):
    present = np.ones((12, 144), bool)
    present[:6, 8:12] = False
    for name, layout in (("sparse", "chessboard:1x1"), ("failed", api.Layout("mask", present))):
        api.write_petric(replace(small_scan(GEOMETRY, layout), layout=None), tmp_path / name)
    assert "already sparse (chessboard:1x1)" in sparsify(tmp_path / "sparse", tmp_path / "out").output
    assert sparsify(tmp_path / "failed", tmp_path / "out").exit_code == 0
    expected = present & api.parse_layout("chessboard:1x1", GEOMETRY.scanner).present
    np.testing.assert_array_equal(api.read_acquisition(tmp_path / "out").layout.present, expected)
