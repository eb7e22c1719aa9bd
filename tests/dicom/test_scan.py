import os
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
from pydicom import uid

from sparsepet_clinical.dicom import archive
from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.dicom.scan import describe_series, scan
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.staging import PARTIAL_PREFIX
from tests.support.dicom_files import STORED, change, mr_slices, only_series, pet_slices, save
from tests.support.tools import system_tool


def zip_of(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return path


def test_a_folder_as_users_have_it(tmp_path):
    root = tmp_path / "Étude 1"
    slices = pet_slices(SeriesNumber=3, StudyID="1")
    save(slices[:2] + mr_slices(SeriesNumber=4, StudyID="1"), root / "A")
    save(slices[2:], root / "B" / "C")
    subprocess.run([system_tool("dcmmkdir"), "+r", "A", "B"], cwd=root, check=True, capture_output=True)
    (root / "notes.txt").write_text("x")
    (root / "empty").touch()
    (root / "sinogram.s").write_bytes(b"\x08\x00" + bytes(70_000))
    (root / "A" / "._IM0000.dcm").write_bytes(b"\0\5")
    save(mr_slices(), root / f"{PARTIAL_PREFIX}1")
    (root / "loop").symlink_to(root)
    os.mkfifo(root / "pipe")
    for start in (root, root / "DICOMDIR"):
        found = scan([start], tmp_path / "scratch")
        assert [(each.modality, len(each.files), each.problem) for each in found.series] == [
            ("PT", 6, None),
            ("MR", 6, None),
        ]
        assert [path.name for path in found.other_files] == ["empty", "notes.txt", "sinogram.s"]
        assert not found.unreadable


@pytest.mark.parametrize(
    "other", [{"PatientID": "P2"}, {"IssuerOfPatientID": "B"}, {"PatientName": "X"}, {"PatientBirthDate": "19700101"}]
)
def test_two_patients_with_one_series_uid_stay_apart(tmp_path, other):
    paths = save(pet_slices(SeriesInstanceUID="1.2.3") + pet_slices(SeriesInstanceUID="1.2.3", **other), tmp_path)
    assert [len(header.files) for header in scan([tmp_path], tmp_path).series] == [6, 6]
    with pytest.raises(InputError, match="2 series or patients"):
        describe_series(paths)


def test_a_study_sent_twice_and_in_pieces_is_one_series(tmp_path):
    slices = pet_slices()
    save(slices[:4], tmp_path / "in" / "first")
    save(slices[2:], tmp_path / "in" / "second", uid.ImplicitVRLittleEndian)
    shutil.make_archive(tmp_path / "in" / "copy", "zip", tmp_path / "in" / "first")
    header = only_series(tmp_path / "in")
    assert len(header.files) == 6
    np.testing.assert_array_equal(read_volume(header).values, STORED)


def test_other_objects_under_the_images_series_uid_are_left_out(tmp_path):
    extra = pet_slices(STORED[:1], SOPClassUID=uid.GrayscaleSoftcopyPresentationStateStorage, PixelData=None)
    paths = save(change(extra + mr_slices(), SeriesInstanceUID="1.2.3"), tmp_path)
    np.testing.assert_array_equal(read_volume(describe_series(paths)).values, STORED)


def test_files_of_no_series_are_reported(tmp_path):
    first, second, *_ = save(pet_slices(), tmp_path)
    first.write_bytes(first.read_bytes()[:400])
    second.unlink()
    second.symlink_to(tmp_path / "gone")
    (tmp_path / "empty.dcm").touch()
    reasons = [each.reason for each in scan([tmp_path], tmp_path).unreadable]
    assert [reason.split()[0] for reason in reasons] == ["IM0000", "IM0001", "empty.dcm"]
    assert "truncated" in reasons[0]


def test_a_series_without_a_count_is_refused_beside_an_unreadable_file(tmp_path):
    last = save(mr_slices() + pet_slices(NumberOfSlices=6), tmp_path / "in" / "a")[5]
    last.write_bytes(last.read_bytes()[:300])
    save(mr_slices(), tmp_path / "in" / "b")
    doubted, counted, elsewhere = scan([tmp_path / "in"], tmp_path / "scratch").series
    with pytest.raises(InputError, match="IM0005 is truncated"):
        read_volume(doubted)
    assert counted.problem is elsewhere.problem is None


def test_a_missing_path_is_an_error(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        scan([tmp_path / "nowhere"], tmp_path)


def test_raw_files_in_a_zip_keep_their_names_and_folders(tmp_path):
    inner = zip_of(tmp_path / "inner.zip", {path.name: path.read_bytes() for path in save(pet_slices(), tmp_path)})
    members = {"scan 1/prompts.hs": "h", "scan 1\\prompts.s": "s", "__MACOSX/x": "", "pet.zip": inner.read_bytes()}
    found = scan([zip_of(tmp_path / "study.zip", members)], tmp_path / "scratch")
    assert [found.origin(path) for path in found.other_files] == [
        f"{tmp_path}/study.zip/scan 1/prompts.hs",
        f"{tmp_path}/study.zip/scan 1/prompts.s",
    ]
    assert found.origin(found.series[0].files[0]) == f"{tmp_path}/study.zip/pet.zip/IM0000"


@pytest.mark.parametrize("name", ["../out", "a/../../out", "..\\out"])
def test_a_member_cannot_leave_its_folder(tmp_path, name):
    found = scan([zip_of(tmp_path / "a.zip", {"first": "1", name: "2"})], tmp_path / "scratch")
    assert "leads out of its folder" in found.unreadable[0].reason
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.zip"]


def test_an_absolute_member_stays_under_scratch(tmp_path):
    found = scan([zip_of(tmp_path / "a.zip", {str(tmp_path / "out"): "2"})], tmp_path / "scratch")
    assert found.other_files[0].is_relative_to(tmp_path / "scratch")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("limit", "message"), [("MAX_MEMBERS", "3 files"), ("MAX_UNPACKED_BYTES", "3 bytes")])
def test_a_zip_past_a_limit_is_refused(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(archive, limit, 2)
    found = scan([zip_of(tmp_path / "a.zip", dict.fromkeys("abc", "x"))], tmp_path / "scratch")
    assert message in found.unreadable[0].reason
    assert not found.other_files


def test_a_truncated_zip_does_not_stop_the_rest(tmp_path):
    save(pet_slices(), tmp_path / "in")
    cut = zip_of(tmp_path / "in" / "a.zip", {"a": "x" * 100})
    cut.write_bytes(cut.read_bytes()[:-30])
    found = scan([tmp_path / "in"], tmp_path / "scratch")
    assert len(found.series) == 1
    assert found.unreadable[0].reason.startswith("a.zip is truncated")
