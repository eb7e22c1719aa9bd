import pytest

from sparsepet_clinical.dicom.header import SeriesKind
from tests.support.dicom_files import STORED, add_private, mr_slices, pet_slices, public_series, saved

DERIVED = ["DERIVED", "SECONDARY"]
DIFFUSION = ["DERIVED", "PRIMARY", "DIFFUSION"]
PREPARED = {"ScanningSequence": ["GR", "IR"], "MRAcquisitionType": "3D", "InversionTime": 900, "EchoTime": 2.3}
SMALL = STORED[:2, :2, :2]


@pytest.mark.parametrize(
    ("kind", "description", "attributes"),
    [
        ("t1", "t1_mprage_sag", {}),
        ("t1", "Sag 3D BRAVO", {}),
        ("t1", "sT1W_3D_TFE", {}),
        ("t1", "T1 FA 15", {}),
        ("t1", "Ax T1 FLAIR", {"EchoTime": 24}),
        ("t1", "", PREPARED),
        ("t1", "", {"ScanningSequence": "SE", "RepetitionTime": 500, "EchoTime": 10}),
        ("other", "", {"ScanningSequence": "SE", "RepetitionTime": 4000, "EchoTime": 100}),
        ("other", "t2_flair", {"ScanningSequence": ["SE", "IR"], "InversionTime": 2500, "EchoTime": 90}),
        ("other", "t1_localizer", PREPARED),
        ("other", "AAHead_Scout_MPR_sag", PREPARED),
        ("other", "3-Plane Loc", PREPARED),
        ("other", "T1", {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
        ("other", "T1", {"ImageType": ["ORIGINAL", "PRIMARY", "P"]}),
        ("other", "t1_mprage_MPR_tra", {"ImageType": [*DERIVED, "MPR"]}),
        ("other", "T1 map", {}),
        ("t1", "Ax T1WI", {}),
        ("other", "SmartBrain", {"AcquisitionContrast": "T1"}),
        ("other", "T1 Lokalizer", {}),
        ("other", "PosDisp: [5] t1_mprage", {"ImageType": [*DERIVED, "POSDISP", "M"]}),
        ("t1", "t1_vibe_dixon_W", {"ImageType": ["DERIVED", "PRIMARY", "DIXON", "WATER"]}),
        ("other", "t1_vibe_dixon_F", {"ImageType": ["DERIVED", "PRIMARY", "DIXON", "FAT"]}),
        ("other", "T1 mDIXON", {"ImageType": ["DERIVED", "PRIMARY", "F", "F", "DERIVED"]}),
        ("other", "T1", {"ComplexImageComponent": "PHASE"}),
        ("fa", "", {"ImageType": [*DIFFUSION, "FA"]}),
        ("fa", "Fractional Aniso.", {"ImageType": DERIVED}),
        ("other", "DTI_ColFA", {"ImageType": [*DIFFUSION, "FA"], "PhotometricInterpretation": "RGB"}),
        ("other", "DTI_ColFA", {"ImageType": [*DIFFUSION, "FA"]}),
        ("other", "Colored FA", {"ImageType": DERIVED}),
        ("other", "DTI_TRACEW", {"ImageType": [*DIFFUSION, "TRACEW"], "DiffusionBValue": 1000.0}),
        ("other", "DWI", {"DiffusionBValue": 1000.0, "DiffusionDirectionality": "ISOTROPIC"}),
        ("md", "ep2d_diff_3scan_trace_ADC", {"ImageType": [*DIFFUSION, "ADC"]}),
        ("md", "DTI_FA_trace_ADC", {"ImageType": DERIVED}),
        ("other", "DTI_FA_ADC_TRACEW", {"ImageType": DERIVED}),
        ("md", "", {"ImageType": [*DIFFUSION, "ADC"]}),
        ("md", "dADC", {"ImageType": ["ORIGINAL", "PRIMARY", "ADC_UNSPECIFIED", "ADC"]}),
        ("md", "Apparent Diffusion Coefficient (mm2/s)", {"ImageType": DERIVED}),
        ("other", "Exponential Apparent Diffusion Coefficient", {"ImageType": DERIVED}),
        ("other", "eADC", {"ImageType": [*DIFFUSION, "ADC"]}),
        ("dwi", "DTI for FA and ADC", {"DiffusionBValue": 1000.0}),
        ("attenuation-map", "Head_MRAC_PET_UMAP", {}),
        ("attenuation-map", "", {"ImageType": ["DERIVED", "PRIMARY", "MRPET_UMAP3D"]}),
        ("other", "Head_MRAC_PET_in", {"AcquisitionContrast": "T1"}),
    ],
)
def test_mr(tmp_path, kind, description, attributes):
    assert saved(mr_slices(SMALL, SeriesDescription=description, **attributes), tmp_path).kind == kind


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("pet", {}),
        ("pet", {"SeriesDescription": "PET after NAC"}),
        ("pet-uncorrected", {"CorrectedImage": ["DECY", "NORM"]}),
        ("pet-uncorrected", {"CorrectedImage": None, "SeriesDescription": "WB_NAC"}),
        ("attenuation-map", {"Units": "1CM"}),
        ("other", {"Units": "MLMINML"}),
        ("pet-uncorrected", {"CorrectedImage": None, "AttenuationCorrected": "NO"}),
        ("other", {"SeriesType": ["STATIC", "REPROJECTION"]}),
    ],
)
def test_pet(tmp_path, kind, attributes):
    assert saved(pet_slices(SMALL, **attributes), tmp_path).kind == kind


def test_philips_trace_images_are_not_diffusion_data(tmp_path):
    slices = add_private(mr_slices(SMALL, DiffusionBValue=1000.0), "Philips Imaging DD 001", 0x20011004, "CS", "I")
    assert saved(slices, tmp_path).kind == "other"


@pytest.mark.parametrize(("description", "kind"), [("Kopf [anat] 3", "t1"), ("t1 test", "other"), ("t1", "t1")])
def test_a_site_overrides_by_description(tmp_path, description, kind):
    overrides = {"kopf [ANAT]*": SeriesKind.T1, "* test": SeriesKind.OTHER}
    assert saved(mr_slices(SMALL, SeriesDescription=description), tmp_path, overrides=overrides).kind == kind


def test_an_override_never_takes_pet_for_mr_or_mr_for_pet(tmp_path):
    overrides = {"brain*": SeriesKind.T1, "*pet*": SeriesKind.PET_UNCORRECTED}
    pet = saved(pet_slices(SMALL, SeriesDescription="Brain PET"), tmp_path / "pet", overrides=overrides)
    mr = saved(mr_slices(SMALL, SeriesDescription="MRAC_PET_in"), tmp_path / "mr", overrides=overrides)
    assert (pet.kind, mr.kind) == ("pet-uncorrected", "other")


@pytest.mark.parametrize(
    ("name", "kind", "n_volumes"),
    [
        ("xa30_t1", "t1", 1),
        ("xa30_fa", "fa", 1),
        ("xa30_adc", "md", 1),
        ("xa30_dwi", "dwi", 21),
        ("philips_dwi", "dwi", 17),
        ("siemens_mosaic", "dwi", 21),
        ("ge_dwi", "dwi", 7),
    ],
)
def test_vendors_series(test_data, tmp_path, name, kind, n_volumes):
    header = public_series(test_data, name, tmp_path)
    assert (header.kind, header.n_volumes, header.problem) == (kind, n_volumes, None)
