import subprocess

import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from sparsepet_clinical.dicom.elements import Elements, Private, read_elements
from sparsepet_clinical.dicom.instance import damage_of
from sparsepet_clinical.dicom.parse import parse
from sparsepet_clinical.dicom.read import read_volume, suv_scale
from sparsepet_clinical.dicom.scan import describe_series
from sparsepet_clinical.errors import InputError
from tests.support.dicom_files import STORED, enhanced_pet, item, pet_slices, public_series, save
from tests.support.tools import system_tool


def assert_agrees(ours, theirs):
    for element in theirs:
        if not element.keyword or element.is_empty or element.keyword == "PixelData":
            continue
        values = list(element.value) if element.VM > 1 else [element.value]
        if element.VR == "SQ":
            for own, other in zip(ours.items(element.keyword), element.value, strict=True):
                assert_agrees(own, other)
        elif element.VR in ("DS", "IS", "FD", "FL", "UL", "SL") or element.keyword in ("Rows", "Columns"):
            assert ours.numbers(element.keyword) == tuple(map(float, values))
        elif element.VR in ("LO", "SH", "PN", "UI", "CS", "DA", "TM", "DT"):
            assert ours.text(element.keyword) == "\\".join(map(str, values)).strip()


@pytest.mark.filterwarnings("ignore:The value length")
@pytest.mark.parametrize("name", ["STS_001_crop_gml", "xa30_fa", "philips_dwi", "siemens_mosaic", "ge_dwi"])
def test_vendors_files_read_as_in_pydicom(test_data, tmp_path, name):
    path = public_series(test_data, name, tmp_path).files[0]
    assert_agrees(read_elements(path)[0], pydicom.dcmread(path))


@pytest.mark.parametrize("lengths", ["+e", "-e"])
@pytest.mark.parametrize("syntax", ["+ti", "+te", "+tb", "+td"])
def test_every_encoding_of_nested_sequences_reads_as_in_pydicom(tmp_path, syntax, lengths):
    [source] = save(enhanced_pet(pet_slices()), tmp_path)
    subprocess.run([system_tool("dcmconv"), syntax, lengths, source, tmp_path / "out"], check=True)
    assert_agrees(read_elements(tmp_path / "out")[0], pydicom.dcmread(source))


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 144", "Иванов^Пётр"),
        ("ISO_IR 192", "Nguyễn^王"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
    ],
)
def test_character_sets(tmp_path, character_set, name):
    paths = save(pet_slices(SpecificCharacterSet=character_set, PatientName=name), tmp_path)
    assert describe_series(paths).patient.name == name


def test_a_private_attribute_is_found_by_its_creator():
    key = Private(0x70531000, "DS", "Philips PET")
    moved = Elements({0x70530010: b"OTHER", 0x70531000: b"1", 0x70530011: b"Philips PET ", 0x70531100: b"2"})
    assert moved.number(key) == 2
    assert Elements({0x70530010: b"OTHER", 0x70531000: b"1"}).number(key) is None
    assert Elements({0x70531000: b"3"}).number(key) == 3


def test_zeros_end_the_walk():
    padded = parse(bytes(128) + b"DICM" + bytes(16) + b"\x08\0\x60\0\2\0\0\0PT", pixels=False)
    assert (padded.values, padded.damage) == ({}, None)


@pytest.mark.parametrize("undefined_length", [True, False])
def test_a_length_that_spells_a_vr_in_an_implicit_file(tmp_path, undefined_length):
    content = item(TextValue="x" * int.from_bytes(b"DS", "little"))
    [image] = pet_slices(STORED[:1], ContentSequence=[content])
    image["ContentSequence"].is_undefined_length = undefined_length
    [path] = save([image], tmp_path, uid.ImplicitVRLittleEndian)
    assert read_elements(path)[0].item("ContentSequence").text("TextValue") == content.TextValue


@pytest.fixture(scope="module", params=[uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def small_file(request, tmp_path_factory):
    [image] = enhanced_pet(pet_slices(STORED[:2, :3, :4]))
    image["PerFrameFunctionalGroupsSequence"].is_undefined_length = True
    [path] = save([image], tmp_path_factory.mktemp("small"), request.param)
    return path, path.read_bytes()


def test_no_truncation_passes_for_a_whole_image(small_file):
    _, data = small_file
    for length in range(132, len(data)):
        parsed = parse(data[:length], pixels=False)
        elements = Elements(parsed.values)
        assert damage_of(elements, parsed) or not elements.text("SeriesInstanceUID"), length


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=4))
def test_damaged_bytes_give_an_image_or_an_input_error(small_file, edits):
    path, original = small_file
    data = bytearray(original)
    for fraction, byte in edits:
        data[128 + int(fraction * (len(data) - 128))] = byte
    path.write_bytes(data)
    try:
        header = describe_series([path])
        suv_scale(header)
        assert read_volume(header).values.ndim == 3
    except InputError as error:
        assert "\n" not in str(error)
