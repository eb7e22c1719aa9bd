import shutil

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.nifti import write_nifti
from sparsepet_clinical.pipeline.maps import joined
from tests.support.dicom_files import GRIDS, save
from tests.support.whole_body import bed, ct_slices, cylinder, map_slices


def test_the_beds_maps_in_a_zip_are_joined_half_way_through_their_overlap(tmp_path):
    save(map_slices(cylinder(1000), z_mm=30), tmp_path / "maps/upper")
    save(map_slices(cylinder(900), z_mm=0), tmp_path / "maps/lower")
    save(ct_slices(), tmp_path / "maps/ct")
    volume = api.read_attenuation_map(shutil.make_archive(tmp_path / "maps", "zip", tmp_path / "maps"))
    np.testing.assert_allclose(volume.values[:, 10, 10], [0.009] * 7 + [0.01] * 7, rtol=1e-5)
    np.testing.assert_allclose(volume.affine[:3, 3], (-38, -38, 0))


def test_coronal_pieces_cut_from_one_map_give_it_back():
    whole = api.Volume(np.random.default_rng(0).random((5, 30, 7), np.float32), GRIDS["coronal"], api.Units.PER_MM)
    pieces = []
    for first in (10, 0, 18):
        affine = whole.affine.copy()
        affine[:, 3] += first * affine[:, 1]
        pieces.append(api.Volume(whole.values[:, first : first + 12], affine, whole.units))
    np.testing.assert_allclose(joined(pieces).values, whole.values, atol=1e-6)
    np.testing.assert_allclose(joined(pieces).affine, whole.affine)


def test_a_fine_ct_is_converted_before_it_is_averaged_and_stays_in_place(tmp_path):
    hounsfield = cylinder(0, -1000)
    hounsfield[:, 10, 10] = 1000
    save(ct_slices(hounsfield, pixel_mm=1.0), tmp_path)
    volume = api.read_attenuation_map(tmp_path)
    assert volume.values[0, 5, 5] == pytest.approx((3 * 0.0096 + 0.01491) / 4)
    np.testing.assert_allclose(volume.affine @ (5, 5, 0, 1), (-38 + 10.5, -38 + 10.5, 0, 1))


@pytest.mark.parametrize(
    ("name", "water", "units", "fault"),
    [
        ("map.nii.gz", 0.0096, "1/mm", None),
        ("map_per_cm.nii.gz", 0.096, "arbitrary", None),
        ("Map per-mm.nii", 0.0096, "arbitrary", None),
        ("map.nii", 0.096, "arbitrary", "does not state its units"),
        ("map_per_mm.nii", 0.096, "arbitrary", "median of 0.96"),
        ("map_per_cm.nii", 0.0096, "arbitrary", "median of 0.0096"),
        ("map_per_cm.nii", 0.0096, "1/mm", "its name contradicts"),
    ],
)
def test_a_nifti_map_states_its_units(tmp_path, name, water, units, fault):
    write_nifti(api.Volume(np.float32(cylinder(water)), GRIDS["axial"], api.Units(units)), tmp_path / name)
    if fault:
        with pytest.raises(InputError, match=fault):
            api.read_attenuation_map(tmp_path / name)
    else:
        assert api.read_attenuation_map(tmp_path / name).values.max() == pytest.approx(0.0096)


@pytest.mark.parametrize("second", [{}, {"z_mm": 100, "PatientID": "P2"}])
def test_a_folder_of_two_maps_is_refused(tmp_path, second):
    save(map_slices(), tmp_path / "one")
    save(map_slices(**second), tmp_path / "two")
    with pytest.raises(InputError, match="holds 2 maps"):
        api.read_attenuation_map(tmp_path)


def test_a_thin_table_is_hardware_and_no_patient(tmp_path):
    save(map_slices(cylinder(50), ImageType=["DERIVED"], SeriesDescription="from the physicist"), tmp_path)
    assert api.read_attenuation_map(tmp_path, hardware=True).values.max() == pytest.approx(0.0005)
    with pytest.raises(InputError, match="median"):
        api.read_attenuation_map(tmp_path)


def test_a_map_of_another_patient_is_refused_unless_it_is_the_hardwares(tmp_path):
    save(map_slices(PatientID="P2"), tmp_path)
    assert api.read_attenuation_map(tmp_path, hardware=True, for_scan=bed("scan", 0)).values.any()
    with pytest.raises(InputError, match="not of one patient"):
        api.read_attenuation_map(tmp_path, for_scan=bed("scan", 0))
