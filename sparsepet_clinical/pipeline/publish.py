"""Writing a result as DICOM series, `qa.json` and `report.html`."""

from pathlib import Path

from sparsepet_clinical import __version__
from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.pet_source import RawSource
from sparsepet_clinical.dicom.provenance import NOTICE, Label, ModelRecord, Provenance
from sparsepet_clinical.dicom.write_pet import write_pet
from sparsepet_clinical.pipeline.gate import gate
from sparsepet_clinical.pipeline.job import Job
from sparsepet_clinical.pipeline.layout import folder_name
from sparsepet_clinical.plugin.contract import Plugin, Progress
from sparsepet_clinical.plugin.result import Purpose, Result
from sparsepet_clinical.qa.record import ImageEntry, InputEntry, ModelEntry, QaRecord, write_record
from sparsepet_clinical.qa.report import write_report
from sparsepet_clinical.qa.verdict import Verdict


def publish(
    job: Job, plugin: Plugin, result: Result, source: SeriesHeader | RawSource, folder: Path, progress: Progress
) -> QaRecord:
    """Fill the empty `folder`. `source` lends the series their identity."""
    judgement = gate(result, job.warnings, job.limits, plugin.metric_names)
    verdict, reasons = judgement.verdict, judgement.reasons
    model = result.model and ModelEntry(
        name=result.model.manifest.name,
        sha256=result.model.sha256,
        trained_on_simulation=result.model.manifest.trained_on_simulation,
    )
    images = []
    for done, image in enumerate(sorted(result.images, key=lambda image: list(Purpose).index(image.purpose))):
        progress("Writing DICOM", done, len(result.images))
        is_fallback = image.purpose is Purpose.FALLBACK
        held = verdict is Verdict.FAIL and not is_fallback
        name = folder_name(image.name, is_result=image.purpose is Purpose.RESULT, held=held)
        label = Label(image.name, image.description, image.method, image.learned, image.corrections)
        provenance = Provenance(
            key=job.key,
            plugin=plugin.name,
            plugin_version=plugin.version,
            inputs=job.inputs,
            input_sha256=job.input_sha256,
            settings=job.settings,
            model=ModelRecord(**model.model_dump()) if model and not is_fallback else None,
            details=result.details,
            warnings=reasons,
        )
        (folder / name).mkdir()
        written = write_pet(folder / name, image.volume, source, label, provenance)
        images.append(
            ImageEntry(
                name=image.name,
                purpose=image.purpose,
                description=image.description,
                method=image.method,
                learned=image.learned,
                units=image.volume.units,
                series_uid=written.series_uid,
                folder=name,
                held=held,
            )
        )

    record = QaRecord(
        verdict=verdict,
        reasons=reasons,
        key=job.key,
        plugin=plugin.name,
        plugin_version=plugin.version,
        software_version=__version__,
        notice=NOTICE,
        identified=bool(job.inputs[plugin.roles[0].name].patient.id),
        inputs={role: _input_entry(header, job.input_sha256[role]) for role, header in job.inputs.items()},
        settings=job.settings,
        model=model,
        details=dict(result.details),
        metrics=judgement.metrics,
        notes=result.notes,
        images=tuple(images),
    )
    write_record(record, folder)
    write_report(record, {image.name: image.volume for image in result.images}, result.figures, folder)
    return record


def _input_entry(header: SeriesHeader, sha256: str) -> InputEntry:
    return InputEntry(
        kind=header.kind,
        study_uid=header.study_uid,
        series_uid=header.series_uid,
        n_files=len(header.files),
        sha256=sha256,
    )
