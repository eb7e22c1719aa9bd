"""Choosing what fills one role, among the series that may meet a scan."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sparsepet_clinical.dicom.beds import in_order
from sparsepet_clinical.dicom.header import MAP_KINDS, Patient, SeriesHeader, SeriesKind
from sparsepet_clinical.pipeline.map_choice import (
    fall_short,
    mix_passes,
    nearest_for_each_place,
    one_for_each_place,
    time_apart,
)
from sparsepet_clinical.plugin.contract import Role, Scope

CAME_WITH_SCAN = "It was used, because it came with the scan."
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Choice:
    """`remarks` say what was left out or is in doubt. `refusal` says why the scan must wait for another series."""

    series: tuple[SeriesHeader, ...] = ()
    remarks: tuple[str, ...] = ()
    refusal: str | None = None
    may_improve: bool = False
    """Whether more, or better, may be on its way."""


def choose(
    role: Role,
    nearby: Sequence[SeriesHeader],
    beds: Sequence[SeriesHeader],
    joined: Sequence[Patient],
    settings: object,
) -> Choice:
    """`joined` are the patients of the series that the job has so far."""
    primary, remark = beds[0], None
    if role.scope is Scope.SCANNER:
        eligible = _current([h for h in nearby if _came_with(h, primary) or _precedes(h, primary)], primary)
        if len(eligible) < len(nearby) and not eligible and role.max_age:
            remark = f"A series for the role {role.name} was left out: it is undated, or was made after the scan."
    else:
        eligible = [h for h in nearby if not any(conflict(h.patient, patient) for patient in joined)]
        if len(eligible) < len(nearby):
            remark = f"A series for the role {role.name} was left out: its patient's name or birth date differs."
        aligned = [h for h in eligible if not _lies_elsewhere(h, primary)]
        if eligible and not aligned:
            remark = (
                f"A series for the role {role.name} was left out: it is in another frame of reference than the scan. "
                "If it is aligned with the scan, name it in a manifest or a setting."
            )
        eligible = aligned
    if damaged := sorted(header.problem for header in eligible if header.problem):
        remark = f"A series for the role {role.name} was left out: {damaged[0]}"
    if not (sound := [header for header in eligible if not header.problem]):
        return Choice(remarks=(remark,) if remark else ())
    choice = _best(role, sound, beds)
    if choice.series and role.scope is Scope.SCANNER and role.max_age:
        choice = _with_age_checked(choice, role.name, primary, role.max_age(settings))
        if choice.refusal and (own := [header for header in sound if _came_with(header, primary)]):
            return choose(role, own, beds, joined, settings)
        if choice.series and primary.lacks_serial and not _came_with(choice.series[0], primary):
            doubt = f"The {role.name} is from another study, and no serial number shows that it is this scanner's."
            choice = replace(choice, remarks=(*choice.remarks, doubt))
    return replace(choice, remarks=(remark, *choice.remarks)) if remark and choice.series else choice


def conflict(one: Patient, other: Patient) -> bool:
    """Whether the names or the birth dates that both state differ."""
    names = [patient.name.casefold().rstrip("^= ") for patient in (one, other)]
    return any(a and b and a != b for a, b in (names, (one.birth_date, other.birth_date)))


def is_bare(header: SeriesHeader) -> bool:
    """Whether it is files on disk that name no patient."""
    return not header.series_uid and not header.patient.id.strip()


def age_fault(role: str, made: datetime | None, scanned: datetime | None, max_age: timedelta) -> str | None:
    """The start of a sentence about a scanner's series that was made too long before the scan, or after it."""
    if not (made and scanned) or abs(scanned - made) <= max_age:
        return None
    apart = f"{abs(scanned - made) / _DAY:.1f} days {'before' if made < scanned else 'after'}"
    limit = f"{max_age / _DAY:g} days" + " (norm_max_age_days)" * (role == "norm")
    return f"The {role} of {made:%Y-%m-%d} was measured {apart} the scan, and the limit is {limit}"


def _current(eligible: Sequence[SeriesHeader], primary: SeriesHeader) -> list[SeriesHeader]:
    """Of a scanner's series, those that may be this machine's latest before the scan, damaged or not."""
    own = [header for header in eligible if _came_with(header, primary)]
    if primary.lacks_serial and own:
        eligible = own
    latest = max((h.acquired for h in eligible if h.acquired and _precedes(h, primary) and not h.problem), default=None)
    # A node keeps every norm, so one that came damaged long ago would be named in every later job.
    return [h for h in eligible if h in own or not (h.problem and latest and h.acquired and h.acquired <= latest)]


def _best(role: Role, sound: Sequence[SeriesHeader], beds: Sequence[SeriesHeader]) -> Choice:
    primary = beds[0]
    classes = [_class(role, header, primary) for header in sound]
    best = [header for header, its_class in zip(sound, classes, strict=True) if its_class == min(classes)]
    is_second_best = bool(role.preferred) and best[0].kind not in role.preferred
    remarks: tuple[str, ...] = ()
    if is_bare(primary) and not all(map(is_bare, sound)):
        if not _is_only_candidate(role, sound, best, len(beds)):
            tie = f"{len(sound)} series for the role {role.name} lie with the raw files, so none was chosen."
            return Choice(remarks=(f"{tie} Keep only this scan's there, or name it in a manifest.",))
        if role.scope is Scope.STUDY:
            remarks = (
                f"The raw files name no patient, so only their folder says that the {role.name} series is of this "
                "scan. The output is unidentified.",
            )
    if best[0].kind is SeriesKind.HARDWARE_MAP and len({re.sub(r"\d+", "", h.description) for h in best}) > 1:
        return Choice(
            remarks=(f"The series for the role {role.name} show different things. Give one map of them all.",)
        )
    if role.all_beds and role.scope is Scope.STUDY:
        places = nearest_for_each_place(best, beds)
    else:
        least = min(time_apart(header, primary) for header in best)
        places = [[header for header in best if time_apart(header, primary) == least]]
    if all(h.kind is SeriesKind.NORM and h.series_uid and h.acquired == places[0][0].acquired for h in places[0]):
        # Siemens exports the day's norm anew with each scan.
        places = [[min(places[0], key=lambda h: (not _came_with(h, primary), in_order(h)))]]
    if (n_tied := max(map(len, places))) > 1:
        return Choice(
            remarks=(f"{n_tied} series suit the role {role.name} equally, so none was chosen. Give only one.",)
        )
    series = tuple(place[0] for place in places)
    if is_mixed := mix_passes(series, beds):
        remarks += (f"The series for the role {role.name} are of different passes, and the patient may have moved.",)
    is_short = role.all_beds and fall_short(series, beds)
    return Choice(series, remarks, may_improve=is_second_best or is_mixed or is_short)


def _is_only_candidate(role: Role, sound: Sequence[SeriesHeader], best: Sequence[SeriesHeader], n_beds: int) -> bool:
    if role.scope is Scope.SCANNER:
        return len({header.scanner for header in sound}) == 1
    return len({(h.patient, h.study_uid) for h in sound}) == 1 and len(best) <= n_beds and one_for_each_place(best)


def _class(role: Role, header: SeriesHeader, primary: SeriesHeader) -> tuple[int, bool]:
    """Lower is better: a preferred kind first, and then the primary's frame of reference, or a time before it."""
    rank, frame = (*role.preferred, header.kind).index(header.kind), primary.frame_of_reference_uid
    if role.scope is Scope.SCANNER:
        return rank, not _precedes(header, primary)
    return rank, not (frame and header.frame_of_reference_uid == frame)


def _with_age_checked(choice: Choice, role: str, primary: SeriesHeader, max_age: timedelta) -> Choice:
    """One that came with the scan is what the scanner itself would use, so it only warns."""
    [chosen] = choice.series
    if not (chosen.acquired and primary.acquired):
        return replace(choice, remarks=(f"The {role} or the scan is undated, so the {role}'s age is unknown.",))
    if not (fault := age_fault(role, chosen.acquired, primary.acquired, max_age)):
        return choice
    if _came_with(chosen, primary):
        return replace(choice, remarks=(f"{fault}. {CAME_WITH_SCAN}",), may_improve=True)
    return Choice(refusal=f"{fault}. Give a newer one, or raise the limit.")


def _came_with(header: SeriesHeader, primary: SeriesHeader) -> bool:
    is_own = is_bare(header) or is_bare(primary) or header.study_uid == primary.study_uid
    return header.kind is SeriesKind.NORM and is_own


def _precedes(header: SeriesHeader, primary: SeriesHeader) -> bool:
    if header.acquired and primary.acquired:
        return header.acquired <= primary.acquired
    return not header.series_uid  # Undated raw files belong to the scan that they lie beside.


def _lies_elsewhere(header: SeriesHeader, primary: SeriesHeader) -> bool:
    """Nothing registers a map to raw data, so the CT of another table would be laid on it as it stands."""
    frames = {header.frame_of_reference_uid, primary.frame_of_reference_uid}
    return primary.kind is SeriesKind.RAW_EMISSION and header.kind in MAP_KINDS and len(frames - {""}) == 2
