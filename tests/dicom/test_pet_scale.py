import json
import math

import numpy as np
import pytest
from pydicom.sr.codedict import codes

from sparsepet_clinical.dicom.radionuclides import RADIONUCLIDES, radionuclide_named
from sparsepet_clinical.dicom.read import read_suv, read_volume, suv_scale
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Units
from tests.support.dicom_files import (
    HALF_LIFE_S,
    STORED,
    SUV_FACTOR,
    add_private,
    change,
    change_tracer,
    enhanced_pet,
    item,
    pet_slices,
    public_series,
    saved,
)
from tests.support.pet_cases import BLOCKED, PHILIPS, SUV_CASES


@pytest.mark.parametrize("case", SUV_CASES)
def test_suv_by_the_manual(tmp_path, case):
    build, factor = SUV_CASES[case]
    suv = read_suv(saved(build(), tmp_path))
    assert suv.units is Units.SUV_BW
    np.testing.assert_allclose(suv.values, STORED * np.reshape(factor, (-1, 1, 1)), rtol=1e-4)


@pytest.mark.parametrize("case", BLOCKED)
def test_what_blocks_suv_is_named_and_the_image_still_reads(tmp_path, case):
    build, units, reason = BLOCKED[case]
    header = saved(build(), tmp_path)
    assert read_volume(header).units is units
    assert suv_scale(header).factor is None
    with pytest.raises(InputError, match=reason):
        read_suv(header)


def test_philips_counts_with_both_factors_are_activity_with_the_scanners_suv(tmp_path):
    slices = add_private(pet_slices(Units="CNTS"), PHILIPS, 0x70531009, "DS", "2")
    header = saved(add_private(slices, PHILIPS, 0x70531000, "DS", "0.000584"), tmp_path)
    volume = read_volume(header)
    assert volume.units is Units.BQ_PER_ML
    np.testing.assert_allclose(volume.values, STORED * 2)
    np.testing.assert_allclose(read_suv(header).values, STORED * 0.000584, rtol=1e-6)


def test_a_weight_that_is_no_number_is_not_called_missing(tmp_path):
    slices = pet_slices()
    for dataset in slices:
        dataset.add_new("PatientWeight", "LO", "70,5")
    assert suv_scale(saved(slices, tmp_path)).reason == "PatientWeight is not a number with a decimal point"


def test_mixed_units_are_refused(tmp_path):
    slices = pet_slices()
    slices[2].Units = "GML"
    with pytest.raises(InputError, match=r"differ in Units \(BQML, GML\)"):
        read_volume(saved(slices, tmp_path))


def test_a_slice_without_a_slope_is_refused(tmp_path):
    slices = pet_slices()
    del slices[2].RescaleSlope
    with pytest.raises(InputError, match="106 mm has no usable RescaleSlope"):
        read_volume(saved(slices, tmp_path))


def test_enhanced_pet_takes_its_units_from_the_value_mapping(tmp_path):
    assert read_volume(saved(enhanced_pet(pet_slices(), "g/ml{SUVbw}"), tmp_path)).units is Units.SUV_BW


@pytest.mark.parametrize("nuclide", RADIONUCLIDES, ids=lambda nuclide: nuclide.meaning)
def test_radionuclide_codes_are_those_of_the_standard(nuclide):
    meanings = {code.value: code.meaning for code in codes.CID4020.concepts.values()}
    assert meanings[nuclide.snomed_ct] == nuclide.meaning
    assert radionuclide_named(f"{nuclide.symbol}-{nuclide.mass_number}") is nuclide


def test_half_life_comes_from_the_radionuclide_where_it_is_missing(tmp_path):
    gallium = [item(CodeValue="C-131A1", CodingSchemeDesignator="SRT", CodeMeaning="^68^Gallium")]
    slices = change_tracer(pet_slices(), RadionuclideHalfLife=None, RadionuclideCodeSequence=gallium)
    expected = SUV_FACTOR * math.exp(math.log(2) * (60 / 67.71 - 3600 / HALF_LIFE_S))
    assert suv_scale(saved(slices, tmp_path)).factor == pytest.approx(expected, rel=1e-5)


def test_vendors_header_factors(test_data, tmp_path):
    folder = test_data / "pet/suv-headers"
    expected = json.loads((folder / "expected_suvbw_factor.json").read_text())
    assert len(expected) == 8
    for name, factor in expected.items():
        instances = json.loads((folder / f"{name}-instances.json").read_text())
        slices = pet_slices(np.ones((len(instances), 2, 2)), PatientSize=None)
        for dataset, instance in zip(slices, instances, strict=True):
            private = instance.pop("PhilipsPETPrivateGroup")
            for key, tag in (("SUVScaleFactor", 0x70531000), ("ActivityConcentrationScaleFactor", 0x70531009)):
                if key in private:
                    add_private([dataset], PHILIPS, tag, "DS", private[key].strip())
            tracer = {key: str(instance.pop(key)).strip() for key in list(instance) if key.startswith("Radio")}
            change([dataset], RadiopharmaceuticalInformationSequence=[item(**tracer)], **instance)
        assert read_suv(saved(slices, tmp_path / name)).values == pytest.approx(factor, rel=1e-6), name


def test_sarcoma_whole_body_has_the_published_suv(test_data, tmp_path):
    header = public_series(test_data, "STS_001_wholebody_bqml", tmp_path)
    crop = read_suv(public_series(test_data, "STS_001_crop_gml", tmp_path)).values
    within = read_suv(header).values[: len(crop), 45 : 45 + crop.shape[1], 59 : 59 + crop.shape[2]]
    assert suv_scale(header).factor == pytest.approx(2.42903e-4, rel=1e-5)
    assert crop.max() == pytest.approx(25.4123, abs=1e-4)
    assert within.max() == pytest.approx(25.4123, abs=1e-4)
    np.testing.assert_allclose(within, crop, atol=1e-3)
