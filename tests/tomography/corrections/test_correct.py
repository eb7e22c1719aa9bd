from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from benchmarks.raw_scans import map_of, mean_scan
from sparsepet_clinical import api
from sparsepet_clinical.tomography.corrections.maps import place
from tests.support.scans import mmr_list
from tests.support.stir_phantoms import (
    BQ_PER_ML,
    GEOMETRY,
    INFO,
    MULTIPLE_SCATTER,
    SCANNER,
    as_map,
    background,
    mu_map,
    phantom,
    stir_scan,
    stir_sinograms,
)

GRID = api.image_grid(GEOMETRY)
FULL = api.parse_layout("full", SCANNER)
WIDE = api.ImageGrid(125, 4.0, 40, 7.0)


@cache
def projector():
    return api.Projector(GEOMETRY, GRID, 12)


def image_of(corrected):
    scan = corrected.scan
    return api.osem(projector(), scan.prompts, scan.weights, scan.additive, iterations=4).numpy()


@cache
def corrected_phantom(name, layout="full"):
    scan = stir_scan(name, layout)
    return api.correct(scan, scan.layout)


def with_map(scan, shift_mm=(0, 0, 0), scales=(1, 1, 1)):
    transform = np.diag([*scales, 1.0])
    transform[:3, 3] = shift_mm
    return replace(scan, mu_maps=(api.moved(scan.mu_maps[0], transform),))


@cache
def calibration():
    inside = background("calibration", *np.ix_(*GRID.axes_mm))
    return BQ_PER_ML["calibration"] / image_of(corrected_phantom("calibration"))[inside].mean()


@pytest.mark.parametrize("layout", ["full", "chessboard:1x1"])
@pytest.mark.parametrize("name", ["cylinder", "nema"])
def test_stirs_phantoms_come_back_within_3_percent_after_scaling_on_another(name, layout):
    corrected = corrected_phantom(name, layout)
    assert (corrected.corrections, corrected.warnings) == (("NORM", "RAN", "ATTN", "SCAT"), ())
    image, (z, y, x) = image_of(corrected) * calibration(), np.ix_(*GRID.axes_mm)
    inner = np.hypot(y, x) < 80
    for region in (inner, ~inner, x < 0, x > 0, y < 0, y > 0, z < -10, z > 10):
        assert image[background(name, z, y, x) & region].mean() == pytest.approx(BQ_PER_ML[name], rel=0.03)

    trues, single = stir_sinograms(name).sum(axis=(1, 2, 3))
    scatter = MULTIPLE_SCATTER * single
    assert corrected.measures["scatter_fraction"] == pytest.approx(scatter / (trues + scatter), abs=0.015)
    profile = corrected.profile
    modelled = (profile.randoms + profile.scatter)[profile.in_tails]
    assert modelled.sum() == pytest.approx(profile.prompts[profile.in_tails].sum(), rel=0.03)


def test_missing_lines_get_the_terms_of_the_full_ring():
    sparse, full = corrected_phantom("nema", "chessboard:1x1").scan, corrected_phantom("nema").scan
    (factors, additive), missing = sparse.full_ring_terms(), sparse.fraction == 0
    assert not sparse.weights[missing].any()
    assert np.median(factors[missing] / full.weights[missing]) == pytest.approx(1, abs=0.02)
    assert np.median(additive[missing] / full.additive[missing]) == pytest.approx(1, abs=0.03)


def test_the_callers_terms_are_spared_unless_given_up():
    scan = api.with_detector_terms(stir_scan("nema"))
    before = scan.factors.copy(), scan.additive.copy()
    spared = api.correct(scan, FULL).scan
    np.testing.assert_array_equal((scan.factors, scan.additive), before)
    reused = api.correct(scan, FULL, overwrite=True).scan
    assert reused.weights is scan.factors
    np.testing.assert_array_equal((reused.weights, reused.additive), (spared.weights, spared.additive))


@pytest.mark.parametrize("record", [("NORM", "RAN", "ATTN", "SCAT"), ()])
def test_nothing_is_done_twice(record):
    first = corrected_phantom("nema")
    again = api.correct(replace(first.acquisition, corrections=record), FULL)
    np.testing.assert_array_equal((again.scan.weights, again.scan.additive), (first.scan.weights, first.scan.additive))
    assert again.corrections == record
    assert "map was not used" in again.notes[-1]


@pytest.mark.parametrize("held", ["ATTN", "SCAT"])
def test_prepared_terms_get_only_what_they_lack(held):
    whole, plain = corrected_phantom("nema").scan, api.with_detector_terms(stir_scan("nema"))
    factors = whole.weights if held == "ATTN" else plain.factors
    counts = plain.factors * plain.additive if held == "ATTN" else whole.weights * whole.additive
    prepared = replace(plain, factors=factors, additive=counts / factors, corrections=("NORM", "RAN", held))
    found = api.correct(prepared, FULL)
    assert sorted(found.corrections) == ["ATTN", "NORM", "RAN", "SCAT"]
    np.testing.assert_allclose(found.scan.weights, whole.weights, rtol=1e-5)
    np.testing.assert_allclose(found.scan.additive, whole.additive, rtol=0.03)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shift_mm": (-25, 0, 0)}, r"should move by \+2\d mm in the scanner's x"),
        ({"scales": (1, -1, 1)}, "does not fit the emission"),
        ({"scales": (0.8, 0.8, 1)}, "beyond its outline"),
        ({"scales": (1.3, 1.3, 1)}, "outside the emission's outline"),
        ({"shift_mm": (0, 0, 150)}, "does not cover"),
    ],
)
def test_a_map_that_does_not_fit_is_refused(change, message):
    with pytest.raises(api.InputError, match=message):
        api.correct(with_map(stir_scan("cylinder"), **change), FULL)


def test_a_map_padded_with_empty_slices_is_refused():
    volume = mu_map("cylinder")
    padded = replace(volume, values=volume.values * (np.arange(80) < 46)[:, None, None])
    with pytest.raises(api.InputError, match="attenuation map does not"):
        api.correct(replace(stir_scan("cylinder"), mu_maps=(padded,)), FULL)


def test_a_small_misfit_is_measured_and_warns():
    corrected = api.correct(
        with_map(stir_scan("nema", "chessboard:1x1"), (0, 9, 0)), api.parse_layout("chessboard:1x1", SCANNER)
    )
    assert corrected.measures["map_shift_mm"] == pytest.approx(9, abs=1.5)
    assert "may not fit" in corrected.warnings[0]


def test_cut_off_arms_are_flagged_and_are_no_tails():
    trunk, (_, y, x) = phantom("nema", WIDE, 1), np.ix_(*WIDE.axes_mm)
    arms = np.hypot(y, np.abs(x) - 195) < 38
    body = api.Phantom(WIDE, trunk.activity + np.float32(4000) * arms, trunk.mu_per_mm + np.float32(0.0096) * arms)
    scan, _ = mean_scan(GEOMETRY, body, 3e7)
    cut = as_map(body.mu_per_mm * (np.abs(x) < 185), WIDE)
    whole, truncated = (api.correct(replace(scan, mu_maps=(each,)), FULL) for each in (map_of(body), cut))
    assert whole.warnings == ()
    assert len(truncated.warnings) == 1
    assert "arms seem to be cut off" in truncated.warnings[0]
    assert not truncated.profile.in_tails[np.abs(truncated.profile.position_mm) < 230].any()
    assert truncated.measures["scatter_fraction"] == pytest.approx(whole.measures["scatter_fraction"], abs=0.04)


def test_faint_cut_off_arms_beside_hot_organs_are_flagged_and_whole_ones_are_not():
    z, y, x = np.ix_(*WIDE.axes_mm)
    tissue = (np.hypot(y / 115, x / 165) < 1) | (np.hypot(y, np.abs(x) - 208) < 41)
    liver = np.sqrt(z**2 + y**2 + (x + 65) ** 2) < 70
    mu = np.broadcast_to(np.float32(0.0096) * tissue, WIDE.shape).copy()
    body = api.Phantom(WIDE, (tissue + 50 * liver).astype(np.float32), mu)
    scan, _ = mean_scan(replace(GEOMETRY, n_bins=151), body, 3e7)
    whole, cut = (api.correct(replace(scan, mu_maps=(as_map(mu * (np.abs(x) < mm), WIDE),)), FULL) for mm in (250, 212))
    assert whole.warnings == ()
    assert len(cut.warnings) == 1
    assert "arms seem to be cut off" in cut.warnings[0]
    assert not cut.profile.in_tails[np.abs(cut.profile.position_mm) < 250].any()
    assert cut.measures["scatter_fraction"] == pytest.approx(whole.measures["scatter_fraction"], abs=0.04)


def test_a_hardware_map_that_misses_part_of_the_bed_is_not_claimed():
    scan, table = stir_scan("nema"), api.grid_around([0, 130, 150], [240, 6, 300], 3)
    table = replace(table, values=table.values + np.float32(0.002), units=api.Units.PER_MM)
    corrected = api.correct(replace(scan, mu_maps=(*scan.mu_maps, table)), FULL)
    assert not api.conditions_of(corrected).hardware_map
    assert "hardware map covers 58% of this bed" in corrected.warnings[0]


@pytest.fixture
def nema_map(test_data):
    stored = api.read_stir_image(test_data / "raw" / "mmr-nema-norm-mumap" / "mu_map.hv")
    return as_map(stored.values / 10, api.ImageGrid(57, stored.spacing_mm[1], 127, stored.spacing_mm[0]))


def test_a_real_brain_scan_is_refused_the_real_nema_map(test_data, tmp_path, nema_map):
    scan = api.read_acquisition(mmr_list(test_data, tmp_path / "scan"))
    with pytest.raises(api.InputError, match="does not fit the emission"):
        api.correct(replace(scan, mu_maps=(nema_map,)), api.parse_layout("full", scan.geometry.scanner))


def test_the_real_nema_map_with_a_couch(nema_map):
    volume = nema_map
    mu, couch = place((volume,), WIDE).total, np.zeros(WIDE.shape, np.float32)
    couch[:, 102:104, 20:-20] = 0.012
    water = (mu > 0.006).astype(np.float32)
    scan, scale = mean_scan(GEOMETRY, api.Phantom(WIDE, water, mu + couch), 3e7)
    corrected = api.correct(replace(scan, mu_maps=(volume, as_map(couch, WIDE))), FULL)
    assert (corrected.corrections, corrected.warnings) == (("RAN", "ATTN", "SCAT"), ())
    assert corrected.has_hardware
    inside = binary_erosion(place((volume,), GRID).total > 0.006, iterations=4)
    assert image_of(corrected)[inside].mean() == pytest.approx(scale, rel=0.03)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda scan: replace(scan, crystal_randoms=None), "gives no randoms"),
        (lambda scan: replace(scan, crystal_randoms=scan.crystal_randoms * 1.6), "check the randoms"),
        (lambda scan: stir_scan("nema", info=replace(INFO, duration_s=0.1), randoms_share=2), "too few counts"),
    ],
)
def test_scatter_that_cannot_be_scaled_is_not_claimed(spoil, reason):
    corrected = api.correct(spoil(stir_scan("nema")), FULL)
    assert "ATTN" in corrected.corrections
    assert "SCAT" not in corrected.corrections
    assert "scatter_fraction" not in corrected.measures
    assert reason in corrected.warnings[0]


def test_a_small_error_in_the_randoms_is_fitted_out():
    scan = stir_scan("nema", randoms_share=2)
    corrected = api.correct(replace(scan, crystal_randoms=scan.crystal_randoms / 1.05**0.5), FULL)
    assert corrected.measures["randoms_scale"] == pytest.approx(1.05, abs=0.01)
    found = image_of(corrected)[background("nema", *np.ix_(*GRID.axes_mm))].mean() * calibration()
    assert found == pytest.approx(BQ_PER_ML["nema"], rel=0.03)


def test_a_patient_who_fills_the_field_leaves_no_tails():
    scan, narrow = stir_scan("cylinder"), replace(GEOMETRY, n_bins=47)
    corrected = api.correct(replace(scan, geometry=narrow, prompts=scan.prompts[..., 37:-37]), FULL)
    assert "SCAT" not in corrected.corrections
    assert "beside the patient" in corrected.warnings[0]


def test_an_impossible_energy_window_is_refused():
    with pytest.raises(api.InputError, match="does not hold 511 keV"):
        api.correct(stir_scan("nema", info=replace(INFO, energy_window_kev=(0.425, 0.65))), FULL)


@pytest.mark.parametrize(
    "change",
    [
        {"n_views": 24, "segments": api.spanned_segments(5, 7)},
        {"segments": api.spanned_segments(1, 0)},
        {"arc_corrected": True, "scanner": replace(SCANNER, arc_bin_mm=4.2, view_offset_deg=-12.0)},
    ],
)
def test_other_samplings_come_back_too(change):
    geometry = replace(GEOMETRY, **change)
    scan, scale = mean_scan(geometry, phantom("nema", WIDE, 1), 3e7)
    corrected, grid = api.correct(scan, FULL), api.image_grid(geometry)
    assert (corrected.corrections, corrected.warnings) == (("RAN", "ATTN", "SCAT"), ())
    terms = corrected.scan.prompts, corrected.scan.weights, corrected.scan.additive
    image = api.osem(api.Projector(geometry, grid, 6), *terms, iterations=6).numpy()
    assert image[background("nema", *np.ix_(*grid.axes_mm))].mean() == pytest.approx(
        scale * BQ_PER_ML["nema"], rel=0.03
    )
