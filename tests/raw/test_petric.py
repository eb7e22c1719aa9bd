import re
import shutil
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.stir import run_stir
from sparsepet_clinical import api
from sparsepet_clinical.raw.detect import find_raw_sets
from sparsepet_clinical.raw.interfile import read_header
from sparsepet_clinical.raw.stir_geometry import read_geometry
from tests.support.scans import edit_header, small_geometry, small_scan

GEOMETRY = small_geometry(span=3, mashing=2, view_offset_deg=-3.5)


@pytest.fixture
def folder(tmp_path):
    api.write_petric(small_scan(GEOMETRY, "chessboard:3x4"), tmp_path / "scan")
    return tmp_path / "scan"


def assert_same_counts(found, scan):
    assert replace(found.geometry, segments=scan.geometry.segments) == scan.geometry
    np.testing.assert_array_equal(
        found.prompts[found.geometry.plane_of_rings], scan.prompts[scan.geometry.plane_of_rings]
    )


@pytest.mark.parametrize("position", [None, *api.PatientPosition])
def test_what_is_written_is_read_back(tmp_path, position):
    start, injection = datetime(2026, 3, 1, 0, 20, 5), datetime(2026, 2, 28, 23, 30)
    info = api.ScanInfo(position, start, 180.0, "F-18", 6586.2, 0.97, "FDG", 2.5e8, injection, simulated=True)
    scan = replace(small_scan(GEOMETRY, "chessboard:3x4"), info=info)
    api.write_petric(scan, tmp_path)
    found = api.read_acquisition(tmp_path / "prompts.hs")
    assert_same_counts(found, scan)
    assert (found.info, found.corrections, found.layout.name) == (info, scan.corrections, "chessboard:3x4")
    np.testing.assert_array_equal(found.layout.present, scan.layout.present)
    np.testing.assert_array_equal(found.additive[found.geometry.plane_of_rings], scan.additive[GEOMETRY.plane_of_rings])


@pytest.mark.parametrize("arc_corrected", [False, True])
def test_stir_reads_our_files_and_we_read_its(peers, tmp_path, arc_corrected):
    scan = small_scan(small_geometry(3, 2, arc_corrected, view_offset_deg=-3.5))
    api.write_petric(scan, tmp_path)
    (tmp_path / "stir").mkdir()
    run_stir(peers, tmp_path / "stir", "stir_math", "-s", "copy.hs", tmp_path / "prompts.hs")
    found = api.read_acquisition(tmp_path / "stir")
    np.testing.assert_array_equal(
        found.prompts[found.geometry.plane_of_rings], scan.prompts[scan.geometry.plane_of_rings]
    )
    np.testing.assert_allclose(found.geometry.line_ends_mm(), scan.geometry.line_ends_mm(), atol=1e-3)
    assert found.info.position == "HFS"


@pytest.mark.parametrize(
    ("name", "built_in"),
    [
        ("signa_span2_template.hs", "signa"),
        ("mMR_span11_template.hs", "mmr"),
        ("mMR_span11_written_by_stir631.hs", "mmr"),
    ],
)
def test_stirs_templates_describe_the_built_in_scanners(test_data, name, built_in):
    expected = api.GEOMETRIES[built_in]
    found = read_geometry(read_header(test_data / "raw" / "headers" / name))
    assert found == replace(expected, segments=tuple(sorted(expected.segments)))


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \t\r\r\n"),
        lambda text: re.sub(r"(?m)^!?([^;\n][^\n]*?) :=", lambda key: f"  {key[1].upper()}:=", text),
        lambda text: "; exported by hand\n\n" + text.replace("!END OF INTERFILE :=", ""),
        lambda text: text.replace(",", " , \\\n  ").replace("rings := 12", "rings := 12 ; twelve"),
        lambda text: text.replace("prompts.s", "C:\\exports\\prompts.s"),
    ],
)
def test_headers_as_people_save_them(folder, retype):
    header = folder / "prompts.hs"
    header.write_bytes(retype(header.read_text()).encode())
    assert_same_counts(api.read_acquisition(folder), small_scan(GEOMETRY, "chessboard:3x4"))


def test_big_endian_integers_with_an_offset_and_a_scale(folder):
    counts = np.fromfile(folder / "prompts.s", "<f4")
    (folder / "prompts.s").write_bytes(bytes(10) + (counts * 2).astype(">u2").tobytes())
    header = folder / "prompts.hs"
    edit_header(header, "imagedata byte order", "BIGENDIAN")
    edit_header(header, "number format", "unsigned integer")
    edit_header(header, "number of bytes per pixel", "2\ndata offset in bytes[1] := 10\nimage scaling factor[1] := 0.5")
    assert_same_counts(api.read_acquisition(folder), small_scan(GEOMETRY, "chessboard:3x4"))


def set_value(name, value):
    def spoil(folder):
        np.memmap(folder / name, "<f4", "r+")[500] = value

    return spoil


def set_key(key, value, name="prompts.hs"):
    return lambda folder: edit_header(folder / name, key, value)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "prompts.s").write_bytes(bytes(100)), "holds 100 bytes but its header promises"),
        (lambda folder: (folder / "additive_term.s").unlink(), "'additive_term.s', which is not beside it"),
        (lambda folder: (folder / "mult_factors.hs").unlink(), "mult_factors.s has no mult_factors.hs"),
        (lambda folder: (folder / "prompts.hs").write_bytes(b"\xff\xfe\x00"), "prompts.hs has no"),
        (set_value("prompts.s", np.nan), "prompts.s holds NaN or infinite counts in 1 "),
        (set_value("prompts.s", -1), "prompts.s holds negative counts in 1 "),
        (set_value("mult_factors.s", np.inf), "mult_factors.s holds NaN or infinite"),
        (set_key("matrix size [1]", 70), "belongs to another file"),
        (set_key("matrix size [1]", "75\nmatrix size [1] := 74"), "more than once"),
        (set_key("Number of rings", 13), "but 13 rings make"),
        (set_key("Inner ring diameter (cm)", ""), "unknown scanner 'Test ring' and lacks 'Inner ring diameter"),
        (set_key("Distance between rings (cm)", "0,8"), "not a number with a decimal point"),
        (set_key("Distance between rings (cm)", 0.5, "mult_factors.hs"), "another scanner or sampling"),
        (set_key("View offset (degrees)", 4, "mult_factors.hs"), "another scanner or sampling"),
        (set_key("number of dimensions", "5\nmatrix size [5] := 27"), "time-of-flight"),
        (set_key("patient rotation", "left"), "supine or prone"),
        (set_key("imagedata byte order", ""), "Check its byte order"),
        (set_key("number format", "signed integer"), "Check its byte order and number format"),
        (set_key("applied corrections", "{normalisation}"), "already corrected"),
        (set_key("name of data file", "../prompts.s"), "another folder"),
        (set_key(";sparsepet record version", 99), "later release"),
        (set_key(";sparsepet crystal mask", "AAAA"), "mask that is damaged"),
    ],
)
def test_bad_input_gets_one_line_with_its_cause(folder, spoil, cause):
    spoil(folder)
    with pytest.raises(api.InputError, match=re.escape(cause)) as error:
        api.read_acquisition(folder)
    assert "\n" not in str(error.value)


def test_an_additive_term_may_be_undefined_where_the_factors_are_zero(folder):
    set_value("mult_factors.s", 0)(folder)
    set_value("additive_term.s", np.nan)(folder)
    assert api.read_acquisition(folder).additive.flat[500] == 0


def test_corrections_are_claimed_only_while_their_files_are_there(folder):
    for path in folder.glob("additive_term.*"):
        path.unlink()
    assert api.read_acquisition(folder).corrections == ("NORM", "ATTN")


def test_a_petric_folder_is_one_scan_whatever_else_it_holds(folder):
    for name in ("randoms.hs", "scatter.hs"):
        shutil.copy(folder / "additive_term.hs", folder / name)
    (folder / "notes.txt").write_text("Bed 1")
    (series,) = find_raw_sets(folder.iterdir())
    assert [path.name for path in series.files[::2]] == ["prompts.hs", "mult_factors.hs", "additive_term.hs"]
    (folder / "prompts.hs").rename(folder / "scan.hs")
    assert all("could belong to several" in series.problem for series in find_raw_sets(folder.iterdir()))


@settings(max_examples=150, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(
    line=st.integers(0, 60),
    value=st.sampled_from(["", "0", "-1", "1e30", "nan", "{}", "{1,2}", "9" * 400, "1.5", "\0"]) | st.text(max_size=8),
)
def test_no_header_value_gives_anything_but_a_scan_or_an_input_error(folder, line, value):
    header = folder / "prompts.hs"
    original = header.read_text()
    lines = original.splitlines()
    lines[line % len(lines)] = lines[line % len(lines)].partition(":=")[0] + ":= " + value
    header.write_text("\n".join(lines))
    try:
        assert np.isfinite(api.read_acquisition(folder).geometry.line_ends_mm()).all()
    except api.InputError as error:
        assert len(str(error).splitlines()) == 1
    finally:
        header.write_text(original)


def test_images_are_read_back_with_their_place(tmp_path):
    grid = api.ImageGrid(6, 2.5, 3, 4.0)
    image = np.arange(108, dtype=np.float32).reshape(grid.shape)
    api.write_stir_image(tmp_path / "image.hv", image, grid)
    found = api.read_stir_image(tmp_path / "image.hv")
    np.testing.assert_array_equal(found.values, image)
    assert (found.spacing_mm, found.first_voxel_mm) == ((4, 2.5, 2.5), (0, -6.25, -6.25))
