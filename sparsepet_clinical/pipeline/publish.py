"""Writing a result as DICOM series, with the record of its QA."""

from dataclasses import replace
from pathlib import Path

from sparsepet_clinical import __version__
from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.pet_source import RawSource, Timing
from sparsepet_clinical.dicom.provenance import NOTICE, Label, ModelRecord, Provenance
from sparsepet_clinical.dicom.scan import describe_series
from sparsepet_clinical.dicom.write_pet import write_pet
from sparsepet_clinical.pipeline.gate import gate
from sparsepet_clinical.pipeline.job import Job
from sparsepet_clinical.pipeline.layout import folder_name
from sparsepet_clinical.pipeline.load import Loaded
from sparsepet_clinical.pipeline.reports import images_to_show, report_entries, write_reports
from sparsepet_clinical.pipeline.yardsticks import Measurer, Measures
from sparsepet_clinical.plugin.contract import Plugin, Progress
from sparsepet_clinical.plugin.result import Image, Orientation, Purpose, Result
from sparsepet_clinical.qa.record import ImageEntry, InputEntry, ModelEntry, QaRecord
from sparsepet_clinical.qa.verdict import Verdict
from sparsepet_clinical.qa.wording import BLIND_SPOTS, UNCALIBRATED, UNVERIFIED


def publish(
    job: Job, plugin: Plugin, result: Result, loaded: Loaded, measurer: Measurer, folder: Path, progress: Progress
) -> QaRecord:
    """Fill the empty `folder`. The primary input lends the series their identity."""
    primary, orientation = loaded.primary, loaded.orientation(result.orientation)
    doubt = UNVERIFIED if result.orientation or primary.header.unverified else UNCALIBRATED
    warnings = [*[doubt] * (orientation is Orientation.UNVERIFIED), *job.warnings, *loaded.warnings]
    judgement = gate(result, list(dict.fromkeys(warnings)), job.limits, plugin.metric_names)
    source = loaded.source(orientation)
    model = result.model and ModelEntry(
        name=result.model.manifest.name,
        sha256=result.model.sha256,
        trained_on_simulation=result.model.manifest.trained_on_simulation,
    )
    provenance = Provenance(
        key=job.key,
        plugin=plugin.name,
        plugin_version=plugin.version,
        inputs=job.inputs,
        input_sha256=job.input_sha256,
        settings=job.settings,
        model=ModelRecord(**model.model_dump()) if model else None,
        details=result.details,
        warnings=judgement.reasons,
        replaces=job.replaces,
    )
    images = []
    for done, image in enumerate(sorted(result.images, key=lambda image: list(Purpose).index(image.purpose))):
        progress("Writing DICOM", done, len(result.images))
        images.append(_write_image(image, judgement.verdict, source, orientation, provenance, folder))

    shown, measures = images_to_show(result, primary), Measures()
    if measurer.has_work:
        progress("Measuring", 0, 1)
        written = describe_series(sorted((folder / images[0].folder).iterdir()))
        measures = measurer.measure(shown.before and shown.before[1], shown.after[1], written)
    record = QaRecord(
        verdict=judgement.verdict,
        reasons=judgement.reasons,
        key=job.key,
        plugin=plugin.name,
        plugin_version=plugin.version,
        software_version=__version__,
        notice=NOTICE,
        blind_spots=BLIND_SPOTS,
        orientation=orientation and orientation.value,
        identified=bool(primary.header.patient.id),
        inputs={role: _input_entry(header, job.input_sha256[role]) for role, header in job.inputs.items()},
        settings=job.settings,
        model=model,
        details=dict(result.details),
        metrics=judgement.metrics,
        notes=result.notes,
        images=tuple(images),
        reports=report_entries(job.key),
        replaces=job.replaces,
        reference=measures.reference,
        regions=measures.regions,
    )
    progress("Writing reports", 0, 1)
    shown = replace(shown, reference=measures.placed_reference, in_regions=measures.in_regions)
    write_reports(record, shown, result, folder)
    return record


def _write_image(
    image: Image,
    verdict: Verdict,
    source: SeriesHeader | RawSource,
    orientation: Orientation | None,
    provenance: Provenance,
    folder: Path,
) -> ImageEntry:
    is_fallback = image.purpose is Purpose.FALLBACK
    held = verdict is Verdict.FAIL and not is_fallback
    name = folder_name(image.name, is_result=image.purpose is Purpose.RESULT, held=held)
    unverified = orientation is Orientation.UNVERIFIED
    label = Label(image.name, image.description, image.method, image.learned, image.corrections, unverified)
    if isinstance(source, RawSource):
        timings = tuple(Timing(time.start, time.duration_s, time.decay_factor) for time in image.times)
        source = replace(source, decay_reference=image.decay_reference, timings=timings)
    own = replace(provenance, model=None) if is_fallback else provenance
    return ImageEntry(
        name=image.name,
        purpose=image.purpose,
        description=image.description,
        method=image.method,
        learned=image.learned,
        units=image.volume.units,
        series_uid=write_pet(folder / name, image.volume, source, label, own).series_uid,
        folder=name,
        held=held,
    )


def _input_entry(header: SeriesHeader, sha256: str) -> InputEntry:
    return InputEntry(
        kind=header.kind,
        study_uid=header.study_uid,
        series_uid=header.series_uid,
        n_files=len(header.files),
        sha256=sha256,
        acquired=f"{header.acquired:%Y-%m-%d %H:%M}" if header.acquired else "",
    )
