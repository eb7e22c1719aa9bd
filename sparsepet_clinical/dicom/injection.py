"""What was injected and when, and how much of it is left (IBSI SUV manual).

Each function raises InputError with a phrase that names what is missing.
"""

import math
from datetime import datetime

from sparsepet_clinical.dicom.elements import Elements, Private
from sparsepet_clinical.dicom.radionuclides import radionuclide_of
from sparsepet_clinical.dicom.times import (
    CLOCK_SLACK,
    DAY,
    MINUTE,
    combine,
    date_time,
    parse_date,
    parse_time,
)
from sparsepet_clinical.errors import InputError

MAX_HALF_LIVES = 10
"""A longer wait leaves a thousandth of the dose, and means that a date is wrong."""

_GE_INJECTION_TIME = Private(0x0009103B, "DT", "GEMS_PETD_01")
_MAX_SAME_DAY_HALF_LIFE_S = 5 * 3600
_HALF_LIVES_S = (1.0, 1e12)
_MAX_MEGABECQUERELS = 1e4


def radiopharmaceutical_of(image: Elements) -> Elements:
    items = image.items("RadiopharmaceuticalInformationSequence")
    if sum(bool(item.number("RadionuclideTotalDose")) for item in items) > 1:
        raise InputError("the header records more than one injection")
    return max(items, key=lambda item: item.number("RadionuclideTotalDose") or 0, default=Elements({}))


def dose_bq_of(image: Elements) -> float:
    dose = radiopharmaceutical_of(image).number("RadionuclideTotalDose") or 0
    if dose <= 0:
        raise InputError("the injected dose (RadionuclideTotalDose) is missing")
    return dose * 1e6 if dose < _MAX_MEGABECQUERELS else dose


def half_life_s_of(image: Elements) -> float:
    item = radiopharmaceutical_of(image)
    stated, nuclide = item.number("RadionuclideHalfLife") or 0, radionuclide_of(item)
    if stated and nuclide and not math.isclose(stated, nuclide.half_life_s, rel_tol=0.05):
        raise InputError(f"RadionuclideHalfLife is {stated:g} s, but the radionuclide is {nuclide.name}")
    if _HALF_LIVES_S[0] <= stated <= _HALF_LIVES_S[1]:
        return stated
    if nuclide:
        return nuclide.half_life_s
    raise InputError("RadionuclideHalfLife is missing or impossible, and no known radionuclide is named")


def injection_of(image: Elements, scan: datetime) -> datetime:
    """When the dose was given. A bare time of day is placed by `scan`."""
    item, zone = radiopharmaceutical_of(image), image.text("TimezoneOffsetFromUTC")
    time_of_day = parse_time(item.text("RadiopharmaceuticalStartTime"))
    stated = date_time(item, "RadiopharmaceuticalStartDateTime", zone) or combine(
        parse_date(item.text("RadiopharmaceuticalStartDateTime")), time_of_day
    )
    if stated and time_of_day is not None:
        apart = abs(stated - _midnight(stated) - time_of_day)
        if (apart := min(apart, DAY - apart)) > MINUTE:
            raise InputError(f"RadiopharmaceuticalStartDateTime and StartTime are {apart / MINUTE:.0f} minutes apart")
    private = date_time(image, _GE_INJECTION_TIME, zone)
    if stated is None and private and time_of_day in (None, private - _midnight(private)):
        # Anonymisers shift the public dates and leave this one.
        stated = private if time_of_day is None or _is_before(private, scan, half_life_s_of(image)) else None
    if stated:
        return stated
    if time_of_day is None:
        raise InputError("the injection time (RadiopharmaceuticalStartDateTime or StartTime) is missing")
    half_life_s = half_life_s_of(image)
    if half_life_s > _MAX_SAME_DAY_HALF_LIFE_S:
        raise InputError("the injection has a time but no date, and with this half-life it may be days earlier")
    same_day = _midnight(scan) + time_of_day
    overnight = same_day - scan > DAY / 2 and _is_before(same_day - DAY, scan, half_life_s)
    return same_day - DAY if overnight else same_day


def decayed_fraction(injection: datetime, reference: datetime, half_life_s: float) -> float:
    """How much of the dose is left at the reference time."""
    elapsed_s = (reference - injection).total_seconds()
    if injection > reference + CLOCK_SLACK:
        raise InputError(f"the decay time is negative: the injection is {-elapsed_s:,.0f} s after the scan's start")
    if elapsed_s > MAX_HALF_LIVES * half_life_s:
        raise InputError(f"the injection is {elapsed_s / half_life_s:,.0f} half-lives before the scan")
    return 2 ** (-elapsed_s / half_life_s)


def _midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)


def _is_before(injection: datetime, scan: datetime, half_life_s: float) -> bool:
    return 0 <= (scan - injection).total_seconds() <= MAX_HALF_LIVES * half_life_s
