from dataclasses import replace
from datetime import datetime

import pytest

from sparsepet_clinical.calibration.assay import assay_of
from sparsepet_clinical.calibration.settings import CalibrateSettings
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.plugin.settings import validate_settings
from sparsepet_clinical.tomography.scan_info import ScanInfo

# A half-life of an hour keeps the sums simple.
INFO = ScanInfo(start=datetime(2026, 3, 24, 15), duration_s=600, half_life_s=3600, branching_fraction=0.97)
USUAL = {"activity": "74 MBq", "activity_time": "14:00", "volume": "5 l"}


def bq_per_ml(info=INFO, **typed):
    values = {key: value for key, value in (USUAL | typed).items() if value is not None}
    return assay_of(validate_settings(CalibrateSettings, values, "calibrate"), info).bq_per_ml


@pytest.mark.parametrize(
    "typed",
    [
        {},
        *(
            {"activity": text}
            for text in ("2 mCi", "2MCI", "74,0mbq", "7.4e7 Bq", "2000 µCi", "2000\u00a0μCi", "0,074 GBq")
        ),
        *({"volume": text} for text in ("5000 mL", "5 000 cc", "5000cm³", "4.991 kg", "5000 cm^3")),
        *({"activity_time": text} for text in ("14:00:00", "2026-03-24 14:00", " 2026-03-24T14:00:00 ")),
        {"activity": "4736 MBq", "activity_time": "8:00"},
        {"activity": "78 MBq", "residual": "1 MBq", "residual_time": "16:00"},
        {"residual": "0"},
        {"activity": None, "volume": None, "concentration": "14.8 kBq/ml"},
        {"activity": None, "volume": None, "concentration": "0.1 uCi/cc", "activity_time": "16:00"},
    ],
)
def test_values_as_physicists_type_them(typed):
    assert bq_per_ml(**typed) == pytest.approx(7400, rel=1e-4)


def test_the_header_gives_what_is_not_typed():
    info = replace(INFO, injected_bq=148e6, injection=datetime(2026, 3, 24, 13))
    assert bq_per_ml(info, activity=None, activity_time=None) == pytest.approx(7400)
    assert bq_per_ml(info, activity=None) == pytest.approx(14800)
    assert bq_per_ml(info) == pytest.approx(7400)


@pytest.mark.parametrize("text", ["16:00+02:00", "14:00 UTC", "2026-03-24 09:00 -05:00", "1:00+11"])
def test_a_scan_in_utc_takes_a_time_with_its_zone(text):
    assert bq_per_ml(replace(INFO, in_utc=True), activity_time=text) == pytest.approx(7400)


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({"activity": "74"}, "activity = '74': give a number and its unit"),
        ({"activity": "-74 MBq"}, "give a number and its unit"),
        ({"activity": "1e999 MBq"}, "finite"),
        ({"activity": "74 ml"}, "MBq, kBq"),
        ({"volume": "6,283 ml"}, "thousands or decimals"),
        ({"activity_time": "03/04/2026 14:00"}, "2026-03-24 14:05"),
        ({"activity_time": "2:00 pm"}, "24-hour"),
        ({"activity_time": "25:00"}, "activity_time = '25:00'"),
        ({"activity_time": "14:00+01:00"}, "with no zone"),
        ({"info": replace(INFO, in_utc=True)}, "needs its zone"),
        ({"activity_time": "15:30"}, "after the scan began"),
        ({"activity_time": "2026-03-23 14:00"}, "25 half-lives"),
        ({"activity": "74 kBq"}, "Check the units"),
        ({"residual": "80 MBq", "residual_time": "14:00"}, "residual is no less"),
        ({"volume": None, "activity_time": None}, r"needs volume \(or concentration\), activity_time"),
        ({"activity": None, "activity_time": None}, "needs activity and activity_time"),
        ({"residual": "1 MBq"}, "needs residual_time"),
        ({"diameter": "20 cm"}, "needs length, wall"),
        ({"concentration": "5 kBq/ml"}, "not both"),
        ({"diameter": "20 cm", "length": "20 cm", "wall": "3 mm"}, "holds 6283 ml"),
        ({"info": replace(INFO, half_life_s=None)}, "does not give its half-life"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(typed, said):
    with pytest.raises(InputError, match=said):
        bq_per_ml(**typed)
