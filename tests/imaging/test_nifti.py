import nibabel
import numpy as np
import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.nifti import read_nifti, read_nifti_in_patient, write_nifti
from sparsepet_clinical.imaging.volume import Units, Volume
from tests.support.dicom_files import AXIAL, GRIDS, STORED

VALUES = STORED.astype(np.float32) / 7


@pytest.mark.parametrize("affine", [*GRIDS.values(), AXIAL * [1, 1, -1, 1]])
def test_nibabel_finds_the_same_voxels_and_the_units_come_back(tmp_path, affine):
    path = tmp_path / "new" / "é 1.nii.gz"
    write_nifti(Volume(VALUES, affine, Units.SUV_BW), path)
    peer, own = nibabel.load(path), read_nifti(path)
    np.testing.assert_array_equal(peer.get_fdata().T, VALUES)
    np.testing.assert_allclose(np.diag([-1, -1, 1, 1]) @ peer.affine, affine, atol=1e-4)
    np.testing.assert_array_equal(own.values, VALUES)
    np.testing.assert_allclose(own.affine, affine, atol=1e-4)
    assert own.units is Units.SUV_BW
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["cut.nii", "cut.nii.gz"])
def test_a_truncated_file_is_refused(tmp_path, name):
    path = tmp_path / name
    write_nifti(Volume(VALUES, AXIAL, Units.ARBITRARY), path)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match=name):
        read_nifti(path)


def test_a_time_series_is_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.ones((3, 3, 3, 2)), np.eye(4)), tmp_path / "dynamic.nii")
    with pytest.raises(InputError, match="not one 3D image"):
        read_nifti(tmp_path / "dynamic.nii")


def with_forms(path, qform, qform_code, sform, sform_code):
    image = nibabel.Nifti1Image(VALUES.T, None)
    image.set_qform(np.diag([-1, -1, 1, 1]) @ qform, qform_code)
    image.set_sform(np.diag([-1, -1, 1, 1]) @ sform, sform_code)
    image.to_filename(path)
    return path


@pytest.mark.parametrize("codes", [(1, 0), (0, 2), (1, 1), (1, 2), (2, 2)])
@pytest.mark.parametrize("affine", [*GRIDS.values(), AXIAL * [-1, 1, 1, 1]])
def test_an_image_in_a_patient_lies_where_nibabel_put_it(tmp_path, affine, codes):
    path = with_forms(tmp_path / "a.nii", affine, codes[0], affine, codes[1])
    np.testing.assert_allclose(read_nifti_in_patient(path).affine, affine, atol=1e-3)


@pytest.mark.parametrize(
    ("codes", "cause"), [((0, 0), "left and right"), ((4, 4), "MNI"), ((1, 3), "MNI"), ((1, 2), "disagree")]
)
def test_an_image_with_no_sure_place_in_a_patient_is_refused(tmp_path, codes, cause):
    path = with_forms(tmp_path / "a.nii", AXIAL, codes[0], GRIDS["oblique"], codes[1])
    with pytest.raises(InputError, match=cause):
        read_nifti_in_patient(path)
