from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import parse_header, read_header
from sparsepet_clinical.raw.study_keys import scan_info, study_lines
from sparsepet_clinical.tomography.scan_info import ScanInfo
from tests.support import mmr


def info_of(*lines):
    return scan_info(parse_header(Path("a.hs"), "\n".join(lines)))


def test_everything_known_of_a_scan_survives_a_header():
    start = datetime(2024, 5, 6, 10, 0, 0, 250_000)
    full = replace(mmr.INFO, start=start, serial_number="51008", bed_mm=-56.5, n_beds=5, kept_fraction=0.25)
    for info in (full, ScanInfo(), ScanInfo(vendor="GE", simulated=True)):
        assert info_of(*study_lines(info)) == info


def test_times_in_different_zones_are_put_on_one_clock():
    info = info_of(
        "%study date (yyyy:mm:dd):=2024:05:06",
        "%study time (hh:mm:ss GMT+00:00):=01:00:00",
        "%tracer injection date (yyyy:mm:dd):=2024:05:05",
        "%tracer injection time (hh:mm:ss GMT-03:30):=20:30:00",
        "!image relative start time (sec):=90",
    )
    assert (info.start, info.injection, info.in_utc) == (datetime(2024, 5, 6, 1, 1, 30), datetime(2024, 5, 6), True)


def test_a_named_nuclide_supplies_only_what_the_header_lacks():
    info = info_of("isotope name := Ga-68", "isotope gamma halflife (sec) := 4057.7", "isotope branching factor := 0")
    assert (info.half_life_s, info.branching_fraction) == (4057.7, pytest.approx(0.889, abs=0.001))
    assert info_of("isotope name := Xx-1").half_life_s is None


@pytest.mark.parametrize("line", ["isotope branching factor := 97", ";sparsepet kept fraction := 0"])
def test_an_impossible_share_is_refused(line):
    with pytest.raises(InputError, match=r"a\.hs"):
        info_of(line)


@pytest.mark.parametrize(("time", "hour"), [("10:00:00.00+0200", 8), ("10:00:00-05:00", 15), ("10:00:00.", 10)])
def test_a_time_may_end_in_its_zone_as_stirs_do(time, hour):
    info = info_of("study date := 2024:05:06", f"study time := {time}")
    assert (info.start, info.in_utc) == (datetime(2024, 5, 6, hour), hour != 10)


def test_the_midnight_that_siemens_writes_without_a_dose_is_no_injection(test_data):
    info = scan_info(read_header(test_data / "raw/mmr-nema-norm-mumap/list.l.hdr"))
    assert (info.start, info.injected_bq, info.injection) == (datetime(2017, 8, 9, 17, 35, 3), None, None)
