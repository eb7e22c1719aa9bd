"""Series that the user pairs by hand: an MR of another date, or a reference. They must still be one patient's."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from sparsepet_clinical.dicom.beds import in_order
from sparsepet_clinical.dicom.header import Patient, SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.identity import UNIDENTIFIED
from sparsepet_clinical.dicom.scan import Found
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.nifti import is_nifti
from sparsepet_clinical.pipeline.choice import conflict
from sparsepet_clinical.pipeline.layout import is_held_back
from sparsepet_clinical.pipeline.match import Match, match, unsuitable
from sparsepet_clinical.pipeline.slots import filling, in_slots
from sparsepet_clinical.plugin.contract import Plugin, Scope, Settings

Reference = SeriesHeader | Path
"""A PET series or a NIfTI file."""


def find_references(path: Path, gather: Callable[[Path], Found]) -> list[Reference]:
    """What could be a true reference under `path`, which a model's output or a held series cannot."""
    if is_nifti(path):
        return [path]
    found = gather(path)
    pets = [header for header in found.series if header.kind is SeriesKind.PET and not header.learned]
    if free := [header for header in pets if not is_held_back(header, [path])]:
        return list(free)
    if pets:
        raise InputError("QA held the reference. Release it, or name its own folder.")
    if found.unreadable:
        raise InputError(f"The reference cannot be read: {found.unreadable[0].reason}")
    if any(header.kind is SeriesKind.RAW_EMISSION for header in found.series):
        raise InputError("The reference is raw data. Reconstruct it with `process --set restore=none`, and give that.")
    raise InputError(f"The reference {path} is no NIfTI file, and holds no corrected PET series made without a model.")


def is_anonymous(reference: Reference) -> bool:
    """Whether nothing in it says whose it is."""
    if isinstance(reference, Path):
        return True
    return not reference.patient.id.strip() or bool(reference.made_by and reference.patient.name == UNIDENTIFIED)


def references_by_id(references: Sequence[Reference]) -> Callable[[SeriesHeader], Sequence[Reference]]:
    """Gives those of a series' patient ID, so that no scan is compared with all. Failing that, one to be refused."""
    by_id: dict[str, list[Reference]] = {}
    for one in references:
        by_id.setdefault("" if isinstance(one, Path) else one.patient.id, []).append(one)
    return lambda header: by_id.get(header.patient.id) or references[:1]


def choose_reference(
    references: Sequence[Reference], inputs: Sequence[SeriesHeader], studies: Collection[str]
) -> Reference:
    """The one that may be of the patient of `inputs`, whose first is the primary.

    One of the same study goes first. One of another of the batch's `studies` is that visit's alone.
    """
    own = [one for one in references if isinstance(one, Path) or not any(_differ(one, other) for other in inputs)]
    if not own:
        raise InputError("The reference is of another patient: its ID, issuer, name or birth date differs.")
    of_study = [one for one in own if isinstance(one, SeriesHeader) and one.study_uid == inputs[0].study_uid]
    own = [*of_study] if of_study else [one for one in own if isinstance(one, Path) or one.study_uid not in studies]
    if not own:
        raise InputError("The reference belongs to another of this patient's visits. To use it, give a manifest.")
    if len(own) > 1:
        raise InputError(f"{len(own)} PET series could be the reference. Name the folder of one.")
    if isinstance(own[0], SeriesHeader) and own[0].problem:
        raise InputError(f"The reference cannot be read: {own[0].problem}")
    return own[0]


def match_by_hand(
    plugin: Plugin, found: Match, listed: Sequence[SeriesHeader], settings: Settings | None = None
) -> Match:
    """`found` with its roles filled from `listed` too, whatever their study. A listed kind displaces a found one."""
    kinds = {header.kind for header in listed}
    if SeriesKind.DWI in kinds:  # A plugin would rather take the study's own maps than fit new ones.
        kinds |= {SeriesKind.FA, SeriesKind.MD}
    scopes = {slot: r.scope for r in plugin.roles for slot in in_slots(r.name, filling(r.name, found.inputs))}
    kept = {role: h for role, h in found.inputs.items() if h is found.primary or h.kind not in kinds}
    joined = [*(header for role, header in kept.items() if scopes[role] is Scope.STUDY), *listed]
    if any(_differ(one, other) for one, other in combinations(joined, 2)):
        raise InputError("The PET and the MR are not all of one patient: an ID, issuer, name or birth date differs.")
    # Matching joins the series of one study, so it is shown them as that.
    real = {replace(h, patient=Patient("case"), study_uid="case"): h for h in joined}
    of_scanner = [header for role, header in kept.items() if scopes[role] is Scope.SCANNER]
    one = next(one for one in match(plugin, [*real, *of_scanner], settings) if real.get(one.primary) is found.primary)
    inputs = {role: real.get(header, header) for role, header in one.inputs.items()}
    warnings = [*one.warnings, *(w for w in found.warnings if any(f"role {role} " in w for role in one.unfilled))]
    if any(is_anonymous(header) for header in inputs.values() if header in joined):
        warnings.append("A series has no patient ID, so only the manifest says that PET and MR are one person's.")
    return replace(one, primary=found.primary, inputs=inputs, warnings=tuple(dict.fromkeys(warnings)))


def with_map(
    plugin: Plugin, found: Match, series: Sequence[SeriesHeader], path: Path, settings: Settings | None
) -> Match:
    """`found` with the map at `path` in place of its study's, whatever its date and frame of reference."""
    role = next((role for role in plugin.roles[1:] if role.as_attenuation and not unsuitable(role, series[0])), None)
    if role is None or (len(series) > 1 and not role.all_beds):
        raise InputError(f"{plugin.name} does not take the attenuation map {path}.")
    if not any(role.needed(bed, settings or plugin.run.settings.model_construct()) for bed in found.beds):
        raise InputError(f"{path} would not be used: the scan's own files, or a setting, already give its attenuation.")
    if series[0].kind is not SeriesKind.HARDWARE_MAP:
        check_one_patient(found.primary, series)
    displaced = in_slots(role.name, filling(role.name, found.inputs))
    inputs = {slot: header for slot, header in found.inputs.items() if slot not in displaced}
    warnings = [w for w in found.warnings if f"role {role.name} " not in w and f"the {role.name} series" not in w]
    missing = tuple(name for name in found.missing if name != role.name)
    return replace(
        found,
        inputs=inputs | in_slots(role.name, sorted(series, key=in_order)),
        warnings=tuple(warnings),
        unfilled=tuple(name for name in found.unfilled if name != role.name),
        missing=missing,
        blocked=found.blocked if missing or role.name not in found.missing else found.primary.problem,
    )


def check_one_patient(scan: SeriesHeader, maps: Sequence[SeriesHeader]) -> None:
    if any(_differ(scan, header) for header in maps):
        raise InputError("The scan and its map are not of one patient: an ID, issuer, name or birth date differs.")


def _differ(one: SeriesHeader, other: SeriesHeader) -> bool:
    first, second = (Patient() if h.made_by and is_anonymous(h) else h.patient for h in (one, other))
    both_have_ids = not is_anonymous(one) and not is_anonymous(other)
    return conflict(first, second) or (both_have_ids and (first.id, first.issuer) != (second.id, second.issuer))
