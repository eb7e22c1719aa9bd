"""Where things lie in a job's folder."""

from pathlib import Path

from sparsepet_clinical.qa.record import RECORD_NAME, QaRecord

_RESULT = "image"
_HELD = "held"


def folder_name(image_name: str, *, is_result: bool, held: bool) -> str:
    if is_result:
        return _HELD if held else _RESULT
    return f"{_HELD}-{image_name}" if held else image_name


def is_reserved(image_name: str) -> bool:
    """Whether a further series of this name would pass for the result, or for a held series."""
    return image_name == _RESULT or _names_held(image_name)


def is_series_folder(folder: Path) -> bool:
    """Whether `folder` is one of a finished job's series."""
    return (folder.parent / RECORD_NAME).is_file()


def is_held_folder(folder: Path) -> bool:
    return _names_held(folder.name) and is_series_folder(folder)


def deliverable_files(job_folder: Path, record: QaRecord) -> list[Path]:
    """The DICOM files that the gate lets out."""
    folders = (job_folder / image.folder for image in record.images if not image.held)
    return [path for folder in folders for path in sorted(folder.iterdir())]


def _names_held(name: str) -> bool:
    return name.partition("-")[0] == _HELD
