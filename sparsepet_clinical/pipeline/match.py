"""Filling a plugin's roles from series headers."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sparsepet_clinical.dicom.beds import chained_beds, in_order, missing_beds
from sparsepet_clinical.dicom.header import MAP_KINDS, SeriesHeader, SeriesKind
from sparsepet_clinical.pipeline.choice import choose, is_bare
from sparsepet_clinical.pipeline.slots import filling, in_slots
from sparsepet_clinical.plugin.contract import Plugin, Role, Scope, Settings


@dataclass(frozen=True)
class Match:
    """One primary series with the others that join it. `blocked` says why no job can be made of them."""

    primary: SeriesHeader
    inputs: dict[str, SeriesHeader]
    """By slot: a role's name, or that with the number of a further bed."""
    unfilled: tuple[str, ...]
    """The optional roles that stay empty."""
    warnings: tuple[str, ...]
    blocked: str | None
    missing: tuple[str, ...] = ()
    """The required roles that stay empty."""
    awaited: tuple[str, ...] = ()
    """The roles for which something may well be on its way, although a job could start."""
    missing_beds: str | None = None
    """Names the bed positions that the scan is known to lack. It is among the warnings too."""

    @property
    def beds(self) -> list[SeriesHeader]:
        """The primary series, and the scan's further bed positions."""
        return filling(next(iter(self.inputs)), self.inputs)


def objection(role: Role, header: SeriesHeader) -> str | None:
    """Why `header` cannot fill `role`, or None."""
    return unsuitable(role, header) or header.problem


def unsuitable(role: Role, header: SeriesHeader) -> str | None:
    """Why `header` would not fill `role` even if it were undamaged, or None."""
    if header.learned:
        return "it was made by a model, and a model's output is never an input"
    return role.objection(replace(header, problem=None))


def match(
    plugin: Plugin,
    series: Sequence[SeriesHeader],
    settings: Settings | None = None,
    origin: Callable[[Path], str] = str,
) -> list[Match]:
    """One match for each scan that suits the primary role. The order of `series` changes no choice.

    `settings` are `run`'s, or None for its defaults. `origin` says where a file lay before its zip was unpacked.
    """
    first, *others = plugin.roles
    # A PACS that forwards a plugin's fallback to the node would otherwise start an endless loop.
    series = [header for header in series if header.made_by != plugin.name]
    primaries = [header for header in series if not unsuitable(first, header)]
    candidates = _Candidates(others, series, primaries, origin)
    scans = _scans(primaries) if first.all_beds else [[header] for header in primaries]
    return [_fill(plugin, beds, candidates, settings or plugin.run.settings.model_construct()) for beds in scans]


def _scans(primaries: Sequence[SeriesHeader]) -> list[list[SeriesHeader]]:
    """Those whose files have been found to belong together stay so. The others' headers decide."""
    keyed, nearby = defaultdict[Hashable, list[SeriesHeader]](list), defaultdict[Hashable, list[SeriesHeader]](list)
    for n, header in enumerate(primaries):
        if header.scan_key:
            keyed[header.scan_key, header.patient, header.study_uid].append(header)
        else:
            nearby[header.patient, _place(header, Scope.STUDY) or n].append(header)
    scans = [sorted(beds, key=in_order) for beds in keyed.values()]
    scans += [scan for headers in nearby.values() for scan in chained_beds(headers)]
    found = {id(header): n for n, header in enumerate(primaries)}
    return sorted(scans, key=lambda beds: found[id(beds[0])])


def _fill(plugin: Plugin, beds: Sequence[SeriesHeader], candidates: "_Candidates", settings: Settings) -> Match:
    first, *others = plugin.roles
    primary, inputs, patients = beds[0], in_slots(first.name, beds), [beds[0].patient]
    lacking = missing_beds(beds) if first.all_beds else None
    blocked = next((bed.problem for bed in beds if bed.problem), None)
    unfilled, missing, warnings = list[str](), list[str](), [lacking] if lacking else []
    # A scanner's own export of an unknown number of beds may go on.
    awaited = (
        [first.name] if first.all_beds and primary.needs and primary.bed_mm is not None and not primary.n_beds else []
    )
    for role in (role for role in others if any(role.needed(bed, settings) for bed in beds)):
        nearby = [header for header in candidates.near(role, beds) if header not in inputs.values()]
        choice = choose(role, nearby, beds, patients, settings)
        if choice.refusal or (role.required and not choice.series):
            blocked = blocked or choice.refusal or " ".join(choice.remarks) or f"No series fills the role {role.name}."
            missing.append(role.name)
            continue
        inputs |= in_slots(role.name, choice.series)
        patients += [header.patient for header in choice.series if role.scope is Scope.STUDY]
        warnings += choice.remarks
        unfilled += [role.name] * (not choice.series)
        awaited += [role.name] * (role.awaited and (choice.may_improve or not choice.series))
    return Match(primary, inputs, tuple(unfilled), tuple(warnings), blocked, tuple(missing), tuple(awaited), lacking)


class _Candidates:
    """The series that suit each role, by where they may serve."""

    def __init__(
        self,
        roles: Sequence[Role],
        series: Sequence[SeriesHeader],
        primaries: Sequence[SeriesHeader],
        origin: Callable[[Path], str],
    ) -> None:
        self._origin = origin
        self._by_place: dict[tuple[str, Hashable], list[SeriesHeader]] = defaultdict(list)
        self._by_folder: dict[tuple[str, Path], list[SeriesHeader]] = defaultdict(list)
        folders = {self._folder(header) for header in primaries if is_bare(header)}
        for role, header in ((role, h) for role in roles for h in series if not unsuitable(role, h)):
            places = {_place(header, role.scope)}
            if header.kind is SeriesKind.NORM:
                places.add(_place(header, Scope.STUDY))
            for place in places - {None}:
                self._by_place[role.name, place].append(header)
            if folders and header.series_uid and header.kind in (SeriesKind.NORM, *MAP_KINDS):
                # It belongs to the nearest raw files above it, and not to those of a folder further up.
                folder = self._folder(header)
                if owner := next((one for one in (folder, *folder.parents) if one in folders), None):
                    self._by_folder[role.name, owner].append(header)

    def near(self, role: Role, beds: Sequence[SeriesHeader]) -> list[SeriesHeader]:
        places = {_place(bed, scope) for bed in beds for scope in (role.scope, Scope.STUDY)}
        nearby = {header for place in places for header in self._by_place.get((role.name, place), ())}
        if role.scope is Scope.SCANNER and not is_bare(beds[0]):
            nearby = {header for header in nearby if _may_be_one_scanner(header.scanner, beds[0].scanner)}
        folders = {self._folder(bed) for bed in beds if is_bare(bed)}
        nearby |= {header for folder in folders for header in self._by_folder.get((role.name, folder), ())}
        return sorted(nearby, key=in_order)

    def _folder(self, header: SeriesHeader) -> Path:
        return Path(os.path.abspath(self._origin(header.files[0]))).parent  # noqa: PTH100 (links stay as they lie)


def _may_be_one_scanner(one: str, other: str) -> bool:
    """Within a study, one of the two may lack its serial number."""
    return all(ours == theirs for ours, theirs in zip(one.split(), other.split(), strict=False))


def _place(header: SeriesHeader, scope: Scope) -> Hashable | None:
    """Series may meet in a job only if this is equal, and never if it is None."""
    if is_bare(header):
        return header.files[0].parent
    if scope is Scope.SCANNER:
        return header.scanner or None
    if not header.patient.id.strip() or not header.study_uid:
        return None
    return header.patient.id, header.patient.issuer, header.study_uid
