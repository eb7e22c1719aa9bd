from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import petsird
import pytest
from pydicom import dcmread

from sparsepet_clinical import api
from sparsepet_clinical.pipeline.gather import gather
from sparsepet_clinical.pipeline.load_raw import load_acquisition, load_norm, raw_source, with_files
from sparsepet_clinical.pipeline.match import match
from sparsepet_clinical.plugin import RAW_ROLES, Hook, RawSettings, no_progress
from sparsepet_clinical.raw.read import decode_norm
from tests.support import mmr, petsird_files, rdf
from tests.support.cli import error_of, run
from tests.support.dicom_files import mr_slices, save
from tests.support.scans import edit_header
from tests.support.toy_plugins import TOY_RAW
from tests.support.vendor_objects import GE_NORM, at, wrap_ge, wrap_siemens

pytestmark = pytest.mark.usefixtures("toy_site")

GEOMETRY = rdf.ge_geometry()
ONES = np.ones(GEOMETRY.shape, np.float32)
WITH_ROLES = replace(TOY_RAW, roles=RAW_ROLES, run=Hook(TOY_RAW.run.target, RawSettings))


@pytest.fixture
def header(tmp_path):
    return mmr.write_list(tmp_path / "bare/list.l", mmr.random_addresses(30_000, np.random.default_rng(0)))


def packed(source, out, **options):
    api.pack(source, out, **options)
    return gather([out], out / "scratch").series


def save_map(folder, **attributes):
    image_type = ["DERIVED", "PRIMARY", "MRPET_UMAP3D"]
    return save(mr_slices(ImageType=image_type, **attributes), folder)


@pytest.mark.parametrize("form", ["bf", "ptd"])
def test_what_cannot_be_sent_is_packed_with_its_identity_norm_and_map(tmp_path, header, form):
    export = tmp_path / "export"
    wrap_siemens(header, export / "list/1.dcm", form, **at(mmr.INFO.start))
    wrap_siemens(mmr.write_norm(tmp_path / "norm.n"), export / "norm/1.dcm", form)
    save_map(export / "umap", PatientName="Doe^John")
    assert "would never meet" in error_of("pack", export, "--out", tmp_path / "out")
    save_map(export / "umap", PatientName="Doe^Jane")
    assert "Wrap the scan's folder with `pack`" in error_of("send", export, "PACS@127.0.0.1:1")
    assert "differs from the ID" in error_of("pack", export, "--out", tmp_path / "out", "--patient-id", "P2")

    [job] = match(WITH_ROLES, packed(export, tmp_path / "out"), RawSettings())
    emission = job.primary
    assert (set(job.inputs), job.blocked, emission.needs) == ({"emission", "mu-map"}, None, ("attenuation-map",))
    assert (emission.patient.name, emission.scanner) == ("Doe^Jane", "Siemens mMR 51010")
    assert (emission.frame_of_reference_uid, emission.acquired) == ("1.2.826.0.1.2", mmr.INFO.start)
    assert (raw_source(emission).scan.injected_bq, raw_source(emission).identity.PatientWeight) == (2e8, 70)


@pytest.mark.parametrize(("since_s", "is_packed"), [(-1, True), (5, True), (60, False)])
def test_only_a_lists_own_compressed_sinograms_are_left_out(header, tmp_path, since_s, is_packed):
    info = replace(mmr.INFO, start=mmr.INFO.start + timedelta(seconds=since_s))
    edit_header(mmr.write_sinogram(header.parent / "frame.s", np.arange(9), info=info), "compression", "on")
    result = run("pack", header.parent, "--out", tmp_path / "out", "--patient-id", "7")
    assert (result.exit_code == 0, "intfcompr" in result.output) == (is_packed, not is_packed)


def test_a_stub_is_neither_sent_nor_packed(tmp_path, header):
    stub = wrap_siemens(header, tmp_path / "export/1.dcm", "stub")
    assert "stayed on the scanner" in error_of("send", stub, "PACS@127.0.0.1:1")
    assert "stayed on the scanner" in error_of("pack", stub, "--out", tmp_path / "out")


def test_bare_files_are_packed_only_as_the_patient_of_the_map_beside_them(tmp_path, header):
    save_map(header.parent / "umap")
    assert "would never meet" in error_of("pack", header.parent, "--out", tmp_path / "out", "--patient-id", "P2")
    [job] = match(WITH_ROLES, packed(header.parent, tmp_path / "out", patient_id="P1"), RawSettings())
    assert (set(job.inputs), job.primary.frame_of_reference_uid) == ({"emission", "mu-map"}, "")


def test_bare_beds_stay_one_scan_and_each_has_the_norm(tmp_path):
    for bed in (1, 2, 3):
        (tmp_path / f"raw/bed{bed}").mkdir(parents=True)
        rdf.write_sinogram(
            tmp_path / f"raw/bed{bed}/SINO", GEOMETRY, bed * ONES, info=replace(rdf.INFO, bed_mm=15.0 * bed)
        )
    rdf.write_norm(tmp_path / "raw/SINO", GEOMETRY, np.full((4, 32), 0.5))
    series = packed(tmp_path / "raw", tmp_path / "out", patient_id="7")
    [job] = match(WITH_ROLES, series, RawSettings())
    assert [(one.bed_mm, one.n_beds) for one in job.inputs.values()] == [(15, 3), (30, 3), (45, 3)]
    scans = [load_acquisition(one, tmp_path, no_progress) for one in job.inputs.values()]
    assert [(scan.prompts.max(), scan.norm.crystals.max()) for scan in scans] == [(1, 0.5), (2, 0.5), (3, 0.5)]
    assert packed(tmp_path / "raw", tmp_path / "out", patient_id="7") == series
    (tmp_path / "raw/bed2/SINO").unlink()
    assert "2 of its 3 bed positions" in error_of("pack", tmp_path / "raw", "--out", tmp_path / "2", "--patient-id", 7)


def test_a_container_of_the_last_release_still_opens(tmp_path):
    [series] = gather([Path(__file__).with_name("released") / "container-0.2.0.dcm"], tmp_path).series
    assert (series.kind, series.patient.id, series.needs, series.problem) == ("raw-emission", "P1", (), None)
    assert raw_source(series).scan.position == "FFP"
    scan = load_acquisition(series, tmp_path, no_progress)
    np.testing.assert_array_equal(scan.prompts, np.arange(4 * 8 * 7).reshape(4, 8, 7))
    assert (scan.factors.max(), scan.info.position) == (0.5, "FFP")


def test_of_several_norms_the_scanners_last_before_the_scan_is_packed(tmp_path):
    rdf.write_sinogram(tmp_path / "rdf", GEOMETRY, ONES)
    wrap_ge(tmp_path / "rdf", tmp_path / "raw/scan.dcm")
    for days, serial in ((-9, "51010"), (-2, "51010"), (-1, "other"), (3, "51010")):
        acquired = rdf.INFO.start + timedelta(days)
        rdf.write_norm(tmp_path / "rdf", GEOMETRY, np.full((4, 32), abs(days) / 8), acquired=acquired)
        wrap_ge(tmp_path / "rdf", tmp_path / f"raw/{days}.dcm", GE_NORM, DeviceSerialNumber=serial)
    [series] = packed(tmp_path / "raw", tmp_path / "out")
    assert load_acquisition(series, tmp_path, no_progress).norm.crystals.max() == 0.25


def test_a_norm_that_lost_its_serial_number_is_packed_with_its_scan(tmp_path, header):
    wrap_siemens(header, tmp_path / "raw/list.dcm")
    wrap_siemens(mmr.write_norm(tmp_path / "norm.n"), tmp_path / "raw/norm.dcm", DeviceSerialNumber="")
    assert [one.needs for one in packed(tmp_path / "raw", tmp_path / "out")] == [("attenuation-map",)]


def test_a_shared_norm_with_the_name_of_its_list_is_still_found_when_unpacked(tmp_path):
    mmr.write_words(tmp_path / "raw/bed1/scan.l", np.zeros(4))
    mmr.write_norm(tmp_path / "raw/scan.n")
    [series] = packed(tmp_path / "raw", tmp_path / "out", patient_id="7")
    assert with_files(series, tmp_path, no_progress, lambda files: decode_norm(files).quantification) == 2e7


def test_a_container_is_read_though_a_norm_lies_beside_it(tmp_path):
    rdf.write_sinogram(tmp_path / "SINO", GEOMETRY, ONES)
    api.pack(tmp_path / "SINO", tmp_path / "out", patient_id="7")
    wrap_ge(rdf.write_norm(tmp_path / "norm", GEOMETRY, np.ones((4, 32))), tmp_path / "out/norm.dcm", GE_NORM)
    np.testing.assert_array_equal(api.read_acquisition(tmp_path / "out").prompts, ONES)


def test_a_norm_alone_is_packed_as_a_norm(tmp_path):
    wrap_siemens(mmr.write_norm(tmp_path / "norm.n", 0.5), tmp_path / "raw/norm.ptd", "ptd")
    [norm] = packed(tmp_path / "raw", tmp_path / "out")
    assert (norm.kind, norm.scanner, norm.acquired.hour) == ("norm", "Siemens mMR 51010", 7)
    assert load_norm(norm, tmp_path, no_progress).crystals.max() == 0.5


def test_inspect_names_each_thing(tmp_path, header):
    wrap_siemens(header, tmp_path / "in/1.ptd", "ptd", SeriesDescription="Head_LM")
    wrap_siemens(header, tmp_path / "in/2.dcm", ImageType=["ORIGINAL", "PRIMARY", "PET_PHYSIO"])
    dataset = dcmread(tmp_path / "in/2.dcm")
    dataset[0x00291008].value = "MRPETPHYSIO"
    dataset.save_as(tmp_path / "in/2.dcm")
    wrap_ge(None, tmp_path / "in/3.dcm", code=7)
    mmr.write_norm(tmp_path / "in/norm.n")
    shown = run("inspect", tmp_path / "in").output
    assert "(raw-emission): Head_LM" in shown
    assert "Siemens list mode in DICOM, with Siemens norm; bed at 0 mm" in shown
    assert "Siemens physiological or other record in DICOM" in shown
    assert "GE well-counter calibration in DICOM" in shown


def test_a_petsird_file_lends_its_patient_bare_and_packed(tmp_path):
    scanner = api.Scanner(name="Test scanner", n_rings=4, n_crystals=48, inner_radius_mm=50, ring_pitch_mm=5)
    exam = petsird.ExamInformation(patient=petsird.DICOMPatientInformation(patient_id="P 1", patients_weight=65))
    header = petsird_files.header(petsird_files.crystals_of(scanner, scanner.real_crystals), exam=exam)
    path = petsird_files.write_petsird(tmp_path / "scan", header, [petsird_files.event_block(0, 900, [(24, 0)] * 3)])
    for [series] in (gather([path], tmp_path).series, packed(path, tmp_path / "out")):
        identity = raw_source(series).identity
        assert (series.patient.id, series.study_uid, identity.PatientWeight) == ("P 1", identity.StudyInstanceUID, 65)
        assert load_acquisition(series, tmp_path, no_progress).prompts.sum() == 3
