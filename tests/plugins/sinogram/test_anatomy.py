import shutil

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_sinogram.anatomy import find_anatomies

GRID = api.ImageGrid(80, 6.0, 30, 6.0)


def blob_image(length_mm=240):
    """An oval body with one hot spot, on the patient's left, at the front and toward the head."""
    image = api.grid_around(0, (300, 240, length_mm), 6.0)
    x, y, z = np.moveaxis(api.positions_mm(image, np.moveaxis(np.indices(image.values.shape), 0, -1)), -1, 0)
    body = (x / 140) ** 2 + (y / 100) ** 2 < 1
    spot = (x - 70) ** 2 + (y + 40) ** 2 + (z - 50) ** 2 < 20**2
    image.values[...] = body * (1 + 9 * spot) * np.random.default_rng(0).uniform(0.9, 1.1, body.shape)
    return image


def test_a_pet_image_is_scanned_the_right_way_round(tmp_path):
    api.write_nifti(blob_image(), tmp_path / "Jane Doe.nii.gz")
    (anatomy,) = find_anatomies([tmp_path])
    assert (anatomy.name, anatomy.patient_data) == ("PET 1", True)
    phantom = anatomy.phantom(GRID, np.random.default_rng(1))
    volume = GRID.to_patient(phantom.activity, api.PatientPosition.HFS, api.Units.ARBITRARY)
    centre = api.positions_mm(volume, np.argwhere(volume.values > 5).mean(axis=0))
    assert centre == pytest.approx((70, -40, 50), abs=12)
    assert phantom.mu_per_mm[phantom.activity > 0.9].min() > 0.005


def test_a_long_image_gives_an_anatomy_for_each_bed(tmp_path):
    api.write_nifti(blob_image(660), tmp_path / "long.nii")
    beds = find_anatomies([tmp_path / "long.nii"])
    assert [bed.phantom(GRID, np.random.default_rng(1)).activity.max() > 5 for bed in beds] == [False, True, False]


def test_public_anatomy_of_each_kind_is_recognised(test_data, tmp_path):
    for name in ("example_ct_sm", "example_seg"):
        shutil.copy(test_data / "anatomy" / "pelvis" / f"{name}.nii.gz", tmp_path)
    inputs = [
        tmp_path,
        test_data / "anatomy/heads/head_01.nii.gz",
        test_data / "pet/sarcoma/STS_001_wholebody_bqml.zip",
    ]
    anatomies = find_anatomies(inputs)
    assert sorted(each.kind for each in anatomies) == ["CT", "PET", "PET", "PET", "PET", "head"]
    litres = {}
    for anatomy in anatomies[:3]:
        phantom = anatomy.phantom(GRID, np.random.default_rng(2), reshape=True)
        assert np.median(phantom.mu_per_mm[phantom.mu_per_mm > 0.005]) == pytest.approx(0.0096, abs=0.0007)
        litres[anatomy.kind] = np.count_nonzero(phantom.mu_per_mm > 0.005) * 6**3 / 1e6
    assert 1.5 < litres["head"] < 5 < litres["PET"] < 16


def test_what_is_not_anatomy_is_named(test_data, tmp_path):
    with pytest.raises(api.InputError, match="needs its organ labels"):
        find_anatomies([test_data / "anatomy/pelvis/example_ct_sm.nii.gz"])
    with pytest.raises(api.InputError, match="not a FreeSurfer label map"):
        find_anatomies([test_data / "anatomy/pelvis/example_seg.nii.gz"])
    with pytest.raises(api.InputError, match="hold no PET image"):
        find_anatomies([tmp_path])


@pytest.mark.parametrize("seed", range(3))
def test_lesions_lie_apart_in_tissue_and_have_their_ratio(seed):
    rng, grid = np.random.default_rng(seed), api.ImageGrid(140, 3.0, 50, 3.0)
    healthy = api.body_phantom(grid, rng, lesion_diameters_mm=())
    diseased = api.with_lesions(healthy, rng, [22] * 20, [4, 2])
    centres = np.array([lesion.centre_mm for lesion in diseased.lesions])
    assert len(centres) == 20
    assert np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1].min() > 22 + 15
    for lesion in diseased.lesions:
        box, inside = api.ellipsoid(grid, lesion.centre_mm, [11] * 3)
        assert diseased.activity[box][inside == 1] == pytest.approx(lesion.ratio * healthy.activity[box][inside == 1])
        assert healthy.mu_per_mm[box][inside == 1].mean() > 0.008
