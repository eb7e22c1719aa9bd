"""One account of a scan, from a vendor's DICOM object and the header inside it. The two must agree."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.injection import dose_bq_of, half_life_s_of, injection_of, radiopharmaceutical_of
from sparsepet_clinical.dicom.radionuclides import radionuclide_of
from sparsepet_clinical.dicom.times import MINUTE, acquisition_time, date_and_time
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo

_SLACK = 2 * MINUTE
"""F-18 loses 1.3 % in this time."""
_HOUR = 60 * MINUTE
_ZONE_STEP, _WIDEST_ZONE = 15 * MINUTE, 14 * _HOUR
_DOSE_TOLERANCE, _HALF_LIFE_TOLERANCE = 0.01, 0.05


def wrapped_scan_info(inner: ScanInfo, outer: Elements, name: str) -> ScanInfo:
    """What the object states, and the header's own values for the rest."""

    def contradiction(what: str, ours: object, theirs: object) -> InputError:
        return InputError(
            f"{name} gives {what} as {ours}, but the raw header inside it says {theirs}. "
            "It was probably edited or anonymised in part: use the scanner's own export."
        )

    position = outer.text("PatientPosition")
    if position and position not in list(PatientPosition):
        raise InputError(f"{name} gives the position {position[:16]!r}, but only {', '.join(PatientPosition)} work.")
    if position and inner.position not in (None, position):
        raise contradiction("the patient's position", position, inner.position)

    tracer = radiopharmaceutical_of(outer)
    nuclide, dose_bq, half_life_s = radionuclide_of(tracer), None, None
    if (tracer.number("RadionuclideTotalDose") or 0) > 0:
        dose_bq = dose_bq_of(outer)
    if nuclide or tracer.number("RadionuclideHalfLife"):
        half_life_s = half_life_s_of(outer)
    for what, ours, theirs, tolerance in (
        ("the dose in Bq", dose_bq, inner.injected_bq, _DOSE_TOLERANCE),
        ("the half-life in s", half_life_s, inner.half_life_s, _HALF_LIFE_TOLERANCE),
    ):
        if ours and theirs and not math.isclose(ours, theirs, rel_tol=tolerance):
            raise contradiction(what, f"{ours:,.0f}", f"{theirs:,.0f}")

    branching = tracer.number("RadionuclidePositronFraction") or 0
    timed = _on_the_objects_clock(inner, outer, contradiction)
    return replace(
        timed,
        injection=timed.injection if dose_bq or inner.injected_bq else None,
        position=PatientPosition(position) if position else inner.position,
        radionuclide=nuclide.name if nuclide else inner.radionuclide,
        half_life_s=half_life_s or inner.half_life_s,
        branching_fraction=inner.branching_fraction or (branching if 0 < branching <= 1 else None),
        tracer=tracer.text("Radiopharmaceutical") or inner.tracer,
        injected_bq=dose_bq or inner.injected_bq,
        serial_number=outer.text("DeviceSerialNumber") or inner.serial_number,
        simulated=inner.simulated or outer.text("SyntheticData") == "YES",
    )


def wrapped_norm_info(inner: ScanInfo, outer: Elements) -> ScanInfo:
    """A scanner may export an old norm under the date of a patient's study, so the earlier time counts."""
    info = replace(inner, serial_number=outer.text("DeviceSerialNumber") or inner.serial_number)
    stated = acquisition_time(outer) or date_and_time(outer, "Series")
    if stated is None:
        return info
    if (
        inner.start
        and inner.start < stated
        and not (stated - inner.start <= _WIDEST_ZONE and _is_zone(stated - inner.start))
    ):
        return info
    return replace(info, start=stated, in_utc=False)


def _on_the_objects_clock(
    inner: ScanInfo, outer: Elements, contradiction: Callable[[str, object, object], InputError]
) -> ScanInfo:
    """The header's clock is UTC and the object's is local, or was moved by an anonymiser. They are never mixed."""
    series, start, injection = date_and_time(outer, "Series"), acquisition_time(outer), None
    if anchor := start or series or inner.start:
        with suppress(InputError):
            injection = injection_of(outer, anchor)
    if inner.start is None:
        return replace(inner, start=start or series, injection=injection, in_utc=False)
    if start and injection and inner.injection:
        ours, theirs = start - injection, inner.start - inner.injection
        if abs(ours - theirs) > _SLACK:
            raise contradiction("the minutes since the injection", round(ours / MINUTE), round(theirs / MINUTE))
    elif start and not _is_zone(start - inner.start):
        raise contradiction(
            "the scan's start", f"{start:%H:%M:%S}", f"{inner.start:%H:%M:%S}, which no time zone explains"
        )
    between_clocks = injection - inner.injection if injection and inner.injection else None
    start = start or _moved_start(inner.start, series, between_clocks)
    if start is None:
        return inner
    injection = injection or (inner.injection and inner.injection + (start - inner.start))
    return replace(inner, start=start, injection=injection, in_utc=False)


def _moved_start(start: datetime, series: datetime | None, between_clocks: timedelta | None) -> datetime | None:
    """For an object with no acquisition time. A series' time is that of its first bed, so it serves only if it fits."""
    if between_clocks is not None:
        return start + between_clocks
    return start + round((series - start) / _HOUR) * _HOUR if series and _is_zone(series - start, _HOUR) else None


def _is_zone(difference: timedelta, step: timedelta = _ZONE_STEP) -> bool:
    return abs(difference - round(difference / step) * step) <= _SLACK
