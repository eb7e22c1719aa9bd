from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.raw.raw_set import open_raw_set
from sparsepet_clinical.raw.read import decode, scan_files
from sparsepet_clinical.tomography.corrections.decay import rate_per_count
from tests.support import mmr, rdf
from tests.support.cli import error_of, run
from tests.support.scans import mmr_list, small_expected, small_geometry, small_scan

GEOMETRY = small_geometry(span=3)


def sparsify(source, out, *options):
    return run("sparsify", source, "--out", out, *options)


def decoded(folder):
    return decode(open_raw_set(scan_files(folder)))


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
    full = decoded(mmr_list(test_data, tmp_path / "full"))
    assert sparsify(tmp_path / "full", tmp_path / "thin").exit_code == 0
    thin = decoded(tmp_path / "thin")
    assert thin.layout.name == "chessboard:1x1"
    before, after = (np.fromfile(next(tmp_path.glob(f"{name}/*.l")), "<u4") for name in ("full", "thin"))
    is_event = before < mmr.TIME
    kept = ~is_event
    kept[is_event] = np.logical_and(*(thin.layout.present[end] for end in mmr.ends_of(before[is_event] % mmr.PROMPT)))
    assert np.array_equal(after, before[kept])
    assert thin.info == full.info
    assert np.array_equal(thin.norm.crystals, full.norm.crystals)


@pytest.fixture(scope="module")
def decaying(tmp_path_factory):
    """A list of 10 s in which the activity halves, with singles that fall and a start that no part shares."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("decaying")
    words = mmr.list_words(
        *(mmr.random_addresses(n, rng) for n in (200_000, 50_000)), bucket_hz=lambda s: 8e4 - 4e3 * s
    )
    time_s = np.cumsum(words >> 29 == 0b100) / 1000
    words = words[(words >= mmr.TIME) | (rng.random(len(words)) < 0.5 ** (time_s / 10))]
    mmr.write_words(folder / "Doe.l", words, replace(mmr.INFO, half_life_s=10, bed_mm=-56))
    mmr.write_norm(folder / "Doe.n")
    return folder


def activity(scan):
    """Trues a second at the scan's start, from the prompts less the fitted randoms."""
    values, geometry = scan.crystal_randoms, scan.geometry
    randoms = (values.T @ (geometry.plane_of_rings >= 0) @ values)[geometry.crystal_pairs()].sum()
    return (scan.prompts.sum(dtype=float) - randoms) * rate_per_count(scan.info, mmr.INFO.start)


@pytest.mark.parametrize(
    ("options", "bucket_hz"),
    [
        (["--keep-fraction", 0.25], (60_000, 60_000)),
        (["--window", "6.5:"], (48_000, 68_000)),
        (["--window", "3.5:4.75", "--keep-fraction", 0.5], (68_000, 68_000)),
    ],
)
def test_a_lists_parts_share_no_event_and_each_has_its_activity_and_singles(decaying, tmp_path, options, bucket_hz):
    assert sparsify(decaying, tmp_path / "low", *options, "--rest", tmp_path / "rest").exit_code == 0
    lists = [np.fromfile(path, "<u4") for path in (decaying / "Doe.l", *tmp_path.glob("*/list.l"))]
    events, *parts = (words[words < mmr.TIME] for words in lists)
    if len(options) > 2:
        events = lists[0][slice(*(np.flatnonzero(lists[0] == mmr.TIME + ms)[0] for ms in (3500, 4750)))]
    assert np.array_equal(np.sort(np.concatenate(parts)), np.sort(events[events < mmr.TIME]))
    for name, rate in zip(("low", "rest"), bucket_hz, strict=True):
        part = decoded(tmp_path / name)
        # Within 3 standard deviations of the prompts less the delayeds, which are 0.6 of all events.
        tolerance = 3 / 0.6 / np.sqrt(part.crystal_counts.sum() / 2)
        assert activity(part) == pytest.approx(15_000 / 0.97, rel=tolerance)
        assert part.singles_hz.sum() == pytest.approx(224 * rate)
        assert (part.info.vendor, part.info.bed_mm, part.norm.quantification) == ("Siemens", -56, 2e7)
    assert not list(tmp_path.rglob("*Doe*"))


@pytest.mark.parametrize("options", [["--keep-fraction", 0.3], ["--window", ":3"]])
def test_the_parts_of_a_ge_list_add_up_and_keep_its_norm_map_and_randoms(tmp_path, options):
    rng, geometry = np.random.default_rng(0), rdf.ge_geometry()
    (source := tmp_path / "scan").mkdir()
    singles = rdf.singles_for(rng.uniform(1, 2, (4, 32)))
    rdf.write_list(source / "LIST0000.BLF", geometry, rng.poisson(20, geometry.shape), singles=singles)
    rdf.write_norm(source / "norm3d", geometry, rng.uniform(0.8, 1.2, (4, 32)))
    grid = api.image_grid(geometry)
    api.write_stir_image(source / "umap.hv", np.full(grid.shape, 0.096, np.float32), grid)
    assert sparsify(source, tmp_path / "low", *options, "--rest", tmp_path / "rest").exit_code == 0
    whole, low, rest = (api.read_acquisition(tmp_path / name) for name in ("scan", "low", "rest"))
    order = geometry.plane_of_rings, low.geometry.plane_of_rings
    np.testing.assert_array_equal((low.prompts + rest.prompts)[order[1]], whole.prompts[order[0]])
    for part, share in ((low, 0.3), (rest, 0.7)):
        assert part.info.kept_fraction * part.info.duration_s == pytest.approx(10 * share)
        assert part.prompts.sum() == pytest.approx(share * whole.prompts.sum(), rel=0.02)
        np.testing.assert_allclose(part.factors[order[1]], whole.factors[order[0]], rtol=1e-5)
        np.testing.assert_allclose(part.additive[order[1]], share * whole.additive[order[0]], rtol=1e-3)
        np.testing.assert_array_equal(part.mu_maps[0].values, whole.mu_maps[0].values)
        assert (part.info.vendor, part.info.in_utc, part.corrections) == ("GE", True, ("NORM", "RAN"))
    assert rest.info.start == rdf.INFO.start + timedelta(seconds=3 * ("--window" in options))


def test_thinning_a_read_scan_scales_its_randoms_and_kept_fraction():
    values = np.random.default_rng(0).uniform(1, 2, (12, 144))
    scan = api.with_detector_terms(replace(small_scan(GEOMETRY), factors=None, additive=None, crystal_randoms=values))
    thinned = api.with_detector_terms(api.thin(scan, None, 0.25, np.random.default_rng(0)))
    np.testing.assert_allclose(thinned.additive, scan.additive / 4, rtol=1e-5)
    assert thinned.info.kept_fraction == 0.25


def test_a_record_of_version_1_opens():
    scan = api.read_acquisition(Path(__file__).parent / "released" / "thinned")
    assert (scan.layout.name, scan.info.kept_fraction, scan.prompts.sum()) == ("chessboard:1x1", 0.25, 1430)
    assert (scan.info.position, scan.info.start, scan.info.vendor) == ("FFS", datetime(2024, 5, 6, 10), "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--window", "2:5"], "would be in two pieces"),
        (["--window", "5"], "must be START:STOP in seconds"),
        (["--window", "0:60", "--keep-fraction", 0.5], "not a part of the scan's 10 s"),
        (["--layout", "chessboard:1x1"], "Nothing is left for --rest"),
        (["--keep-fraction", 1e-12], "would hold no events"),
    ],
)
def test_a_pair_that_cannot_be_made_is_refused(decaying, tmp_path, options, cause):
    assert cause in error_of("sparsify", decaying, "--out", tmp_path / "low", "--rest", tmp_path / "rest", *options)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_or_left_behind(tmp_path):
    api.write_petric(small_scan(GEOMETRY, "chessboard:1x1"), tmp_path / "sparse")
    for out, options, cause in (
        ("out", [], "already sparse"),
        ("out", ["--keep-fraction", "1.5"], "at most 1"),
        ("out", ["--window", "0:5"], "a window needs list mode"),
        ("out", ["--keep-fraction", "0.5", "--rest", tmp_path / "out" / "rest"], "neither inside the other"),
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
