"""Processing files and folders offline."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsepet_clinical.dicom.recognise import Overrides
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.cases import Case, Finder
from sparsepet_clinical.pipeline.execute import Execution
from sparsepet_clinical.pipeline.job import Job, make_job
from sparsepet_clinical.pipeline.manifest import read_manifest
from sparsepet_clinical.pipeline.outcome import Outcome
from sparsepet_clinical.pipeline.site_limits import load_limits
from sparsepet_clinical.pipeline.table import TABLE_NAME, Table
from sparsepet_clinical.plugin.contract import Plugin, Progress, Settings, no_progress
from sparsepet_clinical.plugin.discovery import discover
from sparsepet_clinical.plugin.settings import validate_settings
from sparsepet_clinical.qa.limits import SiteLimits
from sparsepet_clinical.staging import scratch_folder

if TYPE_CHECKING:
    from sparsepet_clinical.pipeline.cluster.dispatch import Cluster


@dataclass(frozen=True, kw_only=True)
class Batch:
    """What `process` was asked for."""

    paths: Sequence[Path]
    out: Path
    plugin: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    kinds: Overrides | None = None
    limits: str | Path | Mapping[str, Any] | None = None
    reference: Path | None = None
    manifest: Path | None = None
    scheduler: str | None = None
    cluster: Mapping[str, Any] = field(default_factory=dict)


def process(
    inputs: Iterable[str | Path] | str | Path,
    out: str | Path,
    *,
    plugin: str | None = None,
    settings: Mapping[str, Any] | None = None,
    kinds: Overrides | None = None,
    limits: str | Path | Mapping[str, Any] | None = None,
    reference: str | Path | None = None,
    manifest: str | Path | None = None,
    scheduler: str | None = None,
    cluster: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> list[Outcome]:
    """Run every job that the files, folders and zips make, each into a folder of its own under `out`.

    The keywords are the command's options. `limits` may also be a mapping by plugin and metric, and with a
    `manifest` the inputs are empty. With a `scheduler`, the jobs run on that Dask cluster.
    A job that goes wrong gives an outcome with an error. `InputError` means that there was nothing to run.
    """
    batch = Batch(
        paths=[Path(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(Path, inputs)),
        out=Path(out),
        plugin=plugin,
        settings=settings or {},
        kinds=kinds,
        limits=limits,
        reference=None if reference is None else Path(reference),
        manifest=None if manifest is None else Path(manifest),
        scheduler=scheduler,
        cluster=cluster or {},
    )
    return list(process_each(batch, progress))


def process_each(batch: Batch, progress: Progress) -> Generator[Outcome, None, None]:
    """`process`, giving each outcome as soon as it is known. The table is written after the last."""
    if bool(batch.paths) == bool(batch.manifest):
        raise InputError("Give either inputs or a manifest.")
    if batch.manifest and batch.reference:
        raise InputError("With a manifest, each case's reference goes in its column `reference`.")
    if batch.manifest and batch.manifest.resolve() == (batch.out / TABLE_NAME).resolve():
        raise InputError(f"The batch's table would take the manifest's place. Give it another name than {TABLE_NAME}.")
    installed = discover()
    plugins = [installed.named(batch.plugin)] if batch.plugin else list(installed.plugins.values())
    limits = {} if batch.limits is None else load_limits(batch.limits, installed)
    rows = read_manifest(batch.manifest) if batch.manifest else []
    with _cluster_for(batch) as cluster, scratch_folder(batch.out) as scratch:
        finder = Finder(
            plugins, {} if batch.plugin else installed.broken, batch.kinds, batch.out, scratch, batch.settings
        )
        progress("Reading headers", 0, len(rows) or 1)
        cases = finder.among(batch.paths, batch.reference) if batch.paths else []
        for done, row in enumerate(rows, 1):
            cases += finder.listed(row)
            progress("Reading headers", done, len(rows))
        settings = _settings_by_plugin({c.plugin.name: c.plugin for c in cases if c.plugin}.values(), batch.settings)
        execution, table = Execution(cases, partial(_job_of, settings, limits), batch.out, scratch), Table(scratch)
        with closing(execution.on(cluster, progress) if cluster else execution.here(progress)) as outcomes:
            for outcome in outcomes:
                table.add(outcome)
                yield outcome
        table.write(batch.out)


@contextmanager
def _cluster_for(batch: Batch) -> Iterator["Cluster | None"]:
    if batch.scheduler is None:
        if batch.cluster:
            raise InputError("The cluster settings need a scheduler's address.")
        yield None
        return
    from sparsepet_clinical.pipeline.cluster.dispatch import Cluster
    from sparsepet_clinical.pipeline.cluster.settings import ClusterSettings

    settings = validate_settings(ClusterSettings, batch.cluster, "cluster").at(Path())
    with closing(Cluster(batch.scheduler, settings)) as cluster:
        if fault := cluster.first_fault():
            raise InputError(fault)
        yield cluster


def _job_of(settings: Mapping[str, Settings], limits: Mapping[str, SiteLimits], case: Case) -> Job:
    assert case.plugin and case.inputs
    name, inputs, warnings = case.plugin.name, case.inputs.inputs, case.inputs.warnings
    return make_job(case.plugin, settings[name], inputs, warnings, limits=limits.get(name), yardsticks=case.yardsticks)


def _settings_by_plugin(plugins: Iterable[Plugin], values: Mapping[str, Any]) -> dict[str, Settings]:
    """Each plugin takes the keys that it knows. One that none knows is an error."""
    kinds = {plugin.name: plugin.run.settings for plugin in plugins}
    known = {key for kind in kinds.values() for key in kind.model_fields}
    settings = {}
    for name, kind in kinds.items():
        own = {key: value for key, value in values.items() if key in kind.model_fields or key not in known}
        settings[name] = validate_settings(kind, own, name)
    return settings
