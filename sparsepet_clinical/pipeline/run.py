"""The one function that runs a job, for the command line, the API and the node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.gate import check_contract
from sparsepet_clinical.pipeline.job import Job, code_sha256
from sparsepet_clinical.pipeline.layout import read_finished
from sparsepet_clinical.pipeline.load import Loaded
from sparsepet_clinical.pipeline.publish import publish
from sparsepet_clinical.pipeline.yardsticks import Measurer
from sparsepet_clinical.plugin.contract import Plugin, Progress
from sparsepet_clinical.plugin.discovery import find_plugin
from sparsepet_clinical.plugin.result import Result
from sparsepet_clinical.plugin.settings import validate_settings
from sparsepet_clinical.qa.record import QaRecord
from sparsepet_clinical.staging import scratch_folder, staged_folder


@dataclass(frozen=True)
class Finished:
    """`skipped` means that an earlier run had made `folder`."""

    folder: Path
    record: QaRecord
    skipped: bool


def run_job(
    job: Job,
    out: Path,
    progress: Progress,
    *,
    plugin: Plugin | None = None,
    given: Mapping[SeriesHeader, object] | None = None,
    on_result: Callable[[Result], None] = lambda result: None,
) -> Finished:
    """Load, run, gate and publish into `out / job.name`, which appears whole or not at all.

    A caller in Python may bring the `plugin`, have inputs `given` in memory, and be shown the arrays that come out.
    """
    folder = out / job.name
    if folder.exists():
        return Finished(folder, read_finished(folder), skipped=True)
    plugin = plugin or find_plugin(job.plugin)
    settings = validate_settings(plugin.run.settings, job.settings, plugin.name)
    if code_sha256(plugin, settings) != job.code_sha256:
        raise InputError(f"The software or a file that {plugin.name} needs changed after the job was made.")

    with scratch_folder(out) as scratch:
        loaded = Loaded(plugin, settings, job.inputs, scratch, progress, given)
        measurer = Measurer(job)
        result = plugin.run(loaded.inputs, settings, progress)
        check_contract(plugin.name, result)
        on_result(result)
        try:
            with staged_folder(folder) as staged:
                record = publish(job, plugin, result, loaded, measurer, staged, progress)
        except (OSError, InputError):
            if not folder.exists():
                raise
            return Finished(folder, read_finished(folder), skipped=True)  # Another process finished it first.
    return Finished(folder, record, skipped=False)
