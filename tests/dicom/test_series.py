import copy

import pytest
from pydicom import uid

from sparsepet_clinical.dicom.instance import read_instance
from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.errors import InputError
from tests.support.dicom_files import change, enhanced_pet, only_series, pet_slices, save, saved


def without(index, **attributes):
    slices = pet_slices(**attributes)
    return slices[:index] + slices[index + 1 :]


def altered(index, **attributes):
    slices = pet_slices()
    change([slices[index]], **attributes)
    return slices


def again(slices, **attributes):
    copies = change(copy.deepcopy(slices), **attributes)
    for dataset in copies:
        dataset.SOPInstanceUID = uid.generate_uid()
    return copies


def duplicated():
    slices = pet_slices()
    return slices + again(slices[2:3])


def same_uid_other_pixels():
    slices = pet_slices()
    return slices + change([copy.deepcopy(slices[2])], PixelData=slices[0].PixelData)


def twice(**attributes):
    slices = pet_slices(**attributes)
    return slices + again(slices)


def two_time_points():
    [image] = enhanced_pet(pet_slices())
    for groups in image.PerFrameFunctionalGroupsSequence[3:]:
        groups.FrameContentSequence[0].TemporalPositionIndex = 2
    return [image]


DYNAMIC = {"SeriesType": ["DYNAMIC", "IMAGE"], "NumberOfSlices": 6, "NumberOfTimeSlices": 2}
GATED = {"SeriesType": ["GATED", "IMAGE"], "NumberOfSlices": 6, "NumberOfTimeSlots": 2}
FAULTS = {
    "missing slice": (lambda: without(2), "missing at 106.0 mm: IM0001 and IM0002"),
    "missing one of four": (lambda: without(2)[:3], "missing at 106.0 mm"),
    "missing end slice": (lambda: without(5, NumberOfSlices=6), "5 of its 6 files.*above 112.0 mm"),
    "missing frame": (lambda: enhanced_pet(without(2)), "106.0 mm: frame 2 of IM0000 and frame 3 of"),
    "duplicated slice": (duplicated, "106.0 mm is duplicated: IM0002 and IM0006"),
    "one UID, two images": (same_uid_other_pixels, "106.0 mm is duplicated"),
    "orientation": (lambda: altered(3, ImageOrientationPatient=[0, 1, 0, 0, 0, -1]), "orientations: IM0003"),
    "pixel spacing": (lambda: altered(3, PixelSpacing=[2.5, 2.1]), "pixel spacings: IM0003"),
    "matrix": (lambda: altered(3, Rows=34, Columns=40), "matrix sizes: IM0003"),
    "uneven": (lambda: altered(3, ImagePositionPatient=[-30, 12, 110]), "unevenly spaced: IM0003"),
    "shifted": (lambda: altered(3, ImagePositionPatient=[-26, 12, 109]), "IM0003 lies 2.0 pixels"),
    "no position": (lambda: altered(3, ImagePositionPatient=None), "IM0003 has no usable ImagePosition"),
    "no direction": (lambda: pet_slices(ImageOrientationPatient=[0] * 6), "ImageOrientationPatient"),
    "frame of reference": (lambda: altered(3, FrameOfReferenceUID="1.2.3"), "IM0003.*frames of reference"),
    "too few pixels": (lambda: altered(3, PixelData=bytes(100)), "IM0003 holds 100 bytes"),
    "dynamic": (lambda: twice(**DYNAMIC), "dynamic or gated, with 2 volumes"),
    "first frame of a dynamic series": (lambda: pet_slices(**DYNAMIC), "dynamic or gated"),
    "gated": (lambda: twice(**GATED), "dynamic or gated, with 2 volumes"),
    "undeclared frames": (twice, "2 images at each position"),
    "enhanced dynamic": (two_time_points, "dynamic or gated"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_seen_in_the_headers_and_refused_by_name(tmp_path, fault):
    build, message = FAULTS[fault]
    header = saved(build(), tmp_path)
    with pytest.raises(InputError, match=message) as refusal:
        read_volume(header)
    assert str(refusal.value) == header.problem


@pytest.mark.parametrize("n_bytes_lost", [1, 2000, 2732, 2800])
def test_a_truncated_end_slice_spoils_its_series(tmp_path, n_bytes_lost):
    last = save(pet_slices(), tmp_path / "in")[-1]
    last.write_bytes(last.read_bytes()[:-n_bytes_lost])
    assert only_series(tmp_path / "in").problem.startswith("IM0005 is truncated")
    assert "truncated" in read_instance(last).damage


def test_a_file_cut_short_after_the_scan_is_refused(tmp_path):
    header = saved(pet_slices(), tmp_path)
    header.files[1].write_bytes(header.files[1].read_bytes()[:-2])
    with pytest.raises(InputError, match="IM0001 is truncated"):
        read_volume(header)


@pytest.mark.parametrize(
    ("attributes", "n_expected"),
    [({}, None), ({"NumberOfSlices": 6, "NumberOfTimeSlices": 4}, 6), (DYNAMIC, 12), (GATED, 12)],
)
def test_an_instance_says_how_many_to_expect(tmp_path, attributes, n_expected):
    [path] = save(pet_slices(**attributes)[:1], tmp_path)
    instance = read_instance(path)
    assert (instance.patient.id, instance.n_expected, instance.damage) == ("P1", n_expected, None)


def test_a_dynamic_series_of_one_frame_is_one_volume(tmp_path):
    assert saved(pet_slices(**DYNAMIC | {"NumberOfTimeSlices": 1}), tmp_path).problem is None


def test_a_diffusion_series_in_one_file_may_have_any_instance_number(tmp_path):
    image = enhanced_pet(pet_slices()[:2] * 7)
    change(image, SOPClassUID=uid.EnhancedMRImageStorage, Modality="MR", DiffusionBValue=1000.0, InstanceNumber=5)
    header = saved(image, tmp_path)
    assert (header.kind, header.n_volumes, header.problem) == ("dwi", 7, None)
