import re
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

from benchmarks.stir import run_stir
from sparsepet_clinical import api
from sparsepet_clinical.raw.detect import find_raw_sets
from sparsepet_clinical.raw.stir_sinogram import write_sinogram
from sparsepet_clinical.raw.study_keys import BED_KEY
from tests.support import mmr, rdf
from tests.support.scans import edit_header
from tests.support.toy_plugins import toy_scan
from tests.support.vendor_objects import wrap_siemens

SCAN = toy_scan()
GEOMETRY = SCAN.geometry
N_FUZZED = 150
START = datetime(2024, 5, 6, 10)
DOSE = {"injected_bq": 2e8, "injection": datetime(2024, 5, 6, 9)}


def write_map(path, bed_mm=None, per_cm=0.096, n_slices=7):
    path.parent.mkdir(parents=True, exist_ok=True)
    grid = api.ImageGrid(9, 10.0, n_slices, 2.5)
    api.write_stir_image(path, np.full(grid.shape, per_cm, np.float32), grid)
    if bed_mm is not None:
        edit_header(path, "number of dimensions", f"3\n{BED_KEY} := {bed_mm}")
    return path


def write_bed(path, **info):
    api.write_petric(toy_scan(**info), path.parent / "staged")
    for old in (path.parent / "staged").iterdir():
        old.rename(path.with_suffix(old.suffix))
    edit_header(path, "name of data file", path.with_suffix(".s").name)


def write_term(path, values):
    write_sinogram(path, GEOMETRY, np.broadcast_to(np.float32(values), GEOMETRY.shape))


def found_in(folder):
    return find_raw_sets(folder.rglob("*"))


@pytest.fixture
def folder(tmp_path):
    write_bed(tmp_path / "scan/sim.hs")
    return tmp_path / "scan"


@pytest.mark.parametrize("name", ["mu_map", "NEMA-UMAP", "mumap", "attenuation"])
def test_maps_beside_a_scan_are_its_own(folder, name):
    write_map(folder / f"{name}.hv")
    write_map(folder / "hardware_mu_map.hv", per_cm=0.2)
    write_map(folder / "attenuation_corrected.hv", per_cm=900)
    patient, hardware = api.read_acquisition(folder).mu_maps
    assert (patient.values.max(), hardware.values.max()) == pytest.approx((0.0096, 0.02))
    np.testing.assert_allclose(patient.affine @ [0, 0, 0, 1], [-40, -40, -7.5, 1])


@pytest.mark.parametrize(("n_slices", "offset_mm"), [(7, 0), (15, 0), (15, 5)])
def test_a_map_lies_where_stir_projects_it(peers, folder, n_slices, offset_mm):
    header = write_map(folder / "mu_map.hv", per_cm=0, n_slices=n_slices)
    edit_header(header, "first pixel offset (mm) [3]", offset_mm)
    np.memmap(folder / "mu_map.v", "<f4", "r+", shape=(n_slices, 9, 9))[n_slices // 2 - 1, 4, 4] = 0.1
    (folder / "stir").mkdir()
    run_stir(peers, folder, "forward_project", "stir/projected.hs", "mu_map.hv", "sim.hs")
    projected = api.read_acquisition(folder / "stir")
    ring = projected.prompts[projected.geometry.plane_of_rings.diagonal()].sum(axis=(1, 2)).argmax()
    [volume] = api.read_acquisition(folder / "sim.hs").mu_maps
    assert (volume.affine @ [4, 4, n_slices // 2 - 1, 1])[2] == GEOMETRY.scanner.ring_z_mm[ring]


@pytest.mark.parametrize(("recorded", "n_maps"), [((), 0), (("NORM", "ATTN"), 0), (("NORM",), 1)])
def test_nothing_is_corrected_twice(tmp_path, recorded, n_maps):
    api.write_petric(replace(SCAN, factors=np.full_like(SCAN.prompts, 0.3), corrections=recorded), tmp_path)
    write_map(tmp_path / "mu_map.hv")
    for name in ("efficiencies.hs", "randoms.hs", "norm.hs"):
        write_term(tmp_path / name, 2)
    scan = api.read_acquisition(tmp_path)
    assert (len(scan.mu_maps), scan.corrections, scan.additive, scan.factors.max()) == (
        n_maps,
        recorded,
        None,
        np.float32(0.3),
    )


@pytest.mark.parametrize(("name", "value"), [("efficiencies.hs", 0.5), ("inverse_efficiencies.hs", 2)])
@pytest.mark.parametrize("randoms", ["randoms.hs", "delayeds.hs"])
def test_a_plain_sinogram_takes_its_efficiencies_and_randoms(folder, name, value, randoms):
    write_term(folder / name, value)
    np.memmap(folder / name.replace(".hs", ".s"), "<f4", "r+")[0] = 0 if value < 1 else 1e20
    write_term(folder / randoms, 3)
    scan = api.read_acquisition(folder)
    live = scan.factors > 0
    assert (scan.corrections, np.count_nonzero(~live)) == (("NORM", "RAN"), 1)
    np.testing.assert_allclose(scan.factors[live], 0.5)
    np.testing.assert_allclose((scan.factors * scan.additive)[live], 3, rtol=1e-3)


def test_a_stir_sinogram_takes_its_scanners_own_norm_and_no_other(tmp_path):
    geometry = rdf.ge_geometry()
    api.write_petric(api.Acquisition(geometry=geometry, prompts=np.ones(geometry.shape, np.float32)), tmp_path)
    write_sinogram(tmp_path / "randoms.hs", geometry, np.full(geometry.shape, 3, np.float32))
    rdf.write_norm(tmp_path / "norm3d", geometry, np.full((4, 32), 0.5))
    mmr.write_norm(tmp_path / "norm.n")
    scan = api.read_acquisition(tmp_path)
    assert scan.corrections == ("NORM", "RAN")
    np.testing.assert_allclose(scan.factors[:, 0, 10], 0.25 * scan.geometry.pairs_per_plane, rtol=1e-3)
    np.testing.assert_allclose(scan.factors * scan.additive, 3, rtol=1e-5)


def test_a_norm_joins_a_list_whichever_of_them_is_bare(tmp_path):
    events = mmr.write_list(tmp_path / "a/list.l", mmr.random_addresses(99, np.random.default_rng(0)))
    norm = mmr.write_norm(tmp_path / "b/norm.n")
    wrap_siemens(norm, tmp_path / "a/norm.ptd", "ptd")
    wrap_siemens(events, tmp_path / "b/list.dcm")
    found = found_in(tmp_path)
    assert [(one.holds.endswith("with Siemens norm"), one.needs) for one in found] == [(True, ("attenuation-map",))] * 2
    mmr.write_norm(tmp_path / "b/older.n")
    assert "could both correct this scan" in found_in(tmp_path)[1].problem


@pytest.mark.parametrize("pattern", ["bed{}_prompts.hs", "Bed {}/sim.hs"])
def test_numbered_beds_share_a_map_and_efficiencies_and_keep_their_own_randoms(tmp_path, pattern):
    for bed in (1, 2, 4):
        write_bed(path := tmp_path / pattern.format(bed), bed_mm=10.0 * bed)
        write_term(path.with_name(re.sub("prompts|sim", "randoms", path.name)), bed)
    write_term(tmp_path / "efficiencies.hs", 0.5)
    write_map(tmp_path / "mu_map.hv")
    assert all("serves several beds" in one.problem for one in found_in(tmp_path))
    write_map(tmp_path / "mu_map.hv", bed_mm=20)
    beds = found_in(tmp_path)
    assert {(one.scan_key, one.n_beds, one.problem) for one in beds} == {(beds[0].scan_key, 4, None)}
    scans = [api.read_acquisition(one.files) for one in beds]
    assert [scan.additive.max() for scan in scans] == [2, 4, 8]
    assert [scan.mu_maps[0].affine[2, 3] + 7.5 for scan in scans] == [-10, 0, 20]
    assert api.read_acquisition(beds[2].files[0]).mu_maps[0].affine[2, 3] == 12.5


@pytest.mark.parametrize(
    ("names", "second", "n_scans"),
    [
        (("a/x.hs", "b/y.hs"), DOSE, 1),
        (("x.hs", "y.hs"), DOSE, 1),
        (("a/x.hs", "b/y.hs"), DOSE | {"injected_bq": 3e8}, 2),
        (("x.hs", "y.hs"), DOSE | {"injected_bq": 3e8}, 2),
        (("a/x.hs", "b/y.hs"), DOSE | {"start": START + timedelta(hours=1)}, 2),
        (("a/x.hs", "b/y.hs"), DOSE | {"bed_mm": 0.0}, 2),
        (("a/x.hs", "b/y.hs"), {}, 2),
        (("a_bed1.hs", "b_bed2.hs"), {"start": None}, 2),
    ],
)
def test_other_files_are_beds_only_on_strong_evidence(tmp_path, names, second, n_scans):
    first = {"start": START, "duration_s": 60.0, "bed_mm": 0.0} | (DOSE if "injection" in second else {})
    write_bed(tmp_path / names[0], **first)
    write_bed(tmp_path / names[1], **first | {"start": START + timedelta(seconds=70), "bed_mm": 150.0} | second)
    assert len({one.scan_key for one in found_in(tmp_path)}) == n_scans


def test_a_tree_of_links_as_git_annex_keeps_it_is_read(folder, tmp_path):
    write_map(folder / "mu_map.hv")
    for n, path in enumerate(sorted(folder.glob("*.*"))):
        (store := tmp_path / f"objects/{n}").mkdir(parents=True)
        path.symlink_to(path.rename(store / "SHA256E"))
    scan = api.read_acquisition(folder)
    assert (scan.prompts.sum(), len(scan.mu_maps)) == (SCAN.prompts.sum(), 1)


@pytest.mark.parametrize(
    ("header", "named", "data"),
    [
        ("a.l.hdr", r"..\export\Doe.l", "a.l"),
        ("a.hdr", "Doe.l", "a.l"),
        ("a.l.hdr", "b.bf", "b.bf"),
        ("A.L.HDR", "a.l", "A.L"),
    ],
)
def test_a_siemens_header_finds_its_renamed_data(tmp_path, header, named, data):
    written = mmr.write_words(tmp_path / "list.l", np.zeros(4)).rename(tmp_path / header)
    written.write_text(written.read_text().replace("list.l", named))
    (tmp_path / "list.l").rename(tmp_path / data)
    (tmp_path / "._old.n").touch()
    assert [(one.files, one.problem) for one in found_in(tmp_path)] == [((written, tmp_path / data), None)]


@pytest.mark.parametrize("name", ["mu_map_with_hardware", "umap-no-hardware", "mumap+hardware"])
def test_a_patients_map_that_mentions_hardware_is_not_added_to_another(folder, name):
    write_map(folder / f"{name}.hv")
    assert len(api.read_acquisition(folder).mu_maps) == 1
    write_map(folder / "mu_map.hv")
    assert "could both correct" in found_in(folder)[0].problem


def two_scans_and_a_map(folder):
    write_bed(folder / "second.hs")
    write_map(folder / "mu_map.hv")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: shutil.copy(folder / "sim.hs", folder / "randoms.hs"), "also the data of sim.hs"),
        (lambda folder: write_term(folder / "norm.hs", 1), "could multiply or divide"),
        (lambda folder: (folder / "randoms.s").touch(), "randoms.s has no randoms.hs"),
        (lambda folder: [write_term(folder / f"{n}.hs", 1) for n in ("randoms", "delayeds")], "could both correct"),
        (lambda folder: [write_map(folder / f"{n}.hv") for n in ("mu_map", "umap")], "could both correct"),
        (lambda folder: write_map(folder / "mu_map.hv", per_cm=960), "no map in 1/cm"),
        (lambda folder: write_map(folder / "mu_map.hv").with_suffix(".v").write_bytes(b"1"), "cut short"),
        (lambda folder: write_map(folder / "hardware_map.hv"), "no map of the patient"),
        (two_scans_and_a_map, "mu_map.hv could belong to several scans, such as second.hs"),
    ],
)
def test_a_doubtful_set_is_refused(folder, spoil, cause):
    spoil(folder)
    with pytest.raises(api.InputError, match=re.escape(cause)):
        api.read_acquisition(folder / "sim.hs")


def test_a_norm_whose_header_is_lost_is_not_passed_over(tmp_path):
    mmr.write_words(tmp_path / "list.l", np.zeros(4))
    header = mmr.write_norm(tmp_path / "norm.n")
    header.write_text(header.read_text(), encoding="utf-16")
    assert "norm.n.hdr is not UTF-8 text" in found_in(tmp_path)[0].problem
    header.unlink()
    assert "norm.n has no header" in found_in(tmp_path)[0].problem


def test_no_damage_to_a_header_gives_anything_but_an_input_error(tmp_path):
    headers = [
        mmr.write_words(tmp_path / "list.l", np.zeros(4)),
        mmr.write_norm(tmp_path / "norm.n"),
        write_map(tmp_path / "mu_map.hv", bed_mm=0),
    ]
    values = [
        "",
        "0",
        "-1",
        "1e308",
        "1e-320",
        "nan",
        "{}",
        "{1,2}",
        "9" * 400,
        "1.5",
        "\0",
        "..",
        "\x85",
        "9999:12:31",
    ]
    rng, n_refused = np.random.default_rng(3), 0
    for _ in range(N_FUZZED):
        header = headers[rng.integers(3)]
        lines = (original := header.read_text()).splitlines()
        line = rng.integers(len(lines))
        lines[line] = lines[line].partition(":=")[0] + ":=" + values[rng.integers(len(values))]
        header.write_text("\n".join(lines))
        problems = [one.problem for one in found_in(tmp_path) if one.problem]
        assert all(len(problem.splitlines()) == 1 for problem in problems)
        n_refused += bool(problems)
        header.write_text(original)
    assert 0 < n_refused < N_FUZZED


def test_finding_raw_data_loads_no_heavy_library(tmp_path):
    wrap_siemens(mmr.write_words(tmp_path / "list.l", np.zeros(4)), tmp_path / "list.ptd", "ptd")
    mmr.write_norm(tmp_path / "norm.n")
    write_map(tmp_path / "mu_map.hv")
    script = (
        "import sys, pathlib; from sparsepet_clinical.pipeline.gather import gather; path = pathlib.Path(sys.argv[1]);"
        "print([one.problem for one in gather([path], path).series], {'torch', 'numba', 'h5py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "[None, None] set()\n"
