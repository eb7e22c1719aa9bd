import subprocess

import numpy as np
import pydicom
import pytest

from sparsepet_clinical.dicom.diffusion import fit_diffusion
from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.dicom.scan import describe_series
from sparsepet_clinical.errors import InputError
from tests.support.dicom_files import public_series
from tests.support.tools import system_tool


def test_the_fit_matches_the_scanners_maps(test_data, tmp_path):
    maps = fit_diffusion(public_series(test_data, "xa30_dwi", tmp_path))
    fa, md = (read_volume(public_series(test_data, name, tmp_path)) for name in ("xa30_fa", "xa30_adc"))
    head = md.values > 0
    np.testing.assert_allclose(maps.fa.affine, fa.affine, atol=1e-3)
    assert np.median(np.abs(maps.fa.values - fa.values)[head]) <= 0.005
    assert np.median(np.abs(maps.md.values[head] / md.values[head] - 1)) <= 0.01
    assert np.mean(maps.md.values[head] > 0) > 0.98


@pytest.mark.parametrize("name", ["philips_dwi", "siemens_mosaic"])
def test_other_vendors_give_a_brains_values(test_data, tmp_path, name):
    maps = fit_diffusion(public_series(test_data, name, tmp_path))
    centre = tuple(slice(3 * n // 8, 5 * n // 8) for n in maps.fa.values.shape)
    fa, md = maps.fa.values[centre], maps.md.values[centre]
    assert 0.6e-3 < np.median(md) < 1.0e-3
    assert 0.6 < np.percentile(fa, 99) <= 1
    assert np.median(fa[md > 2e-3]) < 0.25


def test_compressed_and_deflated_files_give_the_same_maps(test_data, tmp_path):
    header = public_series(test_data, "xa30_dwi", tmp_path)
    expected = fit_diffusion(header).fa.values
    for path, (tool, *options) in zip(header.files, (["dcmcjpeg", "+e1"], ["dcmconv", "+td"]), strict=False):
        subprocess.run([system_tool(tool), *options, path, path], check=True)
    np.testing.assert_array_equal(fit_diffusion(describe_series(header.files)).fa.values, expected)


@pytest.mark.parametrize(
    ("name", "lost", "message"),
    [
        ("xa30_dwi", {5}, "Instance 5 of"),
        ("xa30_dwi", {21}, "20 of its 21 files"),
        ("siemens_mosaic", {1}, "Instance 1 of"),
        ("siemens_mosaic", {5}, "Instance 5 of"),
        ("siemens_mosaic", set(range(7, 22)), "6 volumes; a tensor needs 7"),
        ("philips_dwi", {100}, "slice is missing at .* 16 images and the others 17"),
        ("ge_dwi", set(range(55, 64)), "6 volumes"),
    ],
)
def test_a_missing_volume_or_slice_is_refused(test_data, tmp_path, name, lost, message):
    files = public_series(test_data, name, tmp_path).files
    kept = [path for path in files if pydicom.dcmread(path, specific_tags=[0x200013]).InstanceNumber not in lost]
    with pytest.raises(InputError, match=message):
        fit_diffusion(describe_series(kept))


def test_images_without_anatomy_give_no_maps(test_data, tmp_path):
    with pytest.raises(InputError, match="not tissue"):
        fit_diffusion(public_series(test_data, "ge_dwi", tmp_path))


def test_a_diffusion_series_is_not_one_volume(test_data, tmp_path):
    with pytest.raises(InputError, match="Ask for its FA or MD"):
        read_volume(public_series(test_data, "ge_dwi", tmp_path))
