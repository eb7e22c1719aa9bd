"""The dose, its injection, and the moment to which a PET series is decay corrected (IBSI SUV manual).

Each function raises InputError with a phrase that names what is missing.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from sparsepet_clinical.dicom.elements import Elements, Private
from sparsepet_clinical.dicom.pet_attributes import duration_s_of
from sparsepet_clinical.dicom.radionuclides import radionuclide_of
from sparsepet_clinical.dicom.times import (
    acquisition_time,
    combine,
    date_and_time,
    date_time,
    parse_date,
    parse_time,
)
from sparsepet_clinical.errors import InputError

MAX_HALF_LIVES = 10
"""A longer wait leaves a thousandth of the dose, and means that a date is wrong."""

_GE_SCAN_TIME = Private(0x0009100D, "DT", "GEMS_PETD_01")
_GE_INJECTION_TIME = Private(0x0009103B, "DT", "GEMS_PETD_01")
_SIEMENS_DECAY_TIME = Private(0x00711022, "DT", "SIEMENS MED PT")
_DAY = timedelta(days=1)
_MINUTE = timedelta(minutes=1)
_CLOCK_SLACK = timedelta(seconds=1)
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
        if (apart := min(apart, _DAY - apart)) > _MINUTE:
            raise InputError(f"RadiopharmaceuticalStartDateTime and StartTime are {apart / _MINUTE:.0f} minutes apart")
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
    overnight = same_day - scan > _DAY / 2 and _is_before(same_day - _DAY, scan, half_life_s)
    return same_day - _DAY if overnight else same_day


def decayed_fraction(injection: datetime, reference: datetime, half_life_s: float) -> float:
    """How much of the dose is left at the reference time."""
    elapsed_s = (reference - injection).total_seconds()
    if injection > reference + _CLOCK_SLACK:
        raise InputError(f"the decay time is negative: the injection is {-elapsed_s:,.0f} s after the scan's start")
    if elapsed_s > MAX_HALF_LIVES * half_life_s:
        raise InputError(f"the injection is {elapsed_s / half_life_s:,.0f} half-lives before the scan")
    return 2 ** (-elapsed_s / half_life_s)


def mean_count_time_s(duration_s: float, half_life_s: float) -> float:
    """How far into a frame a decaying source has its mean rate."""
    rate = math.log(2) / half_life_s
    return math.log(rate * duration_s / -math.expm1(-rate * duration_s)) / rate


def start_reference(frames: Sequence[Elements]) -> datetime:
    """The moment meant by DecayCorrection START: a stated one, else the series time, else worked back."""
    image, zone = frames[0], frames[0].text("TimezoneOffsetFromUTC")
    if date_time(image, "DecayCorrectionDateTime", zone):
        return _agreed(date_time(frame, "DecayCorrectionDateTime", zone) for frame in frames)
    series = date_and_time(image, "Series")
    timed = [(began, frame) for frame in frames if (began := acquisition_time(frame))]
    earliest = min((began for began, _ in timed), default=series)
    if earliest is None:
        raise InputError("neither SeriesTime nor AcquisitionTime says when the scan began")
    # GE's is the scan's start, which no frame can precede. Siemens' is the reference itself, wherever that lies.
    for key, latest in ((_GE_SCAN_TIME, _MINUTE), (_SIEMENS_DECAY_TIME, _DAY / 2)):
        private = date_time(image, key, zone)
        if private and -_DAY / 2 < private - earliest < latest:
            return _agreed(date_time(frame, key, zone) for frame in frames)
    if series and earliest - _DAY / 2 < series <= earliest + _CLOCK_SLACK:
        series = _agreed(date_and_time(frame, "Series") for frame in frames)
        return _corrected_to_later(series, timed, earliest) or series
    return _worked_back(timed, earliest)


def frame_decay_factors(frames: Sequence[Elements]) -> tuple[datetime, list[float]]:
    """For DecayCorrection NONE: the first frame's start, and the factors that correct each frame to it."""
    half_life_s = half_life_s_of(frames[0])
    starts = [began for frame in frames if (began := acquisition_time(frame))]
    durations_s = [duration for frame in frames if (duration := duration_s_of(frame))]
    if len(starts) < len(frames) or len(durations_s) < len(frames):
        raise InputError("the series is not decay corrected, and AcquisitionTime or ActualFrameDuration is missing")
    reference = min(starts)
    if len(set(starts)) == 1 and _spread([frame.number("FrameReferenceTime") or 0 for frame in frames]) > (
        1000 * max(durations_s) / 2
    ):
        raise InputError("the series is not decay corrected, and its beds all carry one AcquisitionTime")
    delays_s = [
        (began - reference).total_seconds() + mean_count_time_s(duration_s, half_life_s)
        for began, duration_s in zip(starts, durations_s, strict=True)
    ]
    if max(delays_s) > MAX_HALF_LIVES * half_life_s:
        raise InputError(f"the series is not decay corrected, and spans over {MAX_HALF_LIVES} half-lives")
    return reference, [2 ** (delay_s / half_life_s) for delay_s in delays_s]


def _corrected_to_later(
    series: datetime, timed: Sequence[tuple[datetime, Elements]], earliest: datetime
) -> datetime | None:
    """A reference after the series time, where every frame's DecayFactor and FrameReferenceTime agree on one."""
    if earliest - series <= _MINUTE:
        return None
    try:
        half_life_s, reference = half_life_s_of(timed[0][1]), _worked_back(timed, earliest)
    except InputError:
        return None
    for _, frame in timed:
        factor, offset_s = frame.number("DecayFactor") or 0, (frame.number("FrameReferenceTime") or 0) / 1000
        if factor <= 1 or abs(half_life_s * math.log2(factor) - offset_s) > (duration_s_of(frame) or 0):
            return None
    return reference if reference - series > _MINUTE else None


def _worked_back(timed: Sequence[tuple[datetime, Elements]], earliest: datetime) -> datetime:
    """FrameReferenceTime counts from the reference, so each frame says where that is."""
    offsets_s = [(frame.number("FrameReferenceTime") or 0) / 1000 for _, frame in timed]
    if not any(offsets_s):
        return earliest
    image = timed[0][1]
    half_life_s = half_life_s_of(image)
    # GE's offset runs to a frame's start, as any offset of 0 must; others' run to its mean count time.
    to_start = image.text("Manufacturer").upper().startswith("GE") or min(offsets_s) == 0
    estimates_s = []
    for (began, frame), offset_s in zip(timed, offsets_s, strict=True):
        duration_s = duration_s_of(frame)
        if duration_s is None and not to_start:
            raise InputError("SeriesTime was overwritten, and ActualFrameDuration is missing")
        into_frame_s = 0 if to_start or duration_s is None else mean_count_time_s(duration_s, half_life_s)
        estimates_s.append((began - earliest).total_seconds() + into_frame_s - offset_s)
    if _spread(estimates_s) <= 0.01 * half_life_s and abs(estimates_s[0]) < _DAY.total_seconds():
        return earliest + timedelta(seconds=round(sorted(estimates_s)[len(estimates_s) // 2], 3))
    if all(began == earliest for began, _ in timed) and _spread(offsets_s):
        return earliest  # Every bed carries the start of the whole scan.
    raise InputError("SeriesTime was overwritten, and the frames disagree on the time of decay correction")


def _agreed(moments: Iterable[datetime | None]) -> datetime:
    stated = set(filter(None, moments))
    if max(stated) - min(stated) > _CLOCK_SLACK:
        raise InputError("the slices state different times of decay correction")
    return min(stated)


def _spread(values: Sequence[float]) -> float:
    return max(values) - min(values)


def _midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)


def _is_before(injection: datetime, scan: datetime, half_life_s: float) -> bool:
    return 0 <= (scan - injection).total_seconds() <= MAX_HALF_LIVES * half_life_s
