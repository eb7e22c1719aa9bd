"""Processing files and folders offline."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sparsepet_clinical.dicom.recognise import Overrides
from sparsepet_clinical.dicom.scan import Found
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.pipeline.gather import gather, series_label, with_damaged_files
from sparsepet_clinical.pipeline.job import make_job
from sparsepet_clinical.pipeline.layout import is_earlier_output, is_held_back
from sparsepet_clinical.pipeline.match import match, objection
from sparsepet_clinical.pipeline.run import run_job
from sparsepet_clinical.plugin.contract import Plugin, Progress, Settings, no_progress
from sparsepet_clinical.plugin.discovery import discover
from sparsepet_clinical.plugin.settings import validate_settings
from sparsepet_clinical.qa.record import QaRecord
from sparsepet_clinical.staging import scratch_folder


@dataclass(frozen=True)
class Outcome:
    """What became of one input: either `folder` and `record`, or `error`, its one-line cause."""

    source: str
    folder: Path | None = None
    record: QaRecord | None = None
    skipped: bool = False
    error: str | None = None


def process(
    inputs: Iterable[str | Path] | str | Path,
    out: str | Path,
    *,
    plugin: str | None = None,
    settings: Mapping[str, Any] | None = None,
    kinds: Overrides | None = None,
    progress: Progress = no_progress,
) -> list[Outcome]:
    """Run every job that the files, folders and zips make, each into a folder of its own under `out`.

    `kinds` says what the series are whose descriptions fit a pattern, as `--kind` does.
    A job that goes wrong gives an outcome with an error. `InputError` means that there was nothing to run.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(Path, inputs))
    return list(process_each(paths, Path(out), plugin, settings or {}, kinds, progress))


def process_each(
    paths: Sequence[Path],
    out: Path,
    plugin_name: str | None,
    values: Mapping[str, Any],
    kinds: Overrides | None,
    progress: Progress,
) -> Iterator[Outcome]:
    """`process`, giving each outcome as soon as it is known."""
    installed = discover()
    plugins = [installed.named(plugin_name)] if plugin_name else list(installed.plugins.values())
    with scratch_folder(out) as scratch:
        progress("Reading headers", 0, 1)
        found = _inputs(paths, out, scratch, kinds)
        matched = [(plugin, matches) for plugin in plugins if (matches := match(plugin, found.series))]
        if not matched:
            raise InputError(_why_no_job(found, plugins, {} if plugin_name else installed.broken))
        settings = _settings_by_plugin([plugin for plugin, _ in matched], values)

        for unreadable in found.unreadable:
            yield Outcome(found.origin(unreadable.path), error=unreadable.reason)
        work = [(plugin, one) for plugin, matches in matched for one in matches]
        for number, (plugin, one) in enumerate(work, 1):
            source = series_label(found, one.primary)
            report = _prefixed(progress, f"[{number}/{len(work)}] " if len(work) > 1 else "")
            try:
                if one.blocked:
                    raise InputError(one.blocked)
                report("Hashing inputs", 0, 1)
                finished = run_job(make_job(plugin, settings[plugin.name], one.inputs, one.warnings), out, report)
            except Exception as error:  # Whatever a plugin raises, the other studies go on.
                yield Outcome(source, error=explain(error))
            else:
                yield Outcome(source, finished.folder, finished.record, finished.skipped)


def _inputs(paths: Sequence[Path], out: Path, scratch: Path, kinds: Overrides | None) -> Found:
    """A rerun must not take the first run's series for new studies, nor any run make a result of a held one."""
    found = with_damaged_files(gather(paths, scratch, overrides=kinds))
    series = tuple(h for h in found.series if not is_earlier_output(h, paths, out) and not is_held_back(h, paths))
    if found.series and not series:
        raise InputError("The input holds only earlier or held results. Name a series' own folder to process it.")
    return replace(found, series=series)


def _settings_by_plugin(plugins: Sequence[Plugin], values: Mapping[str, Any]) -> dict[str, Settings]:
    """Each plugin takes the keys that it knows. One that none knows is an error."""
    known = {key for plugin in plugins for key in plugin.run.settings.model_fields}
    settings = {}
    for plugin in plugins:
        fields = plugin.run.settings.model_fields
        own = {key: value for key, value in values.items() if key in fields or key not in known}
        settings[plugin.name] = validate_settings(plugin.run.settings, own, plugin.name)
    return settings


def _why_no_job(found: Found, plugins: Sequence[Plugin], broken: Mapping[str, str]) -> str:
    causes = [unreadable.reason for unreadable in found.unreadable[:1]]
    causes += [f"The plugin {name} cannot be loaded: {reason}." for name, reason in broken.items()]
    if not found.series:
        return " ".join(["The input holds no DICOM series and no raw PET data that can be read.", *causes])
    if len(found.series) > 1:
        return " ".join([f"No plugin takes any of the {len(found.series)} series; `inspect` says why.", *causes])
    refusals = [(plugin.name, objection(plugin.roles[0], found.series[0])) for plugin in plugins]
    causes += [f"{name}: {reason.rstrip('.')}." for name, reason in refusals if reason]
    return " ".join(["No plugin takes this series.", *causes])


def _prefixed(progress: Progress, prefix: str) -> Progress:
    return lambda stage, done, total: progress(prefix + stage, done, total)
