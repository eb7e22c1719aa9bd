"""What made a series, written where people can read it and where programs can."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydicom import Dataset

from sparsepet_clinical import __version__
from sparsepet_clinical.dicom.elements import Private
from sparsepet_clinical.dicom.header import MAP_KINDS, SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.instance import require_elements
from sparsepet_clinical.dicom.marks import CODING_SCHEME, LEARNED_CODE, SOFTWARE, UNVERIFIED_CODE
from sparsepet_clinical.dicom.uids import derived_uid, series_number
from sparsepet_clinical.dicom.values import code, line, paragraph

NOTICE = "Research software, not a cleared medical device."
FORMAT_VERSION = 1

_RECORD = Private(0x00771001, "UT", "SPARSEPET PROVENANCE")
_SOURCE_PURPOSES = {
    SeriesKind.RAW_EMISSION: ("128226", "DCM", "Source raw data"),
    SeriesKind.NORM: ("128226", "DCM", "Source raw data"),
    **dict.fromkeys(MAP_KINDS, ("122403", "DCM", "For Attenuation Correction")),
    SeriesKind.T1: ("128250", "DCM", "Structural image for image processing"),
}
_SOURCE_SERIES = ("121323", "DCM", "Source series for image processing operation")
_REPLACED = ("REPLACED", CODING_SCHEME, "Series that this one replaces")


@dataclass(frozen=True)
class Label:
    """One image of a job. `corrections` are CorrectedImage's terms, or None for those of the source."""

    name: str
    description: str
    method: str
    learned: bool = False
    corrections: tuple[str, ...] | None = None
    unverified: bool = False
    """Whether the series must say that its orientation is unverified."""


@dataclass(frozen=True)
class ModelRecord:
    name: str
    sha256: str
    trained_on_simulation: bool


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The job behind a series. `key` fixes its UIDs; the mappings of inputs are by role."""

    key: str
    plugin: str
    plugin_version: str
    inputs: Mapping[str, SeriesHeader] = field(default_factory=dict)
    input_sha256: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    model: ModelRecord | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    replaces: str = ""
    """The UID of an earlier result in the same study."""


def described(description: str, replaces: str) -> str:
    """A SeriesDescription. A viewer's list of series shows it beside the number of the one that it replaces."""
    mark = f" (replaces {series_number(replaces)})" if replaces else ""
    return line(description, 64 - len(mark)) + mark


def add_provenance(dataset: Dataset, label: Label, provenance: Provenance) -> None:
    model = provenance.model
    summary = _summary(label, provenance)
    dataset.Manufacturer = dataset.ManufacturerModelName = SOFTWARE
    dataset.SoftwareVersions = __version__
    dataset.DerivationDescription = paragraph(" ".join(summary), 1024)
    dataset.ImageComments = paragraph("\r\n".join([*summary, f"Settings: {_json(provenance.settings)}"]), 10240)
    if codes := _derivation_codes(label):
        dataset.DerivationCodeSequence = codes

    algorithm = Dataset()
    algorithm.PurposeOfReferenceCodeSequence = [code("109102", "DCM", "Processing Equipment")]
    algorithm.Manufacturer = SOFTWARE
    algorithm.ManufacturerModelName = line(provenance.plugin)
    algorithm.SoftwareVersions = [line(provenance.plugin_version), *([line(model.name)] if model else [])]
    algorithm.DeviceUID = derived_uid(provenance.plugin, provenance.plugin_version, model.sha256 if model else "")
    algorithm.ContributionDescription = paragraph(label.method, 1024)
    dataset.ContributingEquipmentSequence = [algorithm]

    sources = dict.fromkeys(
        (header.study_uid, header.series_uid, _SOURCE_PURPOSES.get(header.kind, _SOURCE_SERIES))
        for header in provenance.inputs.values()
        if header.series_uid and header.study_uid
    )
    related = [_related(*source) for source in sources]
    if provenance.replaces:
        related.append(_related(dataset.StudyInstanceUID, provenance.replaces, _REPLACED))
    if related:
        dataset.RelatedSeriesSequence = related
    block = dataset.private_block(_RECORD.tag >> 16, _RECORD.creator, create=True)
    block.add_new(_RECORD.tag & 0xFF, _RECORD.vr, _json(_record(label, provenance)))


def read_provenance(path: Path) -> dict[str, Any] | None:
    """The full record in one of our instances, or None in any other file."""
    text = require_elements(Path(path))[0].text(_RECORD)
    return json.loads(text) if text else None


def _summary(label: Label, provenance: Provenance) -> list[str]:
    lines = [NOTICE, *(f"Warning: {warning}" for warning in provenance.warnings)]
    if provenance.replaces:
        lines.insert(1, f"Replaces series {provenance.replaces}.")
    lines.append(f"{label.method}, by {provenance.plugin} {provenance.plugin_version} in {SOFTWARE} {__version__}.")
    if (model := provenance.model) and label.learned:
        training = ", trained on simulation" if model.trained_on_simulation else ""
        lines.insert(1, f"Model {model.name}{training}, SHA-256 {model.sha256}.")
    return lines


def _derivation_codes(label: Label) -> list[Dataset]:
    codes = [code("122720", "DCM", "OSEM algorithm")] if "OSEM" in label.method else []
    if label.learned:
        codes.append(code("123110", "DCM", "Artificial Intelligence"))
        codes.append(code(LEARNED_CODE, CODING_SCHEME, "Output of a learned model"))
    if label.unverified:
        codes.append(code(UNVERIFIED_CODE, CODING_SCHEME, "Orientation unverified"))
    return codes


def _related(study_uid: str, series_uid: str, purpose: tuple[str, str, str]) -> Dataset:
    item = Dataset()
    item.StudyInstanceUID = study_uid
    item.SeriesInstanceUID = series_uid
    item.PurposeOfReferenceCodeSequence = [code(*purpose)]
    return item


def _record(label: Label, provenance: Provenance) -> dict[str, Any]:
    inputs = {
        role: {
            "kind": header.kind,
            "series_uid": header.series_uid or None,
            "scanner": header.scanner or None,
            "n_files": len(header.files),
            "sha256": provenance.input_sha256.get(role),
        }
        for role, header in provenance.inputs.items()
    }
    return {
        "format_version": FORMAT_VERSION,
        "notice": NOTICE,
        "software": {"name": SOFTWARE, "version": __version__},
        "plugin": {"name": provenance.plugin, "version": provenance.plugin_version},
        "job_key": provenance.key,
        "image": {"name": label.name, "method": label.method, "learned": label.learned},
        "inputs": inputs,
        "settings": provenance.settings,
        "model": provenance.model and asdict(provenance.model),
        "details": provenance.details,
        "warnings": provenance.warnings,
        "replaces": provenance.replaces or None,
    }


def _json(value: object) -> str:
    return json.dumps(value, default=lambda other: dict(other) if isinstance(other, Mapping) else str(other))
