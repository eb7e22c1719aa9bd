"""Which raw series are the bed positions of one scan, and which of its beds are missing. Headers alone decide."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime
from itertools import pairwise, product

from sparsepet_clinical.dicom.header import SeriesHeader

_SAME_PLACE_MM = 5.0
_LONGEST_PAUSE_S = 900.0
"""An MR protocol may outlast its bed's PET, but not by more than this."""
_SHORTEST_STEP_MM = 100.0
_CLOCK_SLACK_S = 2.0
_USUAL_STEP = 0.75
"""Of the scanner's length."""
_LEAST_STEP = 0.25
"""Of the scanner's length. A table that moves less has only set the patient right for another scan."""
_TWICE_AS_LONG = math.log(2)
_GAP_STEPS = 1.6
"""A step this many times the shortest one has passed over a bed."""


def chained_beds(headers: Iterable[SeriesHeader]) -> list[list[SeriesHeader]]:
    """One patient's series as scans, each with its beds in the order of time.

    A scan's beds share scanner, tracer and frame of reference, and follow each other in time and in one direction.
    """
    alone, alike = [], defaultdict[Hashable, list[SeriesHeader]](list)
    for one in sorted(headers, key=in_order):
        if one.bed_mm is None or one.acquired is None or one.n_beds == 1:
            alone.append([one])
        else:
            shared = one.scanner, one.frame_of_reference_uid, one.tracer, one.radionuclide, one.n_beds
            alike[*shared, one.needs, round(one.kept_fraction, 3)].append(one)
    return alone + [scan for series in alike.values() for scan in _with_turns_settled(_chains(series))]


def in_order(header: SeriesHeader) -> tuple[object, ...]:
    """Sorts by time, and leaves nothing to the order in which the series were found."""
    names = header.description, header.series_number or 0, header.series_uid, header.files[:1]
    return header.acquired or datetime.max, header.bed_mm or 0, *names


def missing_beds(beds: Sequence[SeriesHeader]) -> str | None:
    """Names what the headers' count, or a gap in the positions, shows the scan to lack."""
    n_beds = max(bed.n_beds or 0 for bed in beds)
    places = [bed.bed_mm for bed in beds if bed.bed_mm is not None]
    if 0 < n_beds <= len(beds):
        return None
    shortest = min((abs(after - before) for before, after in pairwise(places)), default=0)
    length_mm = beds[0].length_mm or math.inf
    if shortest > length_mm:
        shortest = _USUAL_STEP * length_mm
    lost: list[float] = []
    for before, after in pairwise(places):
        if abs(after - before) > min(_GAP_STEPS * shortest, length_mm) > 0:
            n_steps = max(round(abs(after - before) / shortest), 2)
            lost += [before + (after - before) * n / n_steps for n in range(1, min(n_steps, 50))]
    if not lost and not n_beds:
        return None
    count = f"only {len(beds)} of its {n_beds} bed positions" if n_beds else f"a gap among its {len(beds)} beds"
    if lost and len(beds) + len(lost) >= n_beds:
        return f"The scan has {count}: {_named(lost)} missing."
    if lost:
        return f"The scan has {count}: {_named(lost)} missing, and more at its start or end."
    return f"The scan has {count}" + (f": all but {_named(places)} missing." if places else ".")


def unjoined_beds(beds: Sequence[SeriesHeader], scans: Iterable[Sequence[SeriesHeader]]) -> str | None:
    """Names the beds of other `scans` that lie where this one would go on, unless its count is full."""
    first, places = beds[0], [bed.bed_mm for bed in beds if bed.bed_mm is not None]
    if not (places and first.length_mm) or 0 < (first.n_beds or 0) <= len(beds):
        return None
    beside: set[float] = set()
    for scan in scans:
        others = [bed.bed_mm for bed in scan if bed.bed_mm is not None and bed.n_beds != 1]
        apart_mm = min((abs(one - other) for one, other in product(places, others)), default=0)
        if _LEAST_STEP * first.length_mm <= apart_mm <= first.length_mm:
            beside.update(others)
    if not beside:
        return None
    return (
        f"This may be only part of a scan: {_named(sorted(beside))} next to it, but not joined to it, because of the "
        "times, scanner, tracer, frame of reference or companion files."
    )


def _named(places: Sequence[float]) -> str:
    listed = ", ".join(f"{mm:.0f}" for mm in places)
    return f"the bed at {listed} mm is" if len(places) == 1 else f"the beds at {listed} mm are"


def _chains(series: Sequence[SeriesHeader]) -> list[list[SeriesHeader]]:
    """A stop of the table may give several series, such as the parts of a training pair. Each goes its own way."""
    scans: list[list[SeriesHeader]] = []
    going_on: list[list[SeriesHeader]] = []
    for stop in _stops(series):
        # Where there are more scans than series, the earlier ones were given up.
        shift = max(len(going_on) - len(stop), 0)
        pairs = sorted(
            (_unlike(scan[-1], bed), abs(n_scan - shift - n_bed), n_scan, n_bed)
            for (n_scan, scan), (n_bed, bed) in product(enumerate(going_on), enumerate(stop))
            if _continues(scan, bed)
        )
        chosen: dict[int, int] = {}
        for *_, n_scan, n_bed in pairs:
            if n_bed not in chosen and n_scan not in chosen.values():
                chosen[n_bed] = n_scan
        going_on = [going_on[chosen[n]] if n in chosen else [] for n in range(len(stop))]
        scans += [scan for scan in going_on if not scan]
        for scan, bed in zip(going_on, stop, strict=True):
            scan.append(bed)
    return scans


def _with_turns_settled(scans: list[list[SeriesHeader]]) -> list[list[SeriesHeader]]:
    """Where the table turns back, the bed at the turn may begin the later scan, as a whole body after a brain does."""
    for earlier, later in pairwise(scans):
        if len(earlier) < 2 or (turn := earlier[-1]).n_beds or not _continues([turn], later[0]):
            continue
        goes_on = _step_mm(turn, later[0]) * _step_mm(later[0], later[-1]) >= 0
        n_signs = 3 if len(earlier) == 2 else 2  # Three beds in a row outweigh a shorter pause.
        if goes_on and _signs_of_a_break(turn, later[0])[:n_signs] < _signs_of_a_break(earlier[-2], turn)[:n_signs]:
            later.insert(0, earlier.pop())
    return scans


def _signs_of_a_break(before: SeriesHeader, after: SeriesHeader) -> tuple[float, float, float]:
    """The strongest first: a gap, another duration, and the pause."""
    leaves_gap = abs(_step_mm(before, after)) > (before.length_mm or math.inf)
    return leaves_gap, _unlike(before, after) > _TWICE_AS_LONG, _since_s(before, after) - (before.duration_s or 0)


def _stops(series: Sequence[SeriesHeader]) -> list[list[SeriesHeader]]:
    stops: list[list[SeriesHeader]] = []
    for one in series:
        if not stops or abs(_step_mm(stops[-1][0], one)) > _SAME_PLACE_MM:
            stops.append([])
        stops[-1].append(one)
    return stops


def _continues(scan: Sequence[SeriesHeader], bed: SeriesHeader) -> bool:
    last, step_mm = scan[-1], _step_mm(scan[-1], bed)
    if len(scan) == bed.n_beds or step_mm * _step_mm(scan[0], last) < 0:
        return False
    if not bed.n_beds and abs(step_mm) < max(_LEAST_STEP * (bed.length_mm or 0), _SAME_PLACE_MM):
        return False
    since_s, duration_s = _since_s(last, bed), last.duration_s or 0
    if not bed.n_beds and since_s < max(duration_s - _CLOCK_SLACK_S, 1):
        return False  # One scanner cannot count in two places at once. A count vouches for beds with one start time.
    n_steps = max(abs(step_mm) // _SHORTEST_STEP_MM, 1)  # Beds that are missing took their time too.
    return since_s <= duration_s + min((n_steps - 1) * duration_s, _LONGEST_PAUSE_S) + _LONGEST_PAUSE_S


def _since_s(before: SeriesHeader, after: SeriesHeader) -> float:
    assert before.acquired is not None
    assert after.acquired is not None
    return (after.acquired - before.acquired).total_seconds()


def _step_mm(before: SeriesHeader, after: SeriesHeader) -> float:
    return (after.bed_mm or 0) - (before.bed_mm or 0)


def _unlike(one: SeriesHeader, other: SeriesHeader) -> float:
    return round(abs(math.log(one.duration_s / other.duration_s)), 1) if one.duration_s and other.duration_s else 0
