"""Filling a plugin's roles from series headers."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from sparsepet_clinical.dicom.beds import chained_beds, in_order, missing_beds, unjoined_beds
from sparsepet_clinical.dicom.header import MAP_KINDS, SeriesHeader, SeriesKind
from sparsepet_clinical.pipeline.choice import Choice, choose, is_bare
from sparsepet_clinical.pipeline.map_choice import share_a_frame, time_apart
from sparsepet_clinical.pipeline.slots import filling, in_slots
from sparsepet_clinical.plugin.contract import Plugin, Role, Scope, Settings

_ONE_VISIT = timedelta(hours=2)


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
    scans = _scans(primaries) if first.all_beds else [[header] for header in primaries]
    candidates = _Candidates(others, series, scans, origin)
    return [_fill(plugin, beds, candidates, settings or plugin.run.settings.model_construct()) for beds in scans]


def _scans(primaries: Sequence[SeriesHeader]) -> list[list[SeriesHeader]]:
    """Those whose files have been found to belong together stay so. The others' headers decide."""
    keyed, nearby = defaultdict[Hashable, list[SeriesHeader]](list), defaultdict[Hashable, list[SeriesHeader]](list)
    for n, header in enumerate(primaries):
        if header.scan_key:
            keyed[header.scan_key, header.patient, header.study_uid].append(header)
        else:
            nearby[header.patient, _place(header, Scope.STUDY) or n].append(header)
    scans = [scan for beds in keyed.values() for scan in _packings(sorted(beds, key=in_order))]
    scans += [scan for headers in nearby.values() for scan in chained_beds(headers)]
    found = {id(header): n for n, header in enumerate(primaries)}
    return sorted(scans, key=lambda beds: found[id(beds[0])])


def _packings(beds: list[SeriesHeader]) -> list[list[SeriesHeader]]:
    """A scan that was packed twice, perhaps with its norm the second time, has each bed twice under one key."""
    if not beds[0].series_uid or len({(bed.bed_mm, bed.acquired) for bed in beds}) == len(beds):
        return [beds]
    n_copies, scans = Counter[Hashable](), defaultdict[Hashable, list[SeriesHeader]](list)
    for bed in sorted(beds, key=lambda bed: bool(bed.problem)):
        n_copies[place := (bed.holds, bed.bed_mm, bed.acquired)] += 1
        scans[bed.holds, n_copies[place]].append(bed)
    return [sorted(scan, key=in_order) for scan in scans.values()]


def _fill(plugin: Plugin, beds: Sequence[SeriesHeader], candidates: "_Candidates", settings: Settings) -> Match:
    first, *others = plugin.roles
    primary, inputs, patients = beds[0], in_slots(first.name, beds), [beds[0].patient]
    lacking = missing_beds(beds) if first.all_beds else None
    blocked = next((bed.problem for bed in beds if bed.problem), None)
    neighbours = candidates.scans_beside(beds) if first.all_beds else []
    unfilled, missing = list[str](), list[str]()
    warnings = [*filter(None, (lacking, unjoined_beds(beds, neighbours)))]
    # A scanner's own export of an unknown number of beds may go on.
    awaited = (
        [first.name] if first.all_beds and primary.needs and primary.bed_mm is not None and not primary.n_beds else []
    )
    for role in (role for role in others if any(role.needed(bed, settings) for bed in beds)):
        nearby = [header for header in candidates.near(role, beds) if header not in inputs.values()]
        choice = choose(role, nearby, beds, patients, settings)
        if role.scope is Scope.STUDY and not all(map(is_bare, choice.series)) and candidates.shares_folder(beds):
            remark = f"A series for the role {role.name} was left out: several scans lie with it."
            choice = Choice(remarks=(f"{remark} Give each scan a folder, or name it in a manifest.",))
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
        scans: Sequence[Sequence[SeriesHeader]],
        origin: Callable[[Path], str],
    ) -> None:
        self._origin = origin
        self._by_place: dict[tuple[str, Hashable], list[SeriesHeader]] = defaultdict(list)
        self._by_folder: dict[tuple[str, Path], list[SeriesHeader]] = defaultdict(list)
        self._scans: dict[Hashable, list[Sequence[SeriesHeader]]] = defaultdict(list)
        for beds in scans:
            self._scans[_place(beds[0], Scope.STUDY)].append(beds)
        self._scans.pop(None, None)
        folders = {self._folder(bed) for beds in scans for bed in beds if is_bare(bed)}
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
        folders = {self._folder(bed) for bed in beds if is_bare(bed)}
        nearby |= {header for folder in folders for header in self._by_folder.get((role.name, folder), ())}
        if role.scope is Scope.SCANNER:
            nearby = {h for h in nearby if is_bare(h) or _may_be_one_scanner(h.scanner, beds[0].scanner)}
        return sorted(nearby, key=in_order)

    def scans_beside(self, beds: Sequence[SeriesHeader]) -> list[Sequence[SeriesHeader]]:
        """Those of the same study, or of the same folder and about the same time."""
        scans = self._scans.get(_place(beds[0], Scope.STUDY), [])
        return [scan for scan in scans if not is_bare(beds[0]) or time_apart(scan[0], beds[0]) <= _ONE_VISIT]

    def shares_folder(self, beds: Sequence[SeriesHeader]) -> bool:
        """Whether they are bare files that lie with another scan, which may be of another patient."""
        scans = self._scans.get(_place(beds[0], Scope.STUDY), []) if is_bare(beds[0]) else []
        return any(scan is not beds and not share_a_frame(scan[0], beds[0]) for scan in scans)

    def _folder(self, header: SeriesHeader) -> Path:
        return Path(os.path.abspath(self._origin(header.files[0]))).parent  # noqa: PTH100 (links stay as they lie)


def _may_be_one_scanner(one: str, other: str) -> bool:
    """Within a study or a folder, one of the two may lack its serial number."""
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
