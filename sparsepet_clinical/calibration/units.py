"""Quantities and times as physicists type them."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, time

from pydantic import BeforeValidator

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.scan_info import ScanInfo

BQ = {"MBq": 1e6, "kBq": 1e3, "Bq": 1.0, "GBq": 1e9, "mCi": 3.7e7, "uCi": 3.7e4, "nCi": 37.0}
_WATER_ML_PER_G = 1 / 0.9982
ML = {"ml": 1.0, "l": 1e3, "cc": 1.0, "cm3": 1.0, "g": _WATER_ML_PER_G, "kg": 1e3 * _WATER_ML_PER_G}
BQ_PER_ML = {"kBq/ml": 1e3} | {f"{a}/{b}": BQ[a] / ML[b] for a in BQ for b in ML}
MM = {"mm": 1.0, "cm": 10.0}
PER_MM = {"/cm": 0.1, "/mm": 1.0, "cm-1": 0.1, "mm-1": 1.0}

_QUANTITY = re.compile(r"(\d*[.,]?\d+(?:e[-+]?\d+)?)(\D.*)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_SPELLINGS = str.maketrans({"\N{GREEK SMALL LETTER MU}": "u", "\N{SUPERSCRIPT THREE}": "3", "^": None})
_ONE_DIGIT_HOUR = re.compile(r"(^|[ T])(\d:)")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d[ T])?\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[-+]\d\d(:?\d\d)?)?")


def quantity(units: Mapping[str, float]) -> BeforeValidator:
    """Reads a number with one of `units`, in any case. Only zero may go without."""
    scales, usual = {name.casefold(): scale for name, scale in units.items()}, next(iter(units))

    def read(typed: object) -> float:
        found = _QUANTITY.fullmatch("".join(str(typed).split()).casefold().translate(_SPELLINGS))
        if found and _THOUSANDS.fullmatch(found[1]):
            raise ValueError("the comma could mark thousands or decimals. Leave it out, or use a point")
        number = float(found[1].replace(",", ".")) if found else None
        if found is None or number is None or (number and found[2] not in scales):
            raise ValueError(f"give a number and its unit, such as 12.5 {usual}. Units: {', '.join(list(units)[:7])}")
        return number * scales.get(found[2], 0.0)

    return BeforeValidator(read)


def checked_time(typed: object) -> str:
    text = _ONE_DIGIT_HOUR.sub(r"\g<1>0\2", " ".join(str(typed).upper().replace("UTC", "Z").split()))
    if not _TIME.fullmatch(text):
        raise ValueError("give a 24-hour time on the scan's day, as 14:05, or a date and time, as 2026-03-24 14:05")
    text = re.sub(r" (?=[-+Z])", "", text)
    (datetime if "-" in text[:5] else time).fromisoformat(text)
    return text


def on_scans_clock(name: str, text: str, info: ScanInfo) -> datetime:
    """A `checked_time`. An hour's mistake is 46 % of F-18, so a zone is needed exactly where the scan has one."""
    assert info.start is not None
    dated = "-" in text[:5]
    moment = datetime.fromisoformat(text) if dated else datetime.combine(info.start, time.fromisoformat(text))
    if moment.tzinfo is None and info.in_utc:
        raise InputError(
            f"The raw data's times are UTC (the scan began at {info.start:%H:%M} UTC), so {name} needs its zone's "
            f"offset on that day, as in {text}+01:00."
        )
    if moment.tzinfo is None:
        return moment
    if not info.in_utc:
        raise InputError(
            f"The scan began at {info.start:%H:%M} by the scanner's clock. Give {name} by it, with no zone."
        )
    if not dated:
        moment = datetime.combine(info.start.replace(tzinfo=UTC).astimezone(moment.tzinfo), moment.timetz())
    return moment.astimezone(UTC).replace(tzinfo=None)
