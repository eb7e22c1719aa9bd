import subprocess
import sys

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.errors import InputError
from tests.support.dicom_files import (
    GRIDS,
    STORED,
    assert_same_voxels,
    change,
    enhanced_pet,
    mr_slices,
    only_series,
    pet_slices,
    public_series,
    read_with_dcm2niix,
    read_with_simpleitk,
    save,
    saved,
)
from tests.support.tools import system_tool

SLOPES = np.array([1, 0.25, 3.5, 0.001, 17.125, 2])
ENCODERS = {
    "implicit": ["dcmconv", "+ti"],
    "big endian": ["dcmconv", "+tb"],
    "deflated": ["dcmconv", "+td"],
    "bare data set": ["dcmconv", "+ti", "-F"],
    "RLE": ["dcmcrle"],
    "JPEG lossless": ["dcmcjpeg", "+e1"],
    "JPEG-LS": ["dcmcjpls"],
    "JPEG 2000": None,
}


def sloped(slopes, stored=STORED):
    slices = pet_slices(stored)
    for dataset, slope in zip(slices, slopes, strict=True):
        dataset.RescaleSlope = f"{slope:.8g}"
    return slices


def encode(paths, encoding):
    for path in paths:
        if ENCODERS[encoding]:
            tool, *options = ENCODERS[encoding]
            subprocess.run([system_tool(tool), *options, path, path], check=True)
        else:
            dataset = pydicom.dcmread(path)
            dataset.compress(uid.JPEG2000Lossless)
            dataset.save_as(path)


@pytest.mark.parametrize("scale", [1, 1e-8])
def test_each_slice_has_its_own_slope(tmp_path, scale):
    volume = read_volume(saved(sloped(SLOPES * scale)[::-1], tmp_path))
    np.testing.assert_allclose(volume.values, STORED * SLOPES[:, None, None] * scale, rtol=1e-6)


def test_monochrome1_is_not_inverted(tmp_path):
    volume = read_volume(saved(pet_slices(PhotometricInterpretation="MONOCHROME1"), tmp_path))
    np.testing.assert_array_equal(volume.values, STORED)


def test_frames_out_of_order_keep_their_own_slopes(tmp_path):
    slices = sloped(SLOPES)
    volume = read_volume(saved(enhanced_pet([slices[index] for index in (3, 0, 5, 1, 4, 2)]), tmp_path))
    np.testing.assert_allclose(volume.values, STORED * SLOPES[:, None, None], rtol=1e-6)
    np.testing.assert_allclose(volume.affine, GRIDS["axial"])


@pytest.mark.parametrize("encoding", ENCODERS)
def test_every_encoding_gives_the_same_values(tmp_path, encoding):
    stored = STORED[:3] - 2000
    encode(save(sloped(SLOPES[:3], stored), tmp_path / "in"), encoding)
    volume = read_volume(only_series(tmp_path / "in"))
    np.testing.assert_allclose(volume.values, stored * SLOPES[:3, None, None], rtol=1e-6)


def test_compressed_frames_of_one_file(tmp_path):
    encode(save(enhanced_pet(pet_slices()), tmp_path / "in"), "JPEG lossless")
    np.testing.assert_array_equal(read_volume(only_series(tmp_path / "in")).values, STORED)


@pytest.mark.parametrize(
    ("encoding", "damage"),
    [
        ("JPEG lossless", lambda frame: frame[:1000]),
        ("JPEG lossless", lambda frame: frame[:1000] + b"\xff\xd9"),
        ("JPEG lossless", lambda frame: frame[:2] + bytes(60) + frame[62:]),
        ("JPEG-LS", lambda frame: frame[:1000] + b"\xff\xd9"),
        ("JPEG 2000", lambda frame: frame[:1000] + b"\xff\xd9"),
        ("RLE", lambda frame: frame[:1000]),
    ],
)
def test_an_undecodable_frame_is_refused_by_name(tmp_path, encoding, damage):
    paths = save(pet_slices(STORED[:3]), tmp_path / "in")
    encode(paths, encoding)
    dataset = pydicom.dcmread(paths[1])
    dataset.PixelData = encapsulate([damage(next(generate_frames(dataset.PixelData, number_of_frames=1)))])
    dataset.save_as(paths[1])
    with pytest.raises(InputError, match=r"^IM0001 cannot be decoded"):
        read_volume(only_series(tmp_path / "in"))


def test_bits_above_those_stored_are_ignored(tmp_path):
    slices = mr_slices(STORED | 0x7000, BitsStored=12, HighBit=11, PixelRepresentation=0)
    np.testing.assert_array_equal(read_volume(saved(slices, tmp_path)).values, STORED)


@pytest.mark.parametrize("grid", GRIDS)
def test_grids_agree_with_simpleitk(tmp_path, grid):
    volume = read_volume(saved(pet_slices(affine=GRIDS[grid])[::-1], tmp_path))
    np.testing.assert_allclose(volume.affine, GRIDS[grid], atol=1e-4)
    assert_same_voxels(read_with_simpleitk(tmp_path / "series"), volume, 0)


def test_a_single_slice_is_as_thick_as_it_says(tmp_path):
    volume = read_volume(saved(change(pet_slices()[:1], SliceThickness=5), tmp_path))
    np.testing.assert_allclose(volume.spacing_mm, (5, 2.5, 2))


def test_the_whole_body_agrees_with_simpleitk(test_data, tmp_path):
    header = public_series(test_data, "STS_001_wholebody_bqml", tmp_path)
    assert_same_voxels(read_with_simpleitk(header.files[0].parent), read_volume(header), 0.01)


def test_enhanced_mr_agrees_with_dcm2niix(test_data, tmp_path):
    header = public_series(test_data, "xa30_t1", tmp_path)
    assert_same_voxels(read_with_dcm2niix(header.files[0].parent), read_volume(header), 0)


def test_reading_loads_no_heavy_library(tmp_path):
    save(pet_slices(), tmp_path)
    program = (
        "import sys; from sparsepet_clinical.api import scan, read_suv;"
        "read_suv(scan([sys.argv[1]], sys.argv[1]).series[0]);"
        "print({'torch', 'numba', 'onnxruntime', 'SimpleITK', 'dipy', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "set()\n"
