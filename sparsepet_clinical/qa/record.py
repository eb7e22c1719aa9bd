"""`qa.json`: the one record of a job, from which its reports are made.

A field that is added has a default, so that every record that was ever written still opens.
"""

import math
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.qa.metric import Limits, Metric
from sparsepet_clinical.qa.verdict import Verdict, judge

RECORD_NAME = "qa.json"


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class MetricEntry(_Entry):
    """A metric with the limits that were applied to it."""

    name: str
    value: float | None
    """Null where it could not be measured, which fails."""
    unit: str
    meaning: str
    limits: Limits
    verdict: Verdict
    limits_by_site: bool = False
    """Whether the site changed the plugin's limits."""

    @classmethod
    def of(cls, metric: Metric, *, by_site: bool) -> Self:
        return cls(
            name=metric.name,
            value=float(metric.value) if math.isfinite(metric.value) else None,
            unit=metric.unit,
            meaning=metric.meaning,
            limits=metric.limits,
            verdict=judge(metric)[0],
            limits_by_site=by_site,
        )


class InputEntry(_Entry):
    """The UIDs are blank for raw files."""

    kind: str
    study_uid: str
    series_uid: str
    n_files: int
    sha256: str
    acquired: str = ""
    """As 2025-03-01 10:30, by the scanner's clock."""


class ImageEntry(_Entry):
    """A PET series. `folder` lies in the job's folder."""

    name: str
    purpose: str
    """result, fallback or supporting."""
    description: str
    method: str
    learned: bool
    units: str
    series_uid: str
    folder: str
    held: bool


class ReportEntry(_Entry):
    """A DICOM series that is made from this record. It shows no learned image, and is never held."""

    name: str
    series_uid: str
    folder: str


class ModelEntry(_Entry):
    name: str
    sha256: str
    trained_on_simulation: bool


class Scores(_Entry):
    """How close an image is to the reference, within the body."""

    ssim: float
    psnr_db: float | None
    """Null where the two are equal."""
    nrmse_percent: float
    bias_percent: float


class ReferenceEntry(_Entry):
    """The true reference that was given. No score of it takes part in the verdict."""

    sha256: str
    series_uid: str
    scale: Literal["SUV", "Bq/ml", "total"]
    """What put it on the result's scale. With `total` the two share no unit, and their sums were made equal."""
    moved_mm: float
    """How far registration moved it."""
    before: Scores | None
    after: Scores


class Uptake(_Entry):
    mean: float
    max: float
    sd: float


class RegionEntry(_Entry):
    """The uptake within a mask that was given."""

    name: str
    sha256: str
    volume_ml: float
    units: str
    before: Uptake | None
    after: Uptake
    reference: Uptake | None


class ReleaseEntry(_Entry):
    """An operator's decision to deliver a result that failed, or whose orientation is unverified."""

    operator: str
    time: datetime
    reason: str


@dataclass(frozen=True, kw_only=True)
class SeriesEntry:
    """What delivery needs to know of an image or a report."""

    name: str
    purpose: str
    """result, fallback, supporting or report."""
    series_uid: str
    folder: str
    held: bool = False
    from_model: bool = False
    """Learned, or perhaps derived from a learned image."""


class QaRecord(_Entry):
    """One job's quality assurance. It holds no patient name or ID."""

    format_version: Literal[1] = 1
    verdict: Verdict
    """It stays `fail` after a release."""
    reasons: tuple[str, ...]
    """Why the verdict is not `pass`, worst first."""
    key: str
    plugin: str
    plugin_version: str
    software_version: str
    notice: str
    blind_spots: str = ""
    """What QA cannot see."""
    identified: bool
    orientation: Literal["calibrated", "oriented", "unverified"] | None = None
    """Null where the images lie as their input does. The node holds those that are unverified."""
    inputs: dict[str, InputEntry]
    """By role, the primary one first. Further beds stand as `emission.2` and so on."""
    settings: dict[str, Any]
    model: ModelEntry | None
    details: dict[str, bool | int | float | str | None]
    metrics: tuple[MetricEntry, ...]
    notes: tuple[str, ...]
    images: tuple[ImageEntry, ...]
    reports: tuple[ReportEntry, ...] = ()
    replaces: str = ""
    """The UID of the earlier result series that this job's replaces."""
    reference: ReferenceEntry | None = None
    regions: tuple[RegionEntry, ...] = ()
    release: ReleaseEntry | None = None

    @property
    def result(self) -> ImageEntry:
        return next(image for image in self.images if image.purpose == "result")

    @property
    def series(self) -> list[SeriesEntry]:
        """Every DICOM series in the job's folder."""
        images = [
            SeriesEntry(
                **image.model_dump(include={"name", "purpose", "series_uid", "folder", "held"}),
                from_model=self.model is not None and image.purpose != "fallback",
            )
            for image in self.images
        ]
        return images + [SeriesEntry(**report.model_dump(), purpose="report") for report in self.reports]


def json_schema() -> dict[str, Any]:
    """What `qa.schema.json` holds."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **QaRecord.model_json_schema()}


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
