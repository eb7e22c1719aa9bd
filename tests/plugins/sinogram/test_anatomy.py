import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sparsepet_clinical import api
from sparsepet_sinogram.anatomy import find_anatomies
from tests.support.cli import run
from tests.support.scans import blob_image, small_geometry

GRID, LONG_GRID = api.ImageGrid(80, 6.0, 30, 6.0), api.ImageGrid(80, 6.0, 60, 6.0)


def stored_with_axes(image, matrix):
    """The same patient, on voxels that run another way."""
    turn = np.eye(4)
    turn[:3, :3] = matrix
    grid = api.grid_around(0, 312, 6.0)
    return api.resample(image, replace(grid, affine=turn @ grid.affine))


STORED = {
    "plain": lambda image: image,
    "feet first": lambda image: stored_with_axes(image, np.diag([-1, 1, -1])),
    "sagittal, left-handed": lambda image: stored_with_axes(image, np.eye(3)[::-1]),
    "tilted": lambda image: stored_with_axes(image, Rotation.from_euler("x", 20, degrees=True).as_matrix()),
    "NaN in air": lambda image: replace(image, values=np.where(image.values > 0, image.values, np.nan)),
    "8 bits": lambda image: replace(image, values=(image.values * 20).round()),
}


@pytest.mark.parametrize("stored", STORED)
def test_a_pet_image_is_scanned_the_right_way_round(tmp_path, stored):
    api.write_nifti(STORED[stored](blob_image()), tmp_path / "Jane Doe.nii.gz")
    anatomy = find_anatomies([tmp_path])[0]
    assert (anatomy.name[:5], anatomy.patient_data) == ("PET 1", True)
    phantom = anatomy.phantom(LONG_GRID, np.random.default_rng(1))
    volume = LONG_GRID.to_patient(phantom.activity, api.PatientPosition.HFS, api.Units.ARBITRARY)
    top = volume.values.max()
    spot, body = (api.positions_mm(volume, np.argwhere(volume.values > top / n).mean(axis=0)) for n in (2, 20))
    assert spot - body == pytest.approx((70, -40, 50), abs=5)
    assert phantom.mu_per_mm[phantom.activity > 0.085 * top].min() > 0.005


def test_a_long_image_gives_an_anatomy_for_each_bed(tmp_path):
    api.write_nifti(blob_image(660), tmp_path / "long.nii")
    beds = find_anatomies([tmp_path / "long.nii"])
    assert [bed.phantom(GRID, np.random.default_rng(1)).activity.max() > 5 for bed in beds] == [False, True, False]


def test_a_smooth_image_in_few_levels_is_not_taken_for_labels(tmp_path):
    image = api.smoothed(blob_image(), 40)
    api.write_nifti(replace(image, values=(image.values * 20 / image.values.max()).round()), tmp_path / "pet.nii")
    assert [anatomy.kind for anatomy in find_anatomies([tmp_path])] == ["PET"]


def test_simulate_scans_each_bed_of_an_image_and_keeps_it_private(tmp_path, monkeypatch):
    monkeypatch.setitem(api.GEOMETRIES, "tiny", small_geometry(2, n_rings=6))
    image = blob_image(440)
    image.values[len(image.values) // 2 :] *= 3
    api.write_nifti(image, tmp_path / "pet.nii")
    result = run("simulate", "sparse-sinogram", tmp_path / "pet.nii", "--out", tmp_path / "out", "--set=scanner=tiny")
    assert result.exit_code == 0, result.output
    folders = sorted((tmp_path / "out").iterdir())
    assert [folder.stat().st_mode & 0o77 for folder in folders] == [0, 0]
    lower, upper = (api.read_acquisition(folder).factors.mean() for folder in folders)
    assert lower / upper == pytest.approx(3, rel=0.3), "equal counts from a third of the uptake"


def test_public_anatomy_of_each_kind_is_recognised(test_data, tmp_path):
    for name in ("example_ct_sm", "example_seg"):
        shutil.copy(test_data / "anatomy" / "pelvis" / f"{name}.nii.gz", tmp_path)
    whole_body, head = "pet/sarcoma/STS_001_wholebody_bqml.zip", "anatomy/heads/head_01.nii.gz"
    inputs = [test_data / whole_body, test_data / head, tmp_path]
    anatomies = find_anatomies(inputs)
    assert [each.kind for each in anatomies] == ["PET", "PET", "PET", "PET", "head", "CT"]
    litres = {}
    for anatomy in anatomies[3:]:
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
    for name in ("a.nii.gz", "b.nii.gz"):
        shutil.copy(test_data / "anatomy/pelvis/example_ct_sm.nii.gz", tmp_path / name)
    with pytest.raises(api.InputError, match="CTs on one grid"):
        find_anatomies([tmp_path])


@pytest.mark.parametrize("seed", range(2))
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
