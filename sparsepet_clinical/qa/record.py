"""`qa.json`: the one record of a job, from which its report is made."""

import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.qa.metric import Limits, Metric
from sparsepet_clinical.qa.verdict import Verdict, judge

RECORD_NAME = "qa.json"


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True)


class MetricEntry(_Entry):
    """`value` is None where it was not finite."""

    name: str
    value: float | None
    unit: str
    meaning: str
    limits: Limits
    verdict: Verdict

    @classmethod
    def of(cls, metric: Metric) -> Self:
        return cls(
            name=metric.name,
            value=float(metric.value) if math.isfinite(metric.value) else None,
            unit=metric.unit,
            meaning=metric.meaning,
            limits=metric.limits,
            verdict=judge(metric)[0],
        )


class InputEntry(_Entry):
    """The UIDs are blank for raw files."""

    kind: str
    study_uid: str
    series_uid: str
    n_files: int
    sha256: str


class ImageEntry(_Entry):
    """`folder` lies in the job's folder."""

    name: str
    purpose: str
    description: str
    method: str
    learned: bool
    units: str
    series_uid: str
    folder: str
    held: bool


class ModelEntry(_Entry):
    name: str
    sha256: str
    trained_on_simulation: bool


class QaRecord(_Entry):
    """`reasons` are why the verdict is not `pass`, worst first. It holds no patient name or ID."""

    format_version: Literal[1] = 1
    verdict: Verdict
    reasons: tuple[str, ...]
    key: str
    plugin: str
    plugin_version: str
    software_version: str
    notice: str
    identified: bool
    inputs: dict[str, InputEntry]
    settings: dict[str, Any]
    model: ModelEntry | None
    details: dict[str, bool | int | float | str | None]
    metrics: tuple[MetricEntry, ...]
    notes: tuple[str, ...]
    images: tuple[ImageEntry, ...]


def write_record(record: QaRecord, folder: Path) -> None:
    (folder / RECORD_NAME).write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read_record(folder: Path) -> QaRecord:
    """The record of the finished job in `folder`."""
    try:
        return QaRecord.model_validate_json((folder / RECORD_NAME).read_bytes())
    except (FileNotFoundError, ValidationError):
        raise InputError(
            f"{folder} has no {RECORD_NAME} that this release reads. Move the folder away to run the job again."
        ) from None
