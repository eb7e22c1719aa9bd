import copy

import pytest
from pydicom import dcmread, uid

from sparsepet_clinical.dicom import copies
from sparsepet_clinical.dicom.copies import differences, is_copy
from tests.support.dicom_files import add_private, change, change_tracer, item, pet_slices, save
from tests.support.servers import dcmtk
from tests.support.wire import raw_object


@pytest.fixture
def dataset():
    [dataset] = change(pet_slices()[:1], SpecificCharacterSet="ISO_IR 192")
    inner = add_private([item(PatientWeight=1)], "ACME", 0x00111003, "FD", 2.5)
    add_private([dataset], "ACME", 0x00111001, "SQ", inner)
    add_private([dataset], "ACME", 0x00111002, "LO", "Größe")
    return dataset


@pytest.mark.parametrize(
    "command",
    [
        "dcmconv +ti",
        "dcmconv +ti -e",
        "dcmconv +tb",
        "dcmconv +td",
        "dcmconv +g +p 256 16",
        "dcmconv -F +ti",
        "dcmcjpeg +e1",
        "dcmcjpls",
        "dcmcrle",
    ],
)
def test_what_dcmtk_transcodes_is_a_copy(tmp_path, dataset, command):
    [original], recoded = save([dataset], tmp_path), tmp_path / "recoded"
    dcmtk(*command.split(), original, recoded)
    assert differences(original, recoded) == differences(recoded, original) == []


def test_compressed_pixels_are_compared_by_value(tmp_path, dataset):
    files = save([dataset, *change([copy.deepcopy(dataset)], PixelData=dataset.PixelData[::-1])], tmp_path)
    for path, syntax in [(files[0], uid.JPEG2000Lossless), (files[1], uid.RLELossless)]:
        compressed = dcmread(path)
        compressed.compress(syntax, generate_instance_uid=False)
        compressed.save_as(path.with_suffix(".packed"))
    assert is_copy(files[0], files[0].with_suffix(".packed"))
    assert differences(files[0].with_suffix(".packed"), files[1].with_suffix(".packed")) == ["PixelData"]


@pytest.mark.parametrize(
    ("alter", "expected"),
    [
        (lambda one: change(one, PatientWeight=71), ["PatientWeight"]),
        (lambda one: change(one, PatientSize=None, Units="CNTS"), ["PatientSize", "Units"]),
        (lambda one: change_tracer(one, RadionuclideHalfLife=1223), ["RadiopharmaceuticalInformationSequence"]),
        (lambda one: add_private(one, "ACME", 0x00111002, "LO", "other"), ["(0011,1002)"]),
        (lambda one: change(one, PatientWeight="70.00", RetrieveAETitle="PACS"), []),
    ],
)
def test_any_changed_value_is_named(tmp_path, dataset, alter, expected):
    [first] = save([dataset], tmp_path / "first")
    alter([dataset])
    assert differences(first, *save([dataset], tmp_path / "second", uid.ImplicitVRLittleEndian)) == expected


def test_the_last_byte_of_a_large_private_value_counts(tmp_path):
    dataset = raw_object(bytes(3_000_000))
    [first], [implicit] = save([dataset], tmp_path / "a"), save([dataset], tmp_path / "b", uid.ImplicitVRLittleEndian)
    assert is_copy(first, implicit)
    implicit.write_bytes(implicit.read_bytes()[:-1] + b"\1")
    assert differences(first, implicit) == ["(7FE1,1010)"]


def test_a_damaged_file_is_no_copy_and_a_comparer_that_ended_is_replaced(tmp_path, dataset):
    [first], [second] = save([dataset], tmp_path / "a"), save([dataset], tmp_path / "b", uid.ImplicitVRLittleEndian)
    assert not is_copy(first, tmp_path / "absent")
    copies._COMPARER._process.kill()
    assert is_copy(first, second)
    second.write_bytes(second.read_bytes()[:-10])
    assert not is_copy(first, second)
