import pytest
from pydicom import dcmread

from sparsepet_clinical import api
from sparsepet_clinical.dicom.raw_pack import write_container
from sparsepet_clinical.plugin import no_progress
from sparsepet_clinical.raw.petric import write_petric
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo
from tests.support.cli import error_of, run
from tests.support.dicom_files import item
from tests.support.toy_plugins import toy_scan
from tests.support.toy_site import save_pet

pytestmark = pytest.mark.usefixtures("toy_site")


@pytest.fixture
def raw(tmp_path):
    write_petric(toy_scan(), tmp_path / "raw")
    return tmp_path / "raw"


def test_like_lends_the_patient_study_and_position_to_the_result(tmp_path, raw):
    name = "Müller^Zoë"
    save_pet(tmp_path / "like", PatientPosition="FFP", SpecificCharacterSet="ISO_IR 100", PatientName=name)
    assert run("pack", raw / "prompts.hs", "--out", tmp_path / "packed", "--like", tmp_path / "like").exit_code == 0
    [chunk] = (tmp_path / "packed").iterdir()
    [outcome] = api.process(chunk, tmp_path / "out")
    assert outcome.record.details["position"] == "FFP"
    assert outcome.record.metrics[0].value == toy_scan().prompts.sum()
    image = dcmread(next((outcome.folder / "image").iterdir()))
    assert (image.PatientName, image.PatientID, image.StudyInstanceUID) == (name, "P1", "1.2.826.0.1.1")
    assert (image.SyntheticData, image.PatientWeight) == ("YES", 70)
    assert image.FrameOfReferenceUID != "1.2.826.0.1.2"


def test_packing_twice_makes_one_series_and_another_patient_makes_another(tmp_path, raw):
    first = api.pack(raw, tmp_path / "packed", patient_id="Zoë 1")
    assert api.pack(raw, tmp_path / "packed", patient_id="Zoë 1") == first
    one, other = dcmread(first[0]), dcmread(api.pack(raw, tmp_path / "other", patient_id="2")[0])
    assert one.PatientID == "Zoë 1"
    assert all(one[uid] != other[uid] for uid in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"))


def test_a_position_that_conflicts_is_refused_when_packing_and_when_loading(tmp_path):
    write_petric(toy_scan(position=PatientPosition.HFS), tmp_path / "raw")
    save_pet(tmp_path / "like", PatientPosition="FFS")
    cause = "lay HFS, but the DICOM says FFS"
    assert cause in error_of("pack", tmp_path / "raw", "--out", tmp_path / "packed", "--like", tmp_path / "like")
    [chunk] = api.pack(tmp_path / "raw", tmp_path / "packed", patient_id="1")
    dataset = dcmread(chunk)
    dataset.PatientPosition = "FFS"
    dataset.save_as(chunk)
    assert cause in error_of("process", chunk, "--out", tmp_path / "out")


def test_a_missing_or_doubtful_identity_is_refused(tmp_path, raw):
    pack = ("pack", raw, "--out", tmp_path / "packed")
    assert "--patient-id" in error_of(*pack)
    assert "backslash" in error_of(*pack, "--patient-id", "a\\b")
    save_pet(tmp_path / "like/a")
    assert "differs from the ID" in error_of(*pack, "--like", tmp_path / "like", "--patient-id", "P2")
    save_pet(tmp_path / "like/b", PatientID="P2")
    assert "one patient and study" in error_of(*pack, "--like", tmp_path / "like")
    assert not (tmp_path / "packed").exists()


def test_a_bad_or_ambiguous_raw_set_is_refused(tmp_path, raw):
    options = ("--out", tmp_path / "packed", "--patient-id", "1")
    write_petric(toy_scan(1), tmp_path / "second")
    assert "holds 2 scans" in error_of("pack", tmp_path, *options)
    (raw / "prompts.s").write_bytes(bytes(100))
    assert "100 bytes" in error_of("pack", raw, *options)
    assert "100 bytes" in error_of("process", raw, "--out", tmp_path / "out")
    assert "no raw PET data" in error_of("pack", raw / "prompts.s", *options)
    assert not list(tmp_path.glob("packed/*")) + list(tmp_path.glob("out/*/"))


def test_a_corrected_identity_is_not_packed_beside_the_wrong_one(tmp_path, raw):
    """`send` would file the scan under both patients."""
    mistyped = api.pack(raw, tmp_path / "packed", patient_id="4171")
    assert "already holds this scan" in error_of("pack", raw, "--out", tmp_path / "packed", "--patient-id", "4711")
    assert list((tmp_path / "packed").iterdir()) == mistyped
    write_petric(toy_scan(1), tmp_path / "second")
    assert api.pack(tmp_path / "second", tmp_path / "packed", patient_id="4711") != mistyped


@pytest.mark.parametrize("n_bytes", [0, 4])
def test_a_fault_in_a_container_does_not_quote_its_file_names(tmp_path, raw, n_bytes):
    """Scanners name raw files after the patient, whom the container may know only by a pseudonym."""
    header, data = tmp_path / "Quixote.A.hs", tmp_path / "Quixote.A.s"
    header.write_text((raw / "prompts.hs").read_text().replace("prompts.s", data.name))
    data.write_bytes(b"\xff" * ((raw / "prompts.s").stat().st_size - n_bytes))
    write_container([header, data], tmp_path / "packed", item(PatientID="S1"), ScanInfo(), no_progress)
    cause = error_of("process", tmp_path / "packed", "--out", tmp_path / "out")
    assert "Quixote" not in cause
    assert "***." in cause
