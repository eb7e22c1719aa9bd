from dataclasses import replace
from pathlib import Path

import pytest

from sparsepet_clinical.dicom.header import Patient
from sparsepet_clinical.pipeline.match import match
from tests.support.toy_plugins import TOY_RAW
from tests.support.whole_body import STACK, StackSettings, bed, header

DAY_S = 86_400
SCAN = bed("scan", 0, n_beds=1)
BEDS = [bed(f"bed{n}", 200 * n, 190 * n, n_beds=3) for n in range(3)]


def norm(name, days, **fields):
    return header("norm", name, -days * DAY_S, **{"study_uid": "7.7", "patient": Patient("QC")} | fields)


def umap(name, middle_mm=0, start_s=0, kind="attenuation-map", length_mm=330, **fields):
    return header(kind, name, start_s, extent_mm=(middle_mm - length_mm / 2, middle_mm + length_mm / 2), **fields)


def bare(one, path):
    return replace(one, files=(Path(path),), series_uid="", study_uid="", frame_of_reference_uid="", patient=Patient())


def chosen(*series, **settings):
    [one], [backwards] = (match(STACK, order, StackSettings(**settings)) for order in (series, series[::-1]))
    assert one == backwards
    return one, " ".join(header.series_uid for header in one.inputs.values()).strip()


def test_a_scan_waits_only_for_what_it_lacks():
    others = norm("norm", 1), umap("map"), umap("table", kind="hardware-map")
    assert chosen(SCAN)[0].awaited == ("norm", "mu-map")
    assert chosen(SCAN, mu_map="given")[0].awaited == ("norm",)
    assert chosen(SCAN, *others)[1] == "scan norm map table"
    whole, names = chosen(replace(SCAN, needs=(), n_beds=None), *others)
    assert (names, whole.awaited, whole.unfilled, whole.warnings) == ("scan", (), (), ())
    assert chosen(replace(SCAN, n_beds=None), *others)[0].awaited == ("emission",)


def test_the_norm_is_the_scanners_latest_before_the_scan_and_its_copies_are_one():
    others = norm("old", 3), norm("later", -0.1), norm("elsewhere", 0.1, scanner="mMR 8"), norm("copy", 1)
    assert chosen(SCAN, norm("norm", 1, study_uid="1.1"), *others)[1] == "scan norm"
    for scanner, names in (("mMR", "scan own"), ("mMR 8", "scan")):
        assert chosen(SCAN, norm("own", 1, study_uid="1.1", patient=SCAN.patient, scanner=scanner))[1] == names
    assert "made after the scan" in chosen(SCAN, *others[1:3])[0].warnings[0]


def test_an_old_norm_is_named_and_blocks_unless_it_came_with_the_scan_or_the_limit_is_raised():
    one, names = chosen(SCAN, norm("norm", 31))
    assert names == "scan"
    assert one.blocked.startswith("The norm of 2025-01-29 was measured 31.0 days before the scan, and the limit is 30")
    one, names = chosen(SCAN, norm("norm", 31), norm_max_age_days=32)
    assert (names, one.blocked, one.warnings) == ("scan norm", None, ())
    one, names = chosen(SCAN, norm("norm", 31, study_uid="1.1"))
    assert (names, one.blocked, "norm" in one.awaited) == ("scan norm", None, True)
    assert "norm of 2025-01-29" in one.warnings[0]


def test_a_true_map_goes_before_a_ct_and_neither_comes_from_another_frame_of_reference():
    ct = umap("ct", kind="ct")
    assert chosen(SCAN, ct, umap("map", start_s=-900))[1] == "scan map"
    assert chosen(SCAN, ct, umap("map", frame_of_reference_uid="9"))[1] == "scan ct"
    one, names = chosen(SCAN, replace(ct, frame_of_reference_uid="9"))
    assert names == "scan"
    assert "another frame of reference" in one.warnings[0]
    assert "2 series suit the role mu-map" in chosen(SCAN, umap("dixon"), umap("ute"))[0].warnings[0]


def test_each_bed_brings_its_own_map_of_its_own_pass():
    maps = [umap(f"map{n}", -200 * n, 190 * n + 5) for n in range(3)]
    later = [umap(f"later{n}", -200 * n, 3600 + 190 * n) for n in range(4)]
    one, names = chosen(*BEDS, *maps, *later)
    assert (names, one.awaited) == ("bed0 bed1 bed2 map0 map1 map2", ("norm",))
    assert list(one.inputs) == ["emission", "emission.2", "emission.3", "mu-map", "mu-map.2", "mu-map.3"]
    assert all("mu-map" in chosen(*BEDS, *maps[:n])[0].awaited for n in (1, 2))
    one, names = chosen(*BEDS, *maps, umap("composed", -200, length_mm=730))
    assert (names, one.awaited) == ("bed0 bed1 bed2 composed", ("norm",))
    assert chosen(BEDS[1], *maps)[1] == "bed1 map1"


def test_times_on_two_clocks_choose_no_map():
    in_utc = replace(SCAN, in_utc=True)
    assert chosen(in_utc, umap("map", start_s=3600))[1] == "scan map"
    assert "2 series suit" in chosen(in_utc, umap("map", start_s=3600), umap("earlier"))[0].warnings[0]


@pytest.mark.parametrize(
    "change", [{"patient": Patient("P2")}, {"patient": Patient("P1", name="B")}, {"study_uid": "2"}]
)
def test_beds_of_another_patient_or_study_never_join(change):
    assert [len(one.beds) for one in match(STACK, [*BEDS[:2], replace(BEDS[2], **change)])] == [2, 1]


def test_a_role_without_all_beds_still_gets_a_job_for_each():
    assert [(list(one.inputs), one.warnings) for one in match(TOY_RAW, BEDS[:2])] == [(["raw"], ())] * 2


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["a/map"], "a/map"),
        (["a/deep/er/map", "map", "b/map"], "a/deep/er/map"),
        (["map", "ab/map"], ""),
        (["a/one/map", "a/two/map"], ""),
    ],
)
def test_bare_files_take_the_only_map_in_or_below_their_folder(paths, expected):
    maps = [umap(path, 300 * n, 60 * n, files=(Path(path),)) for n, path in enumerate(paths)]
    one, names = chosen(bare(SCAN, "a/list"), *maps)
    assert names == expected
    assert any("The output is unidentified" in warning for warning in one.warnings) == bool(expected)


def test_a_map_belongs_to_the_nearest_bare_files_above_it():
    outer, inner = match(STACK, [bare(SCAN, "list"), bare(SCAN, "b/list"), umap("map", files=(Path("b/mu/1"),))])
    assert (list(outer.inputs), list(inner.inputs)) == (["emission"], ["emission", "mu-map"])


def test_a_scan_that_is_split_says_so_but_a_second_pass_does_not():
    first, second, third = (replace(one, n_beds=None) for one in BEDS)
    early, late = match(STACK, [first, second, replace(third, frame_of_reference_uid="9")])
    assert "the bed at 400 mm is next to it, but not joined" in early.warnings[0]
    assert "the beds at 0, 200 mm are next to it" in late.warnings[0]
    again = [bed(f"again{n}", 200 * n, 3600 + 190 * n) for n in range(2)]
    assert [one.warnings for one in match(STACK, [first, second, third, *again])] == [(), ()]


def test_a_scan_that_is_packed_twice_has_no_bed_twice():
    beds = [replace(one, scan_key="k") for one in BEDS]
    copies = [replace(one, series_uid=f"{one.series_uid}-copy") for one in beds]
    assert [(len(one.beds), one.missing_beds) for one in match(STACK, beds + copies)] == [(3, None)] * 2
    whole, begun = match(STACK, [*beds, replace(copies[0], series_uid="a", holds="with norm")])
    assert (whole.beds, len(begun.beds), bool(begun.missing_beds)) == (beds, 1, True)


def test_a_norm_before_the_scan_goes_before_a_nearer_one_after_it():
    own = {"study_uid": "1.1"}
    assert chosen(SCAN, norm("before", 0.6, **own), norm("after", -0.4, **own))[1] == "scan before"


def test_an_old_norm_of_another_study_does_not_block_a_scan_that_brought_its_own():
    one, names = chosen(SCAN, norm("own", 45, study_uid="1.1"), norm("other", 40))
    assert (names, one.blocked) == ("scan own", None)


def test_without_a_serial_number_a_scan_keeps_its_own_norm_and_doubts_any_other():
    scan, other = replace(SCAN, scanner="mMR", lacks_serial=True), norm("other", 0.1, scanner="mMR")
    one, names = chosen(scan, other, norm("own", 1, scanner="mMR", study_uid="1.1"))
    assert (names, one.warnings) == ("scan own", ())
    assert "no serial number" in chosen(scan, other)[0].warnings[0]


def test_bare_files_take_no_norm_of_another_machine():
    for scanner, names in (("mMR 7", "norm"), ("mMR 8", "")):
        assert chosen(bare(SCAN, "a/list"), norm("norm", 1, scanner=scanner, files=(Path("a/norm"),)))[1] == names


def test_a_damaged_norm_is_named_only_until_a_newer_one_comes():
    damaged = norm("damaged", 2, problem="It is cut short.")
    assert "cut short" in chosen(SCAN, damaged, norm("norm", 3))[0].warnings[0]
    assert chosen(SCAN, damaged, norm("norm", 1))[0].warnings == ()


def test_a_map_made_during_a_long_frame_goes_before_the_last_scans():
    assert chosen(replace(SCAN, duration_s=1800), umap("own", 0, 600), umap("last", 0, -300))[1] == "scan own"


def test_the_maps_of_another_pass_displace_none_and_fill_in_only_with_a_warning():
    maps = [umap(f"map{n}", -200 * n, 190 * n + 5) for n in range(3)]
    assert chosen(*BEDS, *maps, umap("composed", -200, -3600, length_mm=730))[1] == "bed0 bed1 bed2 map0 map1 map2"
    one, names = chosen(*BEDS, *maps[:2], umap("earlier", -400, -3600))
    assert (names, "mu-map" in one.awaited) == ("bed0 bed1 bed2 earlier map0 map1", True)
    assert "different passes" in one.warnings[0]


def test_no_hardware_map_passes_for_all_where_table_and_coil_come_apart():
    parts = [umap(name, 0, n, kind="hardware-map", description=name) for n, name in enumerate(("table", "coils"))]
    one, names = chosen(SCAN, *parts)
    assert (names, "Give one map of them all" in one.warnings[0]) == ("scan", True)


@pytest.mark.parametrize(("start_s", "takes_map"), [(0, True), (180, True), (2400, False)])
def test_bare_scans_in_one_folder_share_a_map_only_if_they_are_parts_of_one_frame(start_s, takes_map):
    scans = bare(SCAN, "a/one"), bare(bed("", 0, start_s, n_beds=1), "a/two")
    matches = match(STACK, [*scans, umap("map", files=(Path("a/mu/1"),))])
    assert ["mu-map" in one.inputs for one in matches] == [takes_map] * 2
