"""Filling a plugin's roles from series headers."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from sparsepet_clinical.dicom.header import Patient, SeriesHeader
from sparsepet_clinical.plugin.contract import Plugin, Role, Scope


@dataclass(frozen=True)
class Match:
    """One primary series with the others that join it. `blocked` says why no job can be made of them."""

    primary: SeriesHeader
    inputs: dict[str, SeriesHeader]
    unfilled: tuple[str, ...]
    """The optional roles that stay empty."""
    warnings: tuple[str, ...]
    blocked: str | None
    missing: tuple[str, ...] = ()
    """The required roles that stay empty."""


def objection(role: Role, header: SeriesHeader) -> str | None:
    """Why `header` cannot fill `role`, or None."""
    return unsuitable(role, header) or header.problem


def unsuitable(role: Role, header: SeriesHeader) -> str | None:
    """Why `header` would not fill `role` even if it were undamaged, or None."""
    if header.learned:
        return "it was made by a model, and a model's output is never an input"
    return role.objection(replace(header, problem=None))


def match(plugin: Plugin, series: Sequence[SeriesHeader]) -> list[Match]:
    """One match for each series that suits the primary role. The order of `series` changes no choice."""
    first, *others = plugin.roles
    # A PACS that forwards a plugin's fallback to the node would otherwise start an endless loop.
    series = [header for header in series if header.made_by != plugin.name]
    candidates: dict[tuple[str, Hashable], list[SeriesHeader]] = defaultdict(list)
    for role in others:
        for header in series:
            if (place := _place(header, role.scope)) is not None and not unsuitable(role, header):
                candidates[role.name, place].append(header)

    matches = []
    for primary in (header for header in series if not unsuitable(first, header)):
        inputs, unfilled, missing, warnings, blocked = {first.name: primary}, [], [], [], primary.problem
        for role in others:
            nearby = candidates.get((role.name, _place(primary, role.scope)), [])
            chosen, remark = _choose(role, [h for h in nearby if h not in inputs.values()], inputs, plugin)
            if chosen is None and role.required:
                blocked = blocked or remark or f"No series fills the role {role.name}."
                missing.append(role.name)
                continue
            if remark:
                warnings.append(remark)
            if chosen is None:
                unfilled.append(role.name)
            else:
                inputs[role.name] = chosen
        matches.append(Match(primary, inputs, tuple(unfilled), tuple(warnings), blocked, tuple(missing)))
    return matches


def _place(header: SeriesHeader, scope: Scope) -> Hashable | None:
    """Series may meet in a job only if this is equal, and never if it is None."""
    if not header.series_uid and not header.patient.id.strip():
        return header.files[0].parent
    if scope is Scope.SCANNER:
        return header.scanner or None
    if not header.patient.id.strip() or not header.study_uid:
        return None
    return header.patient.id, header.patient.issuer, header.study_uid


def _choose(
    role: Role, nearby: list[SeriesHeader], inputs: dict[str, SeriesHeader], plugin: Plugin
) -> tuple[SeriesHeader | None, str | None]:
    """The series for `role`, and a remark if one that might have served was left out."""
    primary, remark = inputs[plugin.roles[0].name], None
    if role.scope is Scope.STUDY:
        joined = [inputs[r.name].patient for r in plugin.roles if r.name in inputs and r.scope is Scope.STUDY]
        eligible = [h for h in nearby if not any(conflict(h.patient, patient) for patient in joined)]
        if len(eligible) < len(nearby):
            remark = f"A series for the role {role.name} was left out: its patient's name or birth date differs."
    else:
        eligible = [h for h in nearby if _precedes(h, primary)]
    if damaged := sorted(header.problem for header in eligible if header.problem):
        remark = f"A series for the role {role.name} was left out: {damaged[0]}"
    sound = [header for header in eligible if not header.problem]
    if not sound:
        return None, remark
    ranks = [_rank(header, primary, role.scope) for header in sound]
    best = min(ranks)
    if (n_best := ranks.count(best)) > 1:
        return None, f"{n_best} series suit the role {role.name} equally, so none was chosen. Give only one."
    return sound[ranks.index(best)], remark


def conflict(one: Patient, other: Patient) -> bool:
    """Whether the names or the birth dates that both state differ."""
    names = [patient.name.casefold().rstrip("^= ") for patient in (one, other)]
    return any(a and b and a != b for a, b in (names, (one.birth_date, other.birth_date)))


def _precedes(header: SeriesHeader, primary: SeriesHeader) -> bool:
    if header.acquired and primary.acquired:
        return header.acquired <= primary.acquired
    return not header.series_uid  # Undated raw files belong to the scan that they lie beside.


def _rank(header: SeriesHeader, primary: SeriesHeader, scope: Scope) -> tuple[bool, timedelta]:
    """Lower is better: the primary's frame of reference first, then the nearest in time."""
    frame = primary.frame_of_reference_uid
    elsewhere = scope is Scope.STUDY and not (frame and header.frame_of_reference_uid == frame)
    gap = abs(header.acquired - primary.acquired) if header.acquired and primary.acquired else timedelta.max
    return elsewhere, gap
