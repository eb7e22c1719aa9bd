"""Running one job twice through the real pipeline, and watching the plugin as it does."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.dicom.scan import describe_series
from sparsepet_clinical.library.write import copy_job
from sparsepet_clinical.pipeline.digest import value_sha256
from sparsepet_clinical.pipeline.job import Job
from sparsepet_clinical.pipeline.run import run_job
from sparsepet_clinical.plugin.contract import Hook, Plugin
from sparsepet_clinical.plugin.result import Input, Result
from sparsepet_clinical.qa.limits import contradiction
from sparsepet_clinical.qa.record import QaRecord

_MAX_TEXT = 64
_SAME = 1e-4
"""Of an image's peak or a metric's size: room for sums in another order, and none for unseeded noise."""
_SHORTEST_IDENTITY = 4


@dataclass(frozen=True, kw_only=True)
class _Watched(Hook):
    report: Callable[[str], None]

    def __call__(self, *arguments: Any) -> Any:
        inputs: Mapping[str, Input] = arguments[0]
        before = {role: value_sha256(given) for role, given in inputs.items()}
        result = super().__call__(dict(inputs), *arguments[1:])
        for role in (role for role, given in inputs.items() if value_sha256(given) != before[role]):
            self.report(f"run changed its input {role}, which the report shows as it came. Work on a copy.")
        if not isinstance(result, Result):
            raise TypeError(f"run must return a Result, but returned {type(result).__name__}")
        return result


def trial(plugin: Plugin, job: Job, out: Path, scratch: Path, report: Callable[[str], None]) -> QaRecord:
    """`report` is told of each breach. What would make the job fail is raised."""

    def progress(stage: str, done: int, total: int) -> None:
        if not (isinstance(stage, str) and 0 <= done <= total):
            report(f"progress needs a stage and 0 <= done <= total, but was given ({stage!r}, {done}, {total}).")

    watched = replace(plugin, run=_Watched(plugin.run.target, plugin.run.settings, report=report))
    results = list[Result]()
    for _ in range(2):  # Each time into an empty folder, or the job would be skipped.
        finished = run_job(job, Path(tempfile.mkdtemp(dir=scratch)), progress, plugin=watched, on_result=results.append)
    first, second = results
    for breach in (*_metrics(plugin, first), *_texts(job, first), *_differences(first, second)):
        report(breach)
    for image in finished.record.images:
        read_volume(describe_series(sorted((finished.folder / image.folder).iterdir())))
    copy_job(finished.folder, out)
    return finished.record


def _metrics(plugin: Plugin, result: Result) -> Iterator[str]:
    names = [metric.name for metric in result.metrics]
    for metric in result.metrics:
        if metric.name not in plugin.metric_names:
            yield f"The metric {metric.name} is not among the plugin's metric_names, which sites' limits go by."
        if names.count(metric.name) > 1:
            yield f"Two metrics are called {metric.name}."
        if not metric.meaning.strip():
            yield f"The metric {metric.name} does not say what it means."
        if clash := contradiction(metric.limits):
            yield f"The limits of {metric.name} are out of order: {clash}."


def _texts(job: Job, result: Result) -> Iterator[str]:
    for image in result.images:
        for field in ("description", "method"):
            if not 0 < len(text := getattr(image, field)) <= _MAX_TEXT:
                yield f"The {field} of {image.name} has {len(text)} characters, and DICOM holds 1 to {_MAX_TEXT}."
    said = repr([result.notes, result.warnings, dict(result.details), result.metrics, list(result.figures)])
    said += repr([(image.description, image.method) for image in result.images])
    patients = {header.patient for header in job.inputs.values()}
    for identity in (text for patient in patients for text in (patient.id, patient.name)):
        if len(identity) >= _SHORTEST_IDENTITY and re.search(rf"(?<![\w.]){re.escape(identity)}(?!\w)", said):
            yield "The result's text holds the patient's name or ID, which would reach qa.json and the node's log."


def _differences(first: Result, second: Result) -> Iterator[str]:
    advice = "A job's key promises the same output, so seed what is random and keep no state."
    images = {image.name: image.volume.values for image in second.images}
    for image in first.images:
        one, other = image.volume.values, images.get(image.name)
        if other is None or one.shape != other.shape or np.abs(one - other).max() > _SAME * np.abs(one).max():
            yield f"The image {image.name} differs from one run to the next. {advice}"
    values = {metric.name: metric.value for metric in second.metrics}
    for metric in first.metrics:
        if not np.isclose(metric.value, values.get(metric.name, np.inf), rtol=_SAME, atol=_SAME, equal_nan=True):
            yield f"The metric {metric.name} differs from one run to the next. {advice}"
