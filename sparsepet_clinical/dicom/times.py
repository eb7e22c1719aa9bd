"""DICOM dates and times as the scanner's clock showed them, with no zone."""

import re
from datetime import date, datetime, time, timedelta

from sparsepet_clinical.dicom.elements import Elements, Key

UNKNOWN_TIME = datetime(1900, 1, 1)
"""Written where DICOM demands a date that nothing states."""

DAY = timedelta(days=1)
MINUTE = timedelta(minutes=1)
CLOCK_SLACK = timedelta(seconds=1)

_TIME = re.compile(r"(\d\d):?(\d\d)?:?(\d\d(?:\.\d*)?)?")
_DATE_TIME = re.compile(r"(\d{8})([\d.]*)([+-]\d{4})?")
_OFFSET = re.compile(r"([+-])(\d\d)(\d\d)")


def parse_date(text: str) -> date | None:
    try:
        return date.fromisoformat(text.replace(".", ""))
    except ValueError:
        return None


def parse_time(text: str) -> timedelta | None:
    """The time since midnight."""
    match = _TIME.fullmatch(text)
    if match is None:
        return None
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    valid = hours < 24 and minutes < 60 and seconds < 61
    return timedelta(hours=hours, minutes=minutes, seconds=seconds) if valid else None


def combine(day: date | None, since_midnight: timedelta | None) -> datetime | None:
    if day is None or since_midnight is None or not date.min.year < day.year < date.max.year:
        return None
    return datetime.combine(day, time()) + since_midnight


def date_and_time(elements: Elements, prefix: str) -> datetime | None:
    """The pair `<prefix>Date` and `<prefix>Time`."""
    moment = combine(parse_date(elements.text(prefix + "Date")), parse_time(elements.text(prefix + "Time")))
    return None if moment == UNKNOWN_TIME else moment


def date_time(elements: Elements, key: Key, zone: str = "") -> datetime | None:
    """A DT value that has a time of day, moved to the offset `zone` where both state one."""
    match = _DATE_TIME.fullmatch(elements.text(key))
    moment = match and combine(parse_date(match[1]), parse_time(match[2]))
    if not match or not moment:
        return None
    own, wanted = parse_offset(match[3] or ""), parse_offset(zone)
    return moment if own is None or wanted is None else moment + wanted - own


def acquisition_time(frame: Elements) -> datetime | None:
    """When a frame's counting began."""
    zone = frame.text("TimezoneOffsetFromUTC")
    day = parse_date(frame.text("AcquisitionDate") or frame.text("SeriesDate"))
    return (
        date_time(frame, "FrameAcquisitionDateTime", zone)
        or combine(day, parse_time(frame.text("AcquisitionTime")))
        or date_time(frame, "AcquisitionDateTime", zone)
    )


def format_date(moment: datetime) -> str:
    return f"{moment.year:04}{moment:%m%d}"


def format_time(moment: datetime) -> str:
    return f"{moment:%H%M%S.%f}" if moment.microsecond else f"{moment:%H%M%S}"


def parse_offset(text: str) -> timedelta | None:
    match = _OFFSET.fullmatch(text)
    return match and int(match[1] + "1") * timedelta(hours=int(match[2]), minutes=int(match[3]))
