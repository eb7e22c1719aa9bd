"""An operator's release of a result that QA held."""

from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.layout import folder_name, read_finished
from sparsepet_clinical.qa.record import RECORD_NAME, ImageEntry, QaRecord, ReleaseEntry, read_record, write_record
from sparsepet_clinical.qa.report import REPORT_NAME, with_new_status
from sparsepet_clinical.staging import PARTIAL_PREFIX, scratch_folder, sync


def release(folder: str | Path, reason: str, operator: str, *, by_node: bool = False) -> QaRecord:
    """Record the decision, and then move the held series to where those of a passed job lie.

    No DICOM file changes. A release that was cut short is finished, and keeps its first reason.
    Only a result that is held `by_node` may be one that merely has an unverified orientation.
    """
    folder = Path(folder)
    if not reason.strip():
        raise InputError("A release needs a reason, which is kept with the result.")
    if not (folder / RECORD_NAME).is_file():
        raise InputError(f"{folder} is not a job's folder: it has no {RECORD_NAME}.")
    with FileLock(folder.resolve().parent / f"{PARTIAL_PREFIX}release.lock"):
        record = read_record(folder)
        if record.verdict != "fail" and not (by_node and record.orientation == "unverified"):
            raise InputError(f"Nothing is held in {folder}: its verdict is {record.verdict}.")
        if record.release is None:
            entry = ReleaseEntry(
                operator=operator, time=datetime.now(UTC).replace(microsecond=0), reason=reason.strip()
            )
            images = tuple(map(_released, read_finished(folder).images))
            record = record.model_copy(update={"release": entry, "images": images})
        elif not (folder / _name(record.result, held=True)).exists():
            raise InputError(f"The result in {folder} was released on {record.release.time:%Y-%m-%d}.")
        _rewrite(record, folder)
        # The result goes last, so that its held folder shows an unfinished release.
        for image in sorted(record.images, key=lambda image: image.purpose == "result"):
            if image.purpose != "fallback" and (held := folder / _name(image, held=True)).exists():
                held.rename(folder / image.folder)
        sync(folder)
    return record


def _name(image: ImageEntry, *, held: bool) -> str:
    return folder_name(image.name, is_result=image.purpose == "result", held=held)


def _released(image: ImageEntry) -> ImageEntry:
    return image.model_copy(update={"held": False, "folder": _name(image, held=False)})


def _rewrite(record: QaRecord, folder: Path) -> None:
    with scratch_folder(folder) as scratch:
        write_record(record, scratch)
        if (folder / REPORT_NAME).exists():
            page = with_new_status((folder / REPORT_NAME).read_text(encoding="utf-8"), record)
            (scratch / REPORT_NAME).write_text(page, encoding="utf-8")
        for path in sorted(scratch.iterdir()):
            sync(path)
            path.replace(folder / path.name)
    sync(folder)
