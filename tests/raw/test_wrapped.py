import re
import tracemalloc
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from pydicom import dcmread, uid

from sparsepet_clinical import api
from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.pipeline.gather import gather
from sparsepet_clinical.pipeline.load_raw import load_acquisition, load_norm, raw_source
from sparsepet_clinical.plugin import no_progress
from tests.support import mmr, rdf
from tests.support.dicom_files import item
from tests.support.scans import edit_header
from tests.support.vendor_objects import (
    GE_GEOMETRIC,
    GE_NORM,
    GE_SINOGRAM,
    GE_WELL_COUNTER,
    at,
    injected,
    wrap_ge,
    wrap_siemens,
)

GEOMETRY = rdf.ge_geometry()
COUNTS = np.random.default_rng(0).poisson(2, GEOMETRY.shape).astype(np.float32)
EFFICIENCIES = np.random.default_rng(1).uniform(0.8, 1.2, (4, 32))
N_FUZZED = 25
START, INJECTION, HOUR = mmr.INFO.start, mmr.INFO.injection, timedelta(hours=1)


@pytest.fixture
def header(tmp_path):
    return mmr.write_list(tmp_path / "bare/list.l", mmr.random_addresses(30_000, np.random.default_rng(0)))


@pytest.fixture
def sinogram(tmp_path):
    rdf.write_sinogram(tmp_path / "SINO0000", GEOMETRY, COUNTS)
    return tmp_path / "SINO0000"


def series_in(path):
    found = gather([path], path.parent / "scratch")
    assert not found.unreadable
    return found.series


@pytest.mark.parametrize("form", ["dicom", "bf", "ptd"])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_a_list_and_its_norm_under_one_series_uid_are_two_series(tmp_path, header, form, syntax):
    name = {"PatientName": "Müller^Zoë", "SpecificCharacterSet": "ISO_IR 100"}
    wrap_siemens(header, tmp_path / "in/a.IMA", form, syntax, csa_first=True, **name)
    wrap_siemens(mmr.write_norm(tmp_path / "norm.n"), tmp_path / "in/b.IMA", form, syntax, **name)
    emission, norm = series_in(tmp_path / "in")
    assert (emission.kind, norm.kind, emission.problem, norm.problem) == ("raw-emission", "norm", None, None)
    assert emission.scanner == norm.scanner == "Siemens mMR 51010"
    assert (emission.needs, emission.duration_s) == ((SeriesKind.NORM, SeriesKind.ATTENUATION_MAP), 10)
    identity = raw_source(emission).identity
    assert (identity.PatientName, identity.PatientWeight, identity.StudyInstanceUID) == (
        "Müller^Zoë",
        70,
        "1.2.826.0.1.1",
    )


def test_a_folder_is_scanned_without_reading_its_payloads(tmp_path, header):
    n_bytes = 3_000_000_000
    edit_header(header, "total listmode word counts", n_bytes // 4)
    path = wrap_siemens(header, tmp_path / "in/large.dcm", "stub")
    with path.open("r+b") as file:
        file.seek(-10_244, 2)
        file.write(n_bytes.to_bytes(4, "little"))
        file.truncate(file.tell() + n_bytes)
    tracemalloc.start()
    [series] = series_in(path.parent)
    raw_source(series)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert series.problem is None
    assert peak < 5e6


@pytest.mark.parametrize(
    ("attributes", "start", "injection"),
    [
        (at(START + 2 * HOUR) | injected(INJECTION + 2 * HOUR, 2e8), START + 2 * HOUR, INJECTION + 2 * HOUR),
        (at(START - 5.5 * HOUR), START - 5.5 * HOUR, INJECTION - 5.5 * HOUR),
        (injected(INJECTION + HOUR, 200), START + HOUR, INJECTION + HOUR),
        (
            at(START - 999.1 * HOUR) | injected(INJECTION - 999.1 * HOUR, 2e8),
            START - 999.1 * HOUR,
            INJECTION - 999.1 * HOUR,
        ),
        ({"SeriesDate": "20240506", "SeriesTime": "114500"}, START, INJECTION),
        ({"SeriesDate": "20240506", "SeriesTime": "115830"}, START + 2 * HOUR, INJECTION + 2 * HOUR),
    ],
)
def test_the_two_clocks_are_never_mixed(tmp_path, header, attributes, start, injection):
    [series] = series_in(wrap_siemens(header, tmp_path / "in/a.dcm", **attributes))
    info = raw_source(series).scan
    assert (series.acquired, info.start, info.injection, info.in_utc) == (start, start, injection, start == START)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"PatientPosition": "FFS"}, "position as FFS, but the raw header inside it says HFS"),
        ({"PatientPosition": "HFDR"}, "only HFS, HFP, FFS, FFP"),
        (injected(INJECTION, 3e8), "dose in Bq as 300,000,000"),
        (injected(INJECTION, 2e8, RadionuclideHalfLife=1221), "half-life in s as 1,221"),
        (at(START + HOUR) | injected(INJECTION, 2e8), "minutes since the injection as 120"),
        (at(START + HOUR / 10), "no time zone explains"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "PET_LISTMODE"], "form": "stub"}, "stayed on the scanner. Export it"),
        ({"ManufacturerModelName": "Biograph128_Vision Quadra Edge", "form": "ptd"}, "Quadra Edge', and only the mMR"),
        ({"syntax": uid.DeflatedExplicitVRLittleEndian}, "dcmconv +te"),
    ],
)
def test_an_object_that_cannot_be_trusted_gets_one_line(tmp_path, header, attributes, cause):
    [series] = series_in(wrap_siemens(header, tmp_path / "in/a.dcm", **attributes))
    assert series.kind is SeriesKind.RAW_EMISSION
    assert cause in series.problem


@pytest.mark.parametrize(
    ("form", "name", "cause"),
    [
        ("dicom", "a.dcm", "is truncated or damaged (element (7FE1,1010) holds"),
        ("bf", "a.bf", "cut short; export it again"),
    ],
)
def test_a_payload_that_was_cut_short(tmp_path, header, form, name, cause):
    wrap_siemens(header, tmp_path / "in/a.dcm", form)
    path = tmp_path / "in" / name
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(api.InputError, match=re.escape(cause)):
        api.read_acquisition(tmp_path / "in")


def test_files_that_lost_their_other_half_are_named(tmp_path, header):
    wrap_siemens(header, tmp_path / "in/a.dcm", "bf").unlink()
    path = wrap_siemens(header, tmp_path / "in/b.ptd", "ptd")
    path.write_bytes(path.read_bytes()[:-9])
    found = gather([tmp_path / "in"], tmp_path)
    assert "Put a.dcm beside it" in found.series[0].problem
    assert "b.ptd" in found.unreadable[0].reason


def test_siemens_refusals_come_through_the_wrapper(tmp_path, header, test_data):
    compressed = tmp_path / "bare/sinogram.s.hdr"
    compressed.write_bytes((test_data / "raw/headers/mMR_sinogram_compressed.s.hdr").read_bytes())
    compressed.with_suffix("").write_bytes(bytes(100_000))
    edit_header(header, "LM event and tag words format (bits)", 64)
    wrap_siemens(header, tmp_path / "in/a.dcm")
    wrap_siemens(compressed, tmp_path / "in/b.dcm")
    wrap_siemens(compressed, tmp_path / "in/c.dcm", ImageType=["ORIGINAL", "PRIMARY", "PET_LISTMODE"])
    dataset = dcmread(wrap_siemens(header, tmp_path / "in/d.dcm"))
    dataset.remove_private_tags()
    dataset.save_as(tmp_path / "in/d.dcm")
    causes = ["64-bit list mode", "intfcompr", "describes Siemens sinogram", "anonymiser"]
    assert [cause in one.problem for cause, one in zip(causes, series_in(tmp_path / "in"), strict=True)] == [True] * 4


@pytest.mark.parametrize(
    "tracer", [{"RadionuclideTotalDose": 2e8}, {"RadiopharmaceuticalStartDateTime": "20240506000000"}]
)
def test_an_injection_that_was_stated_without_a_dose_is_never_used(tmp_path, tracer):
    info = replace(mmr.INFO, injected_bq=None, injection=datetime(2024, 5, 6))
    header = mmr.write_words(tmp_path / "list.l", np.zeros(4), info)
    path = wrap_siemens(header, tmp_path / "in/a", **at(START), RadiopharmaceuticalInformationSequence=[item(**tracer)])
    assert raw_source(*series_in(path)).scan.injection is None


def test_an_old_norm_is_not_made_new_by_the_date_of_its_export(tmp_path):
    old = datetime(2023, 1, 2, 7)
    bare = mmr.write_norm(tmp_path / "norm.n", acquired=old)
    wrap_siemens(bare, tmp_path / "in/a.dcm", **at(START))
    wrap_siemens(bare, tmp_path / "in/b.dcm", **at(old + HOUR))
    norms = series_in(tmp_path / "in")
    assert [one.acquired for one in norms] == [old, old + HOUR]
    assert load_norm(norms[1], tmp_path, no_progress).acquired == old + HOUR


@pytest.mark.parametrize("nesting", [None, "defined", "undefined"])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_ge_objects_are_read_in_place(tmp_path, sinogram, nesting, syntax):
    rdf.write_norm(tmp_path / "norm", GEOMETRY, EFFICIENCIES)
    local = rdf.INFO.start + HOUR
    tracer = injected(local - HOUR, 2e8, Radiopharmaceutical="FDG")
    wrap_ge(sinogram, tmp_path / "in/1", GE_SINOGRAM, nesting, syntax, subtype=0, **at(local), **tracer)
    wrap_ge(tmp_path / "norm", tmp_path / "in/2", GE_NORM, nesting, syntax, subtype=2)
    emission, norm = series_in(tmp_path / "in")
    assert emission.scanner == norm.scanner
    scan = load_acquisition(emission, tmp_path, no_progress)
    np.testing.assert_array_equal(scan.prompts, COUNTS)
    assert (scan.norm, scan.info.start, scan.info.injected_bq, scan.info.tracer) == (None, local, 2e8, "FDG")
    np.testing.assert_allclose(load_norm(norm, tmp_path, no_progress).crystals, EFFICIENCIES, rtol=1e-6)
    assert "NORM" in api.read_acquisition(tmp_path / "in/1").corrections


def test_a_window_of_a_wrapped_list_is_on_the_wrappers_clock(tmp_path):
    rdf.write_list(tmp_path / "LIST0000.BLF", GEOMETRY, COUNTS)
    path = wrap_ge(tmp_path / "LIST0000.BLF", tmp_path / "in/1", code=0, **at(rdf.INFO.start + HOUR))
    info = api.read_acquisition(path, (4, 6)).info
    assert (info.start, info.duration_s) == (rdf.INFO.start + HOUR + timedelta(seconds=4), 2)


def test_ges_other_objects_are_known_for_what_they_are(tmp_path, sinogram):
    rdf.write_norm(tmp_path / "geo", GEOMETRY, geometric=0.5)
    rdf.write_norm(tmp_path / "norm", GEOMETRY, EFFICIENCIES, geometric=None)
    wrap_ge(tmp_path / "geo", tmp_path / "in/1", GE_GEOMETRIC, subtype=3)
    wrap_ge(None, tmp_path / "in/2", GE_WELL_COUNTER)
    wrap_ge(sinogram, tmp_path / "in/3", GE_SINOGRAM, subtype=5)
    wrap_ge(tmp_path / "norm", tmp_path / "in/4", GE_NORM, subtype=0)
    wrap_ge(tmp_path / "norm", tmp_path / "in/5", GE_NORM, subtype=2)
    *others, norm = series_in(tmp_path / "in")
    names = ["geometric calibration", "well-counter calibration", "CT attenuation sinogram", "2D norm"]
    assert [(one.kind, one.holds) for one in others] == [("other", f"GE {name} in DICOM") for name in names]
    np.testing.assert_allclose(load_norm(norm, tmp_path, no_progress).geometric(GEOMETRY), 0.5, rtol=1e-3)


def test_ge_objects_that_cannot_be_read(tmp_path, sinogram):
    wrap_ge(None, tmp_path / "in/1")
    wrap_ge(sinogram, tmp_path / "in/2", GE_NORM, subtype=2)
    dataset = dcmread(wrap_ge(sinogram, tmp_path / "in/3"))
    dataset[0x00231002].value = dataset[0x00231002].value[:1000]
    dataset.save_as(tmp_path / "in/3")
    problems = {one.files[0].name: one.problem for one in series_in(tmp_path / "in")}
    assert "is a stub: its sinogram stayed on the scanner. Copy the RDF file" in problems["1"]
    assert "labelled as GE norm, but the header inside it describes GE sinogram" in problems["2"]
    assert "holds 1,000 of its" in problems["3"]


def test_each_bed_of_a_series_is_a_series(tmp_path):
    for bed in range(3):
        info = replace(rdf.INFO, bed_mm=150.0 * bed, start=rdf.INFO.start + timedelta(seconds=15 * bed))
        rdf.write_sinogram(tmp_path / "rdf", GEOMETRY, COUNTS, info=info)
        wrap_ge(tmp_path / "rdf", tmp_path / f"in/{bed}.dcm", **at(info.start))
    (tmp_path / "in/copy.dcm").write_bytes((tmp_path / "in/0.dcm").read_bytes())
    assert [(one.bed_mm, one.problem) for one in series_in(tmp_path / "in")] == [(0, None), (150, None), (300, None)]


@pytest.mark.parametrize("form", ["dicom", "ptd", "defined", "undefined"])
def test_no_damage_to_a_wrapper_gives_anything_but_an_input_error(tmp_path, sinogram, form):
    attributes = at(START) | injected(INJECTION, 2e8, RadionuclideCodeSequence=[item(CodeValue="C-111A1")])
    path = tmp_path / "in/a"
    if form in ("dicom", "ptd"):
        header = mmr.write_words(tmp_path / "list.l", np.zeros(4))
        wrap_siemens(header, path, form, csa_first=True, PatientPosition="HFS", **attributes)
    else:
        wrap_ge(sinogram, path, nesting=form, **attributes)
    whole, rng, n_refused = path.read_bytes(), np.random.default_rng(8), 0
    n_outer = whole.index(b"\x89HDF") if b"\x89HDF" in whole else len(whole)
    for _ in range(N_FUZZED):
        data = bytearray(whole)
        for place in rng.integers(n_outer, size=rng.integers(1, 4)):
            data[place : place + 1] = rng.choice([rng.bytes(1), b"\xff", b"\0", b"9", b"\\"]) or b"\0"
        path.write_bytes(data[: rng.integers(len(data))] if rng.random() < 0.1 else data)
        found = gather([path], tmp_path)
        problems = [*(one.reason for one in found.unreadable), *filter(None, (one.problem for one in found.series))]
        assert all(len(problem.splitlines()) == 1 for problem in problems)
        n_refused += bool(problems)
        for one in found.series:
            if one.kind is SeriesKind.RAW_EMISSION and not one.problem:
                raw_source(one).identity.to_json()
    assert 0 < n_refused < N_FUZZED
