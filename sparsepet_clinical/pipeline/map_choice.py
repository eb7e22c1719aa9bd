"""Which of a study's attenuation maps are those of a scan's beds. Siemens makes a series for each bed."""

from collections.abc import Sequence
from datetime import timedelta

from sparsepet_clinical.dicom.beds import in_order
from sparsepet_clinical.dicom.header import SeriesHeader

_SAME_PLACE_MM = 20.0
_COMPOSED = 1.3
"""A map this many times as long as another, which it holds, was composed from the beds' maps."""
_ROUNDING = timedelta(seconds=2)
_ANOTHER_PASS = timedelta(minutes=15)
"""A map that is this much further from the scan than another was made for another pass."""


def nearest_for_each_place(maps: Sequence[SeriesHeader], beds: Sequence[SeriesHeader]) -> list[list[SeriesHeader]]:
    """For each place, the maps that are nearest to the scan in time: more than one is a tie.

    Of more places than there are beds, those of other times are left out.
    """
    gaps = {one: _gap(one, beds) for one in maps}
    if len(beds) > 1:
        pairs = [(part, whole) for part in maps for whole in maps if _is_part_of(part, whole)]
        stale = {whole for part, whole in pairs if _of_another_pass(gaps[whole][0], gaps[part][0])}
        displaced = stale | {part for part, whole in pairs if whole not in stale}
        maps = [one for one in maps if one not in displaced]
    places = []
    for place in _places(maps):
        least = min(gaps[one] for one in place)
        places.append([one for one in place if gaps[one] == least])
    furthest = sorted(gaps[place[0]] for place in places)[: len(beds)][-1]
    return sorted((place for place in places if gaps[place[0]] <= furthest), key=lambda place: in_order(place[0]))


def mix_passes(maps: Sequence[SeriesHeader], beds: Sequence[SeriesHeader]) -> bool:
    """Whether some were made much further from the scan than others."""
    gaps = [_gap(one, beds)[0] for one in maps]
    return _of_another_pass(max(gaps), min(gaps))


def one_for_each_place(maps: Sequence[SeriesHeader]) -> bool:
    """Whether they can only be the parts of one map."""
    owners = {(one.patient, one.study_uid, one.frame_of_reference_uid) for one in maps}
    return len(owners) == 1 and len(_places(maps)) == len(maps)


def fall_short(maps: Sequence[SeriesHeader], beds: Sequence[SeriesHeader]) -> bool:
    """Whether some bed's map has probably yet to come."""
    places = [bed.bed_mm for bed in beds if bed.bed_mm is not None]
    ends = [end for one in maps for end in one.extent_mm or ()]
    if len(maps) >= len(beds) or len(places) < 2 or not ends:
        return False
    travel_mm = max(places) - min(places)
    return len(maps) > 1 or max(ends) - min(ends) < travel_mm + (beds[0].length_mm or travel_mm / (len(places) - 1))


def time_apart(one: SeriesHeader, other: SeriesHeader) -> timedelta:
    return abs(one.acquired - other.acquired) if one.acquired and other.acquired else timedelta.max


def share_a_frame(one: SeriesHeader, other: SeriesHeader) -> bool:
    """Whether two raw series overlap or abut in time, as the parts of a training pair do."""
    return _time_between(one, other) <= _ROUNDING


def _time_between(one: SeriesHeader, other: SeriesHeader) -> timedelta:
    """From the end of the earlier frame to the start of the later. Nothing, if they overlap."""
    if not (one.acquired and other.acquired):
        return timedelta.max
    earlier = one if one.acquired <= other.acquired else other
    apart = time_apart(one, other)
    return timedelta(seconds=max(apart.total_seconds() - (earlier.duration_s or 0), 0))


def _gap(one: SeriesHeader, beds: Sequence[SeriesHeader]) -> tuple[timedelta, timedelta]:
    """From the nearest bed's frame, and from its start. Between two clocks, another scan's map could seem nearest."""
    gaps = ((_time_between(one, bed), time_apart(one, bed)) for bed in beds if bed.in_utc == one.in_utc)
    return min(gaps, default=(timedelta.max, timedelta.max))


def _of_another_pass(gap: timedelta, least: timedelta) -> bool:
    return gap != timedelta.max and gap - least > _ANOTHER_PASS


def _places(maps: Sequence[SeriesHeader]) -> list[list[SeriesHeader]]:
    places: list[list[SeriesHeader]] = []
    for one in sorted(maps, key=_middle_mm):
        if not places or _middle_mm(one) - _middle_mm(places[-1][0]) > _SAME_PLACE_MM:
            places.append([])
        places[-1].append(one)
    return places


def _middle_mm(header: SeriesHeader) -> float:
    return sum(header.extent_mm or ()) / 2


def _is_part_of(one: SeriesHeader, other: SeriesHeader) -> bool:
    if not (one.extent_mm and other.extent_mm):
        return False
    (low, high), (lowest, highest) = one.extent_mm, other.extent_mm
    is_within = lowest - _SAME_PLACE_MM <= low and high <= highest + _SAME_PLACE_MM
    return is_within and highest - lowest > _COMPOSED * (high - low)
