from dataclasses import replace
from datetime import timedelta

import pytest

from sparsepet_clinical.calibration.claims import quantify
from sparsepet_clinical.calibration.record import Conditions, ScannerIdentity, Sensitivity
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.scanner import MMR
from tests.support.commissioning import info_at, record_of
from tests.support.stir_phantoms import SCANNER, START

INFO = info_at(vendor="GE", serial_number="7")
TERMS = ("NORM", "RAN", "ATTN", "SCAT")
USUAL = Conditions(
    corrections=TERMS, hardware_map=True, sampling="96 views", energy_window_kev=(425, 650), prompts_per_s=1e5
)


def record(waiver="", **phantom):
    sensitivity = Sensitivity(factor=3.0, conditions=USUAL.model_copy(update=phantom), hardware_waiver=waiver)
    return record_of(sensitivity, ScannerIdentity(model=SCANNER.name, vendor="GE", serial_number="7"))


def claims(calibration, info=INFO, **scan):
    return quantify(calibration, SCANNER, [(info, USUAL.model_copy(update=scan))])


def without(term):
    return tuple(each for each in TERMS if each != term)


def test_a_complete_scan_gets_the_factor_up_to_the_records_last_day():
    for days in (-100, 0, 100):
        found = claims(record(), replace(INFO, start=START + timedelta(days=days, hours=13)))
        assert (found.factor, found.lacking, found.warnings) == (3.0, (), ())


@pytest.mark.parametrize(
    ("calibration", "scan", "named"),
    [
        (None, {}, "a calibration record"),
        (record_of(), {}, "a uniform phantom"),
        (record().model_copy(update={"orientation": None}), {}, "an asymmetric phantom"),
        (record(), {"corrections": without("ATTN")}, "attenuation correction"),
        (record(), {"corrections": without("SCAT")}, "scatter correction"),
        (record(), {"corrections": without("RAN")}, "randoms correction"),
        (record(), {"corrections": without("NORM")}, "the scanner's norm"),
        (record(corrections=without("NORM")), {}, "made with a norm"),
        (record(), {"hardware_map": False}, "hardware attenuation map"),
        (record(), {"sampling": "48 views"}, "sinograms of 48 views"),
        (record(), {"energy_window_kev": (350, 650)}, "350-650 keV"),
        (record(), {"info": replace(INFO, branching_fraction=None)}, "branching fraction"),
        (record(), {"info": replace(INFO, start=START + timedelta(days=101))}, "had not expired"),
        (record(), {"info": replace(INFO, start=START - timedelta(days=101))}, "nearer to the scan's date"),
    ],
)
def test_what_is_lacking_is_named_and_there_is_no_factor(calibration, scan, named):
    found = claims(calibration, **scan)
    [lacking] = found.lacking
    assert found.factor is None
    assert named in lacking
    assert named in " ".join(found.warnings + found.notes)


def test_one_bed_without_scatter_denies_the_whole_body():
    beds = [(INFO, USUAL), (INFO, USUAL.model_copy(update={"corrections": without("SCAT")}))]
    assert quantify(record(), SCANNER, beds).factor is None


def test_a_waiver_is_quoted_and_hardware_corrected_twice_warns():
    waived = record("No map is sold", hardware_map=False)
    found = claims(waived, hardware_map=False)
    assert (found.factor, found.warnings) == (3.0, ())
    assert found.notes[-1].endswith("No map is sold")
    assert "twice" in claims(waived).warnings[0]


@pytest.mark.parametrize(
    ("scanner", "change"), [(MMR, {}), (SCANNER, {"serial_number": "8"}), (SCANNER, {"vendor": ""})]
)
def test_another_scanners_record_is_refused(scanner, change):
    with pytest.raises(InputError, match=r"record is for Phantom ring number 7 \(GE data\)"):
        quantify(record(), scanner, [(replace(INFO, **change), USUAL)])


def test_a_far_count_rate_warns_only_where_dead_time_is_not_modelled():
    assert not claims(record(), prompts_per_s=1.9e5).warnings
    assert "is 5 times" in claims(record(), prompts_per_s=5e5).warnings[0]
    assert "may read high" in claims(record(), prompts_per_s=2e4).warnings[0]
    modelled = (*TERMS, "DTIM")
    assert not claims(record(corrections=modelled), corrections=modelled, prompts_per_s=5e5).warnings
    assert "only one of" in claims(record(corrections=modelled)).warnings[0]


def test_the_factor_follows_the_drift_that_a_norm_carries():
    found = claims(record(norm_quantification=2e7), norm_quantification=2.2e7)
    assert found.factor == pytest.approx(3.3)
    assert "+10.0%" in found.warnings[0]
