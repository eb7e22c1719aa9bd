import numpy as np
import pytest

from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Units
from tests.support.dicom_files import STORED, add_private, item, mr_slices, saved

THOUSANDTHS = STORED // 4
PHILIPS = "Philips MR Imaging DD 001"


def scanner_map(kind, stored=THOUSANDTHS, **attributes):
    return mr_slices(stored, ImageType=["DERIVED", "PRIMARY", "DIFFUSION", kind], **attributes)


def mapping(slope, unit):
    units = [item(CodeValue=unit, CodingSchemeDesignator="UCUM")]
    return [item(RealWorldValueSlope=slope, RealWorldValueIntercept=0.0, MeasurementUnitsCodeSequence=units)]


SCALINGS = {
    "thousandths": lambda kind: scanner_map(kind),
    "rescale": lambda kind: scanner_map(kind, THOUSANDTHS * 4, RescaleSlope=0.00025),
    "real-world mapping": lambda kind: scanner_map(
        kind, THOUSANDTHS * 4, RealWorldValueMappingSequence=mapping(0.25, "1")
    ),
    "Philips' private slope alone": lambda kind: add_private(
        scanner_map(kind, THOUSANDTHS * 4), PHILIPS, 0x2005100E, "FL", 4000.0
    ),
    "Philips' displayed value before its private slope": lambda kind: add_private(
        scanner_map(kind, THOUSANDTHS * 4, RescaleSlope=0.25), PHILIPS, 0x2005100E, "FL", 2.7
    ),
}


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize(("kind", "units", "step"), [("FA", Units.FRACTION, 1e-3), ("ADC", Units.MM2_PER_S, 1e-6)])
def test_vendor_scalings(tmp_path, scaling, kind, units, step):
    volume = read_volume(saved(SCALINGS[scaling](kind), tmp_path))
    assert volume.units is units
    np.testing.assert_allclose(volume.values, THOUSANDTHS * step, rtol=1e-5)


@pytest.mark.parametrize(
    "attributes",
    [
        {"RescaleSlope": 0.1, "RescaleType": "10^-5 mm^2/s"},
        {"RealWorldValueMappingSequence": mapping(1e-6, "mm2/s")},
        {"RealWorldValueMappingSequence": mapping(1.0, "um2/s")},
        {"RealWorldValueMappingSequence": mapping(1e-12, "m2/s")},
    ],
)
def test_stated_units(tmp_path, attributes):
    volume = read_volume(saved(scanner_map("ADC", **attributes), tmp_path))
    np.testing.assert_allclose(volume.values, THOUSANDTHS * 1e-6, rtol=1e-5)


@pytest.mark.parametrize(
    ("slices", "message"),
    [
        (scanner_map("FA", STORED), "not FA on a scale"),
        (scanner_map("FA", THOUSANDTHS // 10), "not FA on a scale"),
        (scanner_map("FA", STORED * 0), "empty"),
        (scanner_map("ADC", THOUSANDTHS // 10), "not tissue"),
        (scanner_map("ADC", RescaleSlope=1, RescaleType="mm2/s"), "stated unit"),
    ],
)
def test_an_implausible_map_is_refused(tmp_path, slices, message):
    with pytest.raises(InputError, match=message):
        read_volume(saved(slices, tmp_path))
