"""Everything that is made from a job's QA record."""

from pathlib import Path

import numpy as np

from sparsepet_clinical.dicom.uids import derived_uid
from sparsepet_clinical.dicom.write_reports import ReportWriter
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.pipeline.layout import series_files
from sparsepet_clinical.plugin.result import Input, Purpose, Result
from sparsepet_clinical.qa.panels import Shown, draw_panels
from sparsepet_clinical.qa.record import QaRecord, ReportEntry, write_record
from sparsepet_clinical.qa.report import write_report
from sparsepet_clinical.qa.structured_report import measurement_report
from sparsepet_clinical.qa.summary import draw_summary


def report_entries(key: str) -> tuple[ReportEntry, ...]:
    """The structured report and the summary. No image's name has an underscore, so none can clash."""
    return tuple(
        ReportEntry(name=name, series_uid=derived_uid(key, "series", name), folder=name)
        for name in ("qa_report", "qa_summary")
    )


def images_to_show(result: Result, primary: Input) -> Shown:
    """What came before the result is its fallback, or else the input, where either is in the same units."""
    [after] = (image for image in result.images if image.purpose is Purpose.RESULT)
    earlier = [(image.description, image.volume) for image in result.images if image.purpose is Purpose.FALLBACK]
    if isinstance(primary.data, Volume):
        earlier.append(("The input", primary.data))
    before = next((one for one in earlier if one[1].units is after.volume.units), None)
    others = [
        (image.description, image.volume)
        for image in result.images
        if image is not after and not (before and image.volume is before[1])
    ]
    return Shown(
        after=(after.description, after.volume), before=before, significance=result.significance, others=others
    )


def write_reports(record: QaRecord, shown: Shown, result: Result, folder: Path) -> None:
    """`folder` already holds the images."""
    panels = draw_panels(shown, at_worst=record.verdict != "pass")
    write_record(record, folder)
    write_report(record, panels, result.figures, folder)
    image = next(series for series in record.series if series.purpose == "result")
    writer = ReportWriter(series_files(folder, image)[0], record.replaces)
    document, picture = record.reports
    title = f"QA {record.verdict.upper()}"
    content, rgb = measurement_report(record)[0], np.asarray(draw_summary(record, panels))
    writer.write_document(folder / document.folder, document.series_uid, f"{title} report, {record.plugin}", content)
    writer.write_picture(folder / picture.folder, picture.series_uid, f"{title} summary, {record.plugin}", rgb)
