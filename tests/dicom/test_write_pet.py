import subprocess
from dataclasses import replace
from datetime import datetime

import numpy as np
import pydicom
import pytest

from sparsepet_clinical import __version__
from sparsepet_clinical.dicom.pet_source import RawSource
from sparsepet_clinical.dicom.provenance import Label, ModelRecord, Provenance, read_provenance
from sparsepet_clinical.dicom.read import read_suv, read_volume, suv_scale
from sparsepet_clinical.dicom.scan import describe_series
from sparsepet_clinical.dicom.write_pet import UNPAIRED_PARTS, write_pet
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.nifti import read_nifti
from sparsepet_clinical.imaging.volume import Units, Volume
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo
from tests.support.dicom_files import (
    AXIAL,
    GRIDS,
    STORED,
    SUV_FACTOR,
    affine_from,
    assert_same_voxels,
    item,
    pet_slices,
    public_series,
    read_with_dcm2niix,
    read_with_simpleitk,
    save,
    saved,
)
from tests.support.pet_cases import BLOCKED, SUV_CASES
from tests.support.tools import dciodvfy_errors, system_tool

LABEL = Label("image", "Restored", "Sparse coding", learned=True)
OSEM = Label("image", "Reconstructed", "OSEM 21 subsets", corrections=("NORM", "RAN"))
PROVENANCE = Provenance(key="a" * 64, plugin="low-dose", plugin_version="1.2")
COUNTS = Volume(STORED.astype(np.float32), AXIAL, Units.PROPORTIONAL_COUNTS)
SCAN = ScanInfo(
    position=PatientPosition.FFP,
    start=datetime(2025, 3, 1, 11),
    duration_s=600,
    radionuclide="F-18",
    tracer="FDG",
    injected_bq=350e6,
    injection=datetime(2025, 3, 1, 10),
)
REFERENCE_OBJECTS = ["0_0", "1_0", "2_0", "2_1", "2_3", "2_4", "3_0", "3_1", "3_3", "4_0", "4_1", "5_0"]


def rewrite(header, folder, label=LABEL, provenance=PROVENANCE):
    return describe_series(write_pet(folder / "out", read_volume(header), header, label, provenance).files)


def write_raw(folder, source, volume=COUNTS, label=OSEM, provenance=PROVENANCE):
    return write_pet(folder / "out", volume, source, label, provenance).files


def dcentvfy_errors(files):
    report = subprocess.run([system_tool("dcentvfy"), *files], capture_output=True, text=True, errors="replace")
    return [line for line in report.stderr.splitlines() if line.startswith(("Error", "Abort"))]


def viewers_suv_factor(dataset):
    """What a viewer computes from one slice of a BQML, START series."""
    tracer = dataset.RadiopharmaceuticalInformationSequence[0]
    assert {"ATTN", "DECY"} <= set(dataset.CorrectedImage)
    assert tracer.RadiopharmaceuticalStartDateTime.endswith(tracer.RadiopharmaceuticalStartTime)
    series = pydicom.valuerep.DT(dataset.SeriesDate + dataset.SeriesTime)
    assert series <= pydicom.valuerep.DT(dataset.AcquisitionDate + dataset.AcquisitionTime)
    elapsed_s = (series - pydicom.valuerep.DT(tracer.RadiopharmaceuticalStartDateTime)).total_seconds()
    return 1000 * dataset.PatientWeight / tracer.RadionuclideTotalDose * 2 ** (elapsed_s / tracer.RadionuclideHalfLife)


@pytest.mark.parametrize("name", REFERENCE_OBJECTS)
def test_reference_objects_before_and_after_writing(test_data, tmp_path, name):
    source = public_series(test_data, f"DRO_{name}", tmp_path)
    mask = read_nifti(next(tmp_path.rglob("DRO_mask.nii.gz"))).values > 0
    # DRO_2_3 stores 5, 26 and 105, whose ratios no factor can turn into 0.20, 1.00 and 4.00.
    # Those are the targets cut down to whole steps of 0.01 SUVbsa, at 70 kg and 1.84814 m².
    expected = np.array([5, 26, 105]) * 0.07 / 1.84814 if name == "2_3" else np.array([0.2, 1.0, 4.0])
    for header in (source, rewrite(source, tmp_path)):
        inside = read_suv(header).values[mask]
        np.testing.assert_allclose([inside.min(), np.median(inside), inside.max()], expected, atol=0.005)


@pytest.mark.parametrize("case", SUV_CASES)
def test_the_output_is_valid_and_keeps_the_suv(tmp_path, case):
    build, factor = SUV_CASES[case]
    output = rewrite(saved(build(), tmp_path), tmp_path)
    expected = STORED * np.reshape(factor, (-1, 1, 1))
    np.testing.assert_allclose(read_suv(output).values, expected, rtol=1e-4, atol=1e-5 * expected.max())
    assert dciodvfy_errors(output.files[-1]) == []
    dataset = pydicom.dcmread(output.files[-1])
    assert {element.tag.group for element in dataset if element.is_private} == {0x0077}
    if (dataset.Units, dataset.DecayCorrection) == ("BQML", "START"):
        seen = dataset.pixel_array * dataset.RescaleSlope * viewers_suv_factor(dataset)
        np.testing.assert_allclose(seen, expected[-1], rtol=1e-4, atol=1e-5 * expected.max())


@pytest.mark.parametrize("case", BLOCKED)
def test_writing_never_creates_an_suv(tmp_path, case):
    build, units, _ = BLOCKED[case]
    output = rewrite(saved(build(), tmp_path), tmp_path)
    assert suv_scale(output).factor is None
    assert read_volume(output).units is units
    assert dciodvfy_errors(output.files[0]) == []


def test_counts_cannot_be_relabelled_as_activity(tmp_path):
    header = saved(pet_slices(Units="PROPCNTS"), tmp_path)
    with pytest.raises(InputError, match="claims to be in Bq/ml"):
        write_pet(tmp_path / "out", replace(COUNTS, units=Units.BQ_PER_ML), header, LABEL, PROVENANCE)


def test_the_whole_body_joins_its_study(test_data, tmp_path):
    source = public_series(test_data, "STS_001_wholebody_bqml", tmp_path)
    output = rewrite(source, tmp_path)
    for shared in ("patient", "study_uid", "frame_of_reference_uid", "acquired", "tracer", "n_expected"):
        assert getattr(output, shared) == getattr(source, shared)
    assert dciodvfy_errors(output.files[100]) == []
    assert dcentvfy_errors([source.files[0], *output.files[::20]]) == []
    volume = read_volume(source)
    for read in (read_with_simpleitk, read_with_dcm2niix):
        assert_same_voxels(read(tmp_path / "out"), volume, 1e-5 * volume.values.max())


@pytest.mark.parametrize(
    "affine",
    [*GRIDS.values(), *(affine_from(np.diag(signs)) for signs in ((1, 1, -1), (-1, 1, -1), (-1, -1, 1), (1, -1, -1)))],
)
@pytest.mark.parametrize("scale", [1, 1e-8, 1e4])
def test_other_readers_find_the_same_voxels(tmp_path, affine, scale):
    values = (STORED - 500) * np.array([0, 1, 0.3, 2, 0.01, 5])[:, None, None] * scale
    volume = Volume(values.astype(np.float32), affine, Units.PROPORTIONAL_COUNTS)
    write_raw(tmp_path, RawSource(SCAN), volume)
    for read in (read_with_simpleitk, read_with_dcm2niix):
        assert_same_voxels(read(tmp_path / "out"), volume, 2e-5 * values.max())


def test_a_first_slice_that_fits_whole_numbers_does_not_round_the_rest(tmp_path):
    values = STORED.astype(np.float32) / 7
    values[0, 0, 0] = 65535
    volume = replace(COUNTS, values=values)
    write_raw(tmp_path, RawSource(SCAN), volume)
    assert_same_voxels(read_with_simpleitk(tmp_path / "out"), volume, 0.501)


def test_uids_follow_the_key_and_the_name(tmp_path):
    def uids(folder, label, key):
        files = write_raw(tmp_path / folder, RawSource(SCAN), label=label, provenance=replace(PROVENANCE, key=key))
        datasets = [pydicom.dcmread(path) for path in files]
        return {dataset.SOPInstanceUID for dataset in datasets} | {datasets[0].SeriesInstanceUID}

    first = uids("1", OSEM, "a")
    assert len(first) == 7
    assert uids("2", OSEM, "a") == first
    assert not first & (uids("3", OSEM, "b") | uids("4", replace(OSEM, name="fallback"), "a"))


def test_a_learned_output_is_known_even_without_private_attributes(tmp_path):
    source = saved(pet_slices(), tmp_path)
    assert (source.learned, source.made_by) == (False, "")
    assert not rewrite(source, tmp_path, replace(LABEL, learned=False)).learned
    dataset = pydicom.dcmread(rewrite(source, tmp_path).files[0])
    dataset.remove_private_tags()
    dataset.save_as(tmp_path / "stripped")
    header = describe_series([tmp_path / "stripped"])
    assert (header.learned, header.made_by) == (True, "low-dose")


def test_provenance(tmp_path):
    source = saved(pet_slices(SyntheticData="YES"), tmp_path)
    provenance = replace(
        PROVENANCE,
        inputs={"pet": source},
        input_sha256={"pet": "c" * 64},
        settings={"preset": "quick"},
        model=ModelRecord("brain", "b" * 64, trained_on_simulation=True),
        details={"device": "cpu"},
        warnings=("The T1\\FA registration\tis poor: " + "é" * 2000,),
    )
    path = rewrite(source, tmp_path, replace(LABEL, description="A\\B\n" + "ü" * 70), provenance).files[0]
    dataset, record = pydicom.dcmread(path), read_provenance(path)
    # Builds of dciodvfy that are older than SyntheticData do not know its tag.
    too_new = "not a recognized standard attribute - (0x0008,0x001c)"
    assert [error for error in dciodvfy_errors(path) if too_new not in error] == []
    assert dataset.SyntheticData == "YES"
    assert dataset.SeriesDescription.startswith("A/B ü")
    assert dataset.RelatedSeriesSequence[0].SeriesInstanceUID == source.series_uid
    for words in ("not a cleared medical device", "trained on simulation", "b" * 64, "is poor", "quick", __version__):
        assert words in dataset.ImageComments
    assert record["inputs"]["pet"]["sha256"] == "c" * 64
    assert (record["format_version"], record["details"]) == (1, {"device": "cpu"})
    assert record["warnings"] == list(provenance.warnings)
    retrained = replace(provenance, model=replace(provenance.model, sha256="d" * 64))
    other = pydicom.dcmread(rewrite(source, tmp_path, LABEL, retrained).files[0])
    assert other.ContributingEquipmentSequence[0].DeviceUID != dataset.ContributingEquipmentSequence[0].DeviceUID


@pytest.mark.parametrize(
    ("character_set", "name"), [("ISO_IR 100", "Müller^Zoë"), (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎")]
)
def test_the_patients_name_survives(tmp_path, character_set, name):
    codes = [item(CodeValue="1", CodingSchemeDesignator="99X", CodeMeaning=name[-3:])]
    slices = pet_slices(SpecificCharacterSet=character_set, PatientName=name, DeidentificationMethodCodeSequence=codes)
    dataset = pydicom.dcmread(rewrite(saved(slices, tmp_path), tmp_path).files[0])
    assert dataset.PatientName == name
    assert dataset.DeidentificationMethodCodeSequence[0].CodeMeaning == name[-3:]


@pytest.mark.parametrize("part", [*UNPAIRED_PARTS, "BREAST", "OWN TERM"])
def test_body_parts_are_valid(tmp_path, part):
    assert dciodvfy_errors(rewrite(saved(pet_slices(BodyPartExamined=part), tmp_path), tmp_path).files[0]) == []


@pytest.mark.parametrize(
    ("keyword", "typed", "written"),
    [
        ("PatientWeight", b"68.03885550000001 ", 68.0388555),
        ("PatientWeight", b"70,5", None),
        ("PatientSize", b"1,75", None),
        ("PatientAge", b"59", None),
        ("PatientSex", b"U ", ""),
        ("Laterality", b"B ", ""),
        ("SyntheticData", b"NO", None),
        ("LossyImageCompression", b"01", "01"),
    ],
)
def test_careless_values_in_the_source_leave_the_output_valid(tmp_path, keyword, typed, written):
    slices = pet_slices()
    for dataset in slices:
        dataset.add_new(keyword, "OB", typed)
    source = describe_series(save(slices, tmp_path / "in", pydicom.uid.ImplicitVRLittleEndian))
    output = rewrite(source, tmp_path)
    assert pydicom.dcmread(output.files[0]).get(keyword) == written
    assert dciodvfy_errors(output.files[0]) == []
    assert suv_scale(output).factor == pytest.approx(suv_scale(source).factor)


def test_a_reference_objects_copy_has_no_fault_but_the_uid_that_its_source_uses_twice(test_data, tmp_path):
    source = public_series(test_data, "DRO_0_0", tmp_path)
    [error] = dciodvfy_errors(rewrite(source, tmp_path).files[0])
    assert "StudyInstanceUID has same value as FrameOfReferenceUID" in error
    assert error in dciodvfy_errors(source.files[0])


def test_raw_data_borrow_a_patient_but_not_a_frame_of_reference(tmp_path):
    lender = pet_slices()[0]
    files = write_raw(tmp_path, RawSource(SCAN, lender))
    dataset = pydicom.dcmread(files[0])
    assert (dataset.PatientID, dataset.StudyInstanceUID) == ("P1", lender.StudyInstanceUID)
    assert dataset.FrameOfReferenceUID != lender.FrameOfReferenceUID
    assert (dataset.Units, dataset.DecayCorrection, dataset.CorrectedImage) == ("PROPCNTS", "NONE", ["NORM", "RAN"])
    assert (dataset.SeriesDate, dataset.SeriesTime, dataset.ActualFrameDuration) == ("20250301", "110000", 600_000)
    assert dataset.PatientGantryRelationshipCodeSequence[0].CodeMeaning == "feet-first"
    assert dataset.PatientOrientationCodeSequence[0][0x00540412][0].CodeMeaning == "prone"
    assert "SyntheticData" not in dataset
    assert dciodvfy_errors(files[0]) == dcentvfy_errors(files) == []


def test_raw_data_that_state_nothing(tmp_path):
    files = write_raw(tmp_path, RawSource(ScanInfo(injection=SCAN.injection)))
    dataset = pydicom.dcmread(files[0])
    assert dataset.PatientID.startswith("UNIDENTIFIED")
    assert (dataset.SeriesDate, dataset.AcquisitionDate) == ("19000101", "")
    assert "RadiopharmaceuticalStartTime" not in dataset.RadiopharmaceuticalInformationSequence[0]
    assert not dataset.PatientGantryRelationshipCodeSequence
    assert describe_series(files).acquired is None
    assert dciodvfy_errors(files[0]) == dcentvfy_errors(files) == []


def test_calibrated_raw_data_have_an_suv(tmp_path):
    label = replace(OSEM, corrections=("DECY", "ATTN", "DCAL"))
    files = write_raw(tmp_path, RawSource(SCAN, pet_slices()[0]), replace(COUNTS, units=Units.BQ_PER_ML), label)
    assert suv_scale(describe_series(files)).factor == pytest.approx(SUV_FACTOR)


@pytest.mark.parametrize(
    ("volume", "message"),
    [
        (replace(COUNTS, values=np.full((2, 2, 2), np.nan, np.float32)), "8 values that are not numbers"),
        (replace(COUNTS, affine=affine_from([[1, 0, 0.2], [0, 1, 0], [0, 0, 1]])), "not perpendicular"),
    ],
)
def test_an_unwritable_image_leaves_nothing(tmp_path, volume, message):
    with pytest.raises(InputError, match=message):
        write_raw(tmp_path, RawSource(SCAN), volume)
    assert not (tmp_path / "out").exists()
