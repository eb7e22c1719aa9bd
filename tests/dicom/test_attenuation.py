import numpy as np
import pytest
from pydicom import uid

from sparsepet_clinical.dicom.attenuation import from_hounsfield, read_attenuation
from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Units
from sparsepet_clinical.pipeline.load import load_input
from sparsepet_clinical.plugin import no_progress
from tests.support.dicom_files import GRIDS, mr_slices, pet_slices, saved
from tests.support.whole_body import ct_slices, cylinder, map_slices


@pytest.mark.parametrize(
    "slices",
    [
        map_slices,
        lambda: map_slices(ImageType=["DERIVED", "PRIMARY"], ImageComments="MR based umap"),
        lambda: map_slices(ImageType=["DERIVED"], SeriesDescription="Mu-Map", Manufacturer="GE MEDICAL SYSTEMS"),
        lambda: map_slices(RescaleSlope=0.0001, RescaleIntercept=0),
        lambda: pet_slices(cylinder(9600), Units="1CM", RescaleSlope=1e-5),
        ct_slices,
        lambda: ct_slices(cylinder(0, -3024), SeriesDescription="AC CT umap"),
    ],
)
def test_water_reads_the_same_from_every_kind_of_series(tmp_path, slices):
    volume = read_attenuation(saved(slices(), tmp_path))
    assert volume.units is Units.PER_MM
    np.testing.assert_allclose(volume.values, cylinder(0.0096), rtol=1e-5)


@pytest.mark.parametrize(
    ("kvp", "at_break", "ges_bone"), [(80, 50, 0.1373), (100, 52, 0.1441), (120, 47, 0.1493), (140, 30, 0.154)]
)
def test_hounsfield_units_follow_the_published_rule(kvp, at_break, ges_bone):
    """The breaks are Carney's. The values at 1000 HU are from GE's own table, as STIR gives it."""
    per_cm = 10 * from_hounsfield(np.float32([-1000, -500, at_break - 5, at_break + 10, 1000]), kvp)
    np.testing.assert_allclose(per_cm[:3], [0, 0.048, 0.096 * (995 + at_break) / 1000], rtol=1e-5)
    assert per_cm[3] < 0.096 * (1010 + at_break) / 1000 - 1e-4
    assert per_cm[4] == pytest.approx(ges_bone, rel=0.015)


@pytest.mark.parametrize(
    ("slices", "cause"),
    [
        (lambda: map_slices(cylinder(96)), "median of 0.0096 /cm"),
        (lambda: map_slices(cylinder(9600)), "median of 0.96 /cm"),
        (lambda: map_slices(cylinder(0)), "is empty"),
        (lambda: map_slices(cylinder(40, -1000)), "runs from -0.1 to"),
        (lambda: pet_slices(cylinder(960), Units="1CM"), "cannot be attenuation"),
        (lambda: ct_slices(RescaleIntercept=0), "shows no air"),
        (lambda: ct_slices(KVP=None), "does not state its kVp"),
        (lambda: ct_slices(KVP=70), "made at 70 kVp"),
        (lambda: ct_slices(RescaleType="MGML"), "not HU"),
    ],
)
def test_what_cannot_be_attenuation_is_refused(tmp_path, slices, cause):
    with pytest.raises(InputError, match=cause):
        read_attenuation(saved(slices(), tmp_path))


@pytest.mark.parametrize(
    ("slices", "kind"),
    [
        (lambda: ct_slices(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[:1], "other"),
        (lambda: ct_slices(SeriesDescription="Topogram 0.6 T20f")[:1], "other"),
        (lambda: ct_slices(ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"])[:1], "other"),
        (lambda: ct_slices(SOPClassUID=uid.SecondaryCaptureImageStorage)[:1], "other"),
        (lambda: ct_slices(ImageType=["DERIVED", "SECONDARY", "REFORMATTED"]), "other"),
        (lambda: ct_slices(ImageType=["DERIVED", "SECONDARY", "AXIAL"]), "ct"),
        (lambda: map_slices(SeriesDescription="UMAP_hardware"), "hardware-map"),
        (lambda: map_slices(SeriesDescription="umap with table"), "attenuation-map"),
    ],
)
def test_only_slices_through_the_patient_are_the_patients_map(tmp_path, slices, kind):
    assert saved(slices(), tmp_path).kind is SeriesKind(kind)


def test_a_maps_extent_runs_from_feet_to_head_however_it_is_cut(tmp_path):
    assert saved(map_slices(z_mm=-10), tmp_path / "axial").extent_mm == (-10, 25)
    coronal = mr_slices(cylinder(960), GRIDS["coronal"], SeriesDescription="umap")
    assert saved(coronal, tmp_path / "coronal").extent_mm == (100 - 19 * 2.5, 100)


def test_a_role_that_does_not_ask_for_attenuation_gets_a_map_as_it_is_stored(tmp_path):
    stored = load_input(saved(map_slices(), tmp_path), tmp_path, no_progress).data
    assert (stored.values.max(), stored.units) == (960, Units.ARBITRARY)
