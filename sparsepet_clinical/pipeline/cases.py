"""What a batch is to run, found among its inputs or listed in its manifest."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.recognise import Overrides
from sparsepet_clinical.dicom.scan import Found, Unreadable
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.nifti import is_nifti
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.pipeline.gather import gather, series_label, with_damaged_files
from sparsepet_clinical.pipeline.job import Yardsticks
from sparsepet_clinical.pipeline.layout import is_earlier_output, is_held_back
from sparsepet_clinical.pipeline.manifest import Row
from sparsepet_clinical.pipeline.map_choice import share_a_frame
from sparsepet_clinical.pipeline.match import Match, match, objection
from sparsepet_clinical.pipeline.pairing import (
    Reference,
    choose_reference,
    find_references,
    is_anonymous,
    match_by_hand,
    references_by_id,
    with_map,
)
from sparsepet_clinical.plugin.contract import Plugin, Scope, Settings
from sparsepet_clinical.plugin.settings import validate_settings


@dataclass(frozen=True)
class Case:
    """Either a plugin with its `inputs`, or the `error` that stands in their way."""

    source: str
    labels: Mapping[str, str] = field(default_factory=dict)
    plugin: Plugin | None = None
    inputs: Match | None = None
    yardsticks: Yardsticks | None = None
    error: str | None = None


@dataclass(frozen=True)
class Finder:
    """`broken` gives, by name, why other plugins do not load. Zips are unpacked under `scratch`."""

    plugins: Sequence[Plugin]
    broken: Mapping[str, str]
    kinds: Overrides | None
    out: Path
    scratch: Path
    settings: Mapping[str, object] = field(default_factory=dict)
    _found: dict[tuple[Path, ...], Found] = field(default_factory=dict, init=False)
    _references: dict[Path, list[Reference]] = field(default_factory=dict, init=False)

    def among(self, paths: Sequence[Path], reference: Path | None) -> list[Case]:
        """A case for each series that a plugin takes, and for each file that cannot be read."""
        references = self._references_under(reference)
        found, matches = self._matches(paths, references)
        primaries = {one.primary for _, one in matches}
        if references and len(primaries) > 1 and any(map(is_anonymous, (*references, *primaries))):
            raise InputError(f"Nothing says which of the {len(primaries)} scans the reference is of. Use --manifest.")
        if self.settings.get("mu_map") and not _are_one_visit(primaries):
            raise InputError("Nothing says which scan mu_map is of. Use --manifest, with a column mu-map.")
        unread = [Case(found.origin(each.path), error=each.reason) for each in found.unreadable]
        studies = {primary.study_uid for primary in primaries}
        of_patient = references_by_id(references) if len(primaries) > 1 else lambda header: references
        return unread + [
            _case(Case(series_label(found, one.primary), plugin=plugin), one, of_patient(one.primary), {}, studies)
            for plugin, one in matches
        ]

    def listed(self, row: Row) -> list[Case]:
        """One case for each plugin that takes the row's PET, or one that says why none does."""
        case = Case(str(row.pet or f"line {row.line}"), row.labels)
        try:
            return list(self._of_row(row, case))
        except Exception as error:  # Whatever a row's files or a plugin's roles raise, the other rows go on.
            return [replace(case, error=explain(error))]

    def _of_row(self, row: Row, case: Case) -> Iterator[Case]:
        if row.pet is None:
            raise InputError("The manifest gives no PET.")
        for name, mask in row.regions.items():
            if not is_nifti(mask):
                raise InputError(f"The mask of the region {name}, {mask}, is missing or is no .nii or .nii.gz file.")
        references = self._references_under(row.reference)
        found, matches = self._matches([row.pet], references)
        if (n_scans := len({one.primary for _, one in matches})) > 1:
            raise InputError(f"The PET's path holds {n_scans} scans, and a case has one. Name its own folder.")
        listed = [(path, self._mr(column, path)) for column, path in row.mr]
        every = list({(h.patient, h.series_uid): h for _, series in listed for h in series}.values())
        maps = [(path, self._map(column, path)) for column, path in row.maps]
        for plugin, one in matches:
            paired = match_by_hand(plugin, one, every, self._settings(plugin)) if every else one
            for path, series in maps:
                paired = with_map(plugin, paired, series, path, self._settings(plugin))
            used = {header.series_uid for header in paired.inputs.values()}
            for path, series in listed:
                if not any(header.series_uid in used for header in series):
                    why = " ".join(paired.warnings) or "`inspect` says why, and --kind says what a series is."
                    raise InputError(f"{plugin.name} takes no series of {path}. {why}")
            yield _case(replace(case, plugin=plugin), paired, references, row.regions)
        yield from (replace(case, source=found.origin(each.path), error=each.reason) for each in found.unreadable)

    def _settings(self, plugin: Plugin) -> Settings | None:
        """None for settings that are wrong, which is reported only if the plugin has a job."""
        own = {key: value for key, value in self.settings.items() if key in plugin.run.settings.model_fields}
        try:
            return validate_settings(plugin.run.settings, own, plugin.name)
        except InputError:
            return None

    def _gather(self, *paths: Path) -> Found:
        """A folder or zip is read once, however many cells name it."""
        if paths not in self._found:
            self._found[paths] = with_damaged_files(gather(paths, self.scratch, overrides=self.kinds))
        return self._found[paths]

    def _references_under(self, path: Path | None) -> list[Reference]:
        if path and path not in self._references:
            self._references[path] = find_references(path, self._gather)
        return self._references[path] if path else []

    def _mr(self, column: str, path: Path) -> list[SeriesHeader]:
        found = self._gather(path)
        if found.unreadable:
            raise InputError(found.unreadable[0].reason)
        return [h for h in found.series if h.modality == "MR" and (column == "mr" or h.kind is SeriesKind(column))]

    def _map(self, column: str, path: Path) -> list[SeriesHeader]:
        from sparsepet_clinical.pipeline.maps import map_series  # It loads scipy, which matching does not need.

        return map_series(path, self.scratch, hardware=column == "hardware map")

    def _matches(
        self, paths: Sequence[Path], references: Sequence[Reference]
    ) -> tuple[Found, list[tuple[Plugin, Match]]]:
        """A rerun must not take the first run's series for new studies, nor any run make a result of a held one."""
        found = self._gather(*paths)
        series = [h for h in found.series if not is_earlier_output(h, paths, self.out) and not is_held_back(h, paths)]
        if found.series and not series:
            raise InputError("The input holds only earlier or held results. Name a series' own folder to process it.")
        taken = {one.series_uid for one in references if isinstance(one, SeriesHeader)}
        found = replace(found, series=tuple(header for header in series if header.series_uid not in taken))
        matches = list[tuple[Plugin, Match]]()
        for plugin in self.plugins:
            try:
                matches += [(plugin, one) for one in match(plugin, found.series, self._settings(plugin), found.origin)]
            except Exception as error:  # A plugin's faulty role must not hold up the other plugins.
                cause = f"{plugin.name} could not judge the series: {explain(error)}"
                if len(self.plugins) == 1:
                    raise InputError(cause) from error
                found = replace(found, unreadable=(*found.unreadable, Unreadable(paths[0], cause)))
        if not matches and len(found.series) < len(series):
            raise InputError("The only PET to process is also the reference. Give each its own folder.")
        if not matches:
            raise InputError(self._why_no_job(found))
        return found, matches

    def _why_no_job(self, found: Found) -> str:
        causes = [unreadable.reason for unreadable in found.unreadable[:1]]
        causes += [f"The plugin {name} cannot be loaded: {reason}." for name, reason in self.broken.items()]
        if not found.series:
            return " ".join(["The input holds no DICOM series and no raw PET data that can be read.", *causes])
        if len(found.series) > 1:
            return " ".join([f"No plugin takes any of the {len(found.series)} series; `inspect` says why.", *causes])
        for plugin in self.plugins:
            with suppress(Exception):  # Matching has reported it.
                if reason := objection(plugin.roles[0], found.series[0]):
                    causes.append(f"{plugin.name}: {reason.rstrip('.')}.")
        return " ".join(["No plugin takes this series.", *causes])


def _are_one_visit(primaries: Collection[SeriesHeader]) -> bool:
    """Whether the raw scans among them are of one study, or else parts of one frame."""
    scans = [header for header in primaries if header.kind is SeriesKind.RAW_EMISSION]
    if len({(header.patient, header.study_uid) for header in scans}) > 1:
        return False
    return all(header.study_uid or share_a_frame(header, scans[0]) for header in scans[1:])


def _case(
    case: Case, one: Match, references: Sequence[Reference], regions: Mapping[str, Path], studies: Collection[str] = ()
) -> Case:
    assert case.plugin is not None
    if one.blocked:
        return replace(case, error=one.blocked)
    patients = [one.inputs[r.name] for r in case.plugin.roles if r.name in one.inputs and r.scope is Scope.STUDY]
    try:
        reference = choose_reference(references, patients or [one.primary], studies) if references else None
    except InputError as error:
        return replace(case, error=str(error))
    return replace(case, inputs=one, yardsticks=Yardsticks(reference, regions))
