"""The QA record as the content of a TID 1500 measurement report."""

import re
from collections.abc import Iterable, Sequence

from highdicom import sr
from pydicom.sr.coding import Code

from sparsepet_clinical.dicom.marks import CODING_SCHEME, SOFTWARE
from sparsepet_clinical.dicom.uids import derived_uid
from sparsepet_clinical.dicom.values import line, paragraph
from sparsepet_clinical.qa import wording
from sparsepet_clinical.qa.record import MetricEntry, QaRecord, ReferenceEntry, RegionEntry

_UCUM = {
    "": ("1", "no units"),
    "%": ("%", "percent"),
    "mm": ("mm", "millimeter"),
    "ml": ("ml", "milliliter"),
    "s": ("s", "second"),
    "dB": ("dB", "decibel"),
    "Bq/ml": ("Bq/ml", "Becquerels/milliliter"),
    "SUVbw": ("{SUVbw}g/ml", "Standardized Uptake Value body weight"),
}
_COMMENT = Code("121106", "DCM", "Comment")
_MAX_TEXT_BYTES = 4096

_Group = sr.MeasurementsAndQualitativeEvaluations


def measurement_report(record: QaRecord) -> sr.MeasurementReport:
    """A group for the verdict, and then one for each metric, the reference and each region."""
    device = sr.DeviceObserverIdentifyingAttributes(
        derived_uid(SOFTWARE, record.software_version), name=SOFTWARE, model_name=record.plugin
    )
    groups = [_overall(record), *(_metric(record, n, metric) for n, metric in enumerate(wording.ranked(record)))]
    if record.reference:
        groups.append(_reference(record, record.reference))
    groups += [_region(record, region) for region in record.regions]
    observer = sr.ObserverContext(sr.CodedConcept("121007", "DCM", "Device"), device)
    return sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=observer),
        procedure_reported=Code("44136-0", "LN", "PET unspecified body region"),
        imaging_measurements=groups,
    )


def _overall(record: QaRecord) -> _Group:
    texts = [
        (_own("status", "Status"), wording.status(record)),
        *((_own("reason", "Reason"), reason) for reason in record.reasons),
        *((_COMMENT, text) for text in (*record.notes, *wording.cautions(record))),
        (_own("blind-spots", "What QA cannot see"), record.blind_spots),
        *((_own("series", "Series judged"), f"{i.description} ({i.purpose}): {i.series_uid}") for i in record.images),
        (_own("made-by", "Made by"), wording.makers(record)),
        *(
            (_own("input", "Input"), f"{role}: {given.series_uid or 'raw files'}, SHA-256 {given.sha256}")
            for role, given in record.inputs.items()
        ),
        (_own("settings", "Settings"), ", ".join(f"{key}={value}" for key, value in record.settings.items())),
        (_own("job-key", "Job key"), record.key),
    ]
    return _group(record, "overall", "Overall", [], record.verdict, texts)


def _metric(record: QaRecord, number: int, metric: MetricEntry) -> _Group:
    texts = [(_own("limits", "Limits"), wording.limits_text(metric)), (_COMMENT, metric.meaning)]
    if metric.value is None:
        measurements, texts = [], [(_COMMENT, "It could not be measured."), *texts]
    else:
        measurements = [_number(metric.name, metric.value, metric.unit)]
    verdict = metric.verdict if wording.is_judged(metric) else None
    return _group(record, f"metric {number}", metric.name, measurements, verdict, texts)


def _reference(record: QaRecord, reference: ReferenceEntry) -> _Group:
    units = {"ssim": "", "psnr_db": "dB", "nrmse_percent": "%", "bias_percent": "%"}
    measurements = [
        _number(f"{name.partition('_')[0]}_{side}", value, units[name])
        for side in ("before", "after")
        for name, value in getattr(reference, side) or ()
        if value is not None
    ]
    return _group(record, "reference", "Against the reference", measurements, None, [])


def _region(record: QaRecord, region: RegionEntry) -> _Group:
    measurements = [_number("volume", region.volume_ml, "ml")] + [
        _number(f"{name}_{side}", value, region.units)
        for side in ("before", "after", "reference")
        for name, value in getattr(region, side) or ()
    ]
    return _group(record, f"region {region.name}", f"Region {region.name}", measurements, None, [])


def _group(
    record: QaRecord,
    identifier: str,
    title: str,
    measurements: Sequence[sr.Measurement],
    verdict: str | None,
    texts: Iterable[tuple[Code, str]],
) -> _Group:
    judged = (
        [sr.QualitativeEvaluation(_own("verdict", "QA verdict"), _own(verdict, verdict.upper()))] if verdict else []
    )
    tracking = sr.TrackingIdentifier(derived_uid(record.key, "group", identifier), line(title).strip() or "unnamed")
    group = _Group(tracking, measurements=measurements, qualitative_evaluations=judged)
    group[0].ContentSequence.extend(
        sr.TextContentItem(name, cleaned, sr.RelationshipTypeValues.CONTAINS)
        for name, text in texts
        if (cleaned := paragraph(text, _MAX_TEXT_BYTES).strip())
    )
    return group


def _own(value: str, meaning: str) -> Code:
    return Code(str(value), CODING_SCHEME, meaning)


def _number(name: str, value: float, unit: str) -> sr.Measurement:
    """A unit that UCUM may not know becomes an annotation, which counts as one."""
    annotation = "{" + re.sub(r"[^!-\[\]-z]", "_", unit)[:60] + "}"
    ucum, meaning = _UCUM.get(unit.strip(), (annotation, line(unit).strip()))
    return sr.Measurement(_own(*[line(name).strip() or "unnamed"] * 2), value, Code(ucum, "UCUM", meaning))
