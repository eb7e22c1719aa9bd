"""The moment to which a PET series is decay corrected (IBSI SUV manual).

Each function raises InputError with a phrase that names what is missing.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from sparsepet_clinical.dicom.elements import Elements, Private
from sparsepet_clinical.dicom.injection import MAX_HALF_LIVES, half_life_s_of
from sparsepet_clinical.dicom.pet_attributes import duration_s_of
from sparsepet_clinical.dicom.times import (
    CLOCK_SLACK,
    DAY,
    MINUTE,
    acquisition_time,
    date_and_time,
    date_time,
)
from sparsepet_clinical.errors import InputError

_GE_SCAN_TIME = Private(0x0009100D, "DT", "GEMS_PETD_01")
_SIEMENS_DECAY_TIME = Private(0x00711022, "DT", "SIEMENS MED PT")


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
    for key, latest in ((_GE_SCAN_TIME, MINUTE), (_SIEMENS_DECAY_TIME, DAY / 2)):
        private = date_time(image, key, zone)
        if private and -DAY / 2 < private - earliest < latest:
            return _agreed(date_time(frame, key, zone) for frame in frames)
    if series and earliest - DAY / 2 < series <= earliest + CLOCK_SLACK:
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
    if earliest - series <= MINUTE:
        return None
    try:
        half_life_s, reference = half_life_s_of(timed[0][1]), _worked_back(timed, earliest)
    except InputError:
        return None
    for _, frame in timed:
        factor, offset_s = frame.number("DecayFactor") or 0, (frame.number("FrameReferenceTime") or 0) / 1000
        if factor <= 1 or abs(half_life_s * math.log2(factor) - offset_s) > (duration_s_of(frame) or 0):
            return None
    return reference if reference - series > MINUTE else None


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
    if _spread(estimates_s) <= 0.01 * half_life_s and abs(estimates_s[0]) < DAY.total_seconds():
        return earliest + timedelta(seconds=round(sorted(estimates_s)[len(estimates_s) // 2], 3))
    if all(began == earliest for began, _ in timed) and _spread(offsets_s):
        return earliest  # Every bed carries the start of the whole scan.
    raise InputError("SeriesTime was overwritten, and the frames disagree on the time of decay correction")


def _agreed(moments: Iterable[datetime | None]) -> datetime:
    stated = set(filter(None, moments))
    if max(stated) - min(stated) > CLOCK_SLACK:
        raise InputError("the slices state different times of decay correction")
    return min(stated)


def _spread(values: Sequence[float]) -> float:
    return max(values) - min(values)
