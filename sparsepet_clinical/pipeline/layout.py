"""Where things lie in a job's folder."""

from collections.abc import Iterable
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.qa.record import RECORD_NAME, QaRecord, SeriesEntry, read_record

_RESULT = "image"
_HELD = "held"


def folder_name(image_name: str, *, is_result: bool, held: bool) -> str:
    if is_result:
        return _HELD if held else _RESULT
    return f"{_HELD}-{image_name}" if held else image_name


def is_reserved(image_name: str) -> bool:
    """Whether a further series of this name would pass for the result, or for a held series."""
    return image_name == _RESULT or _names_held(image_name)


def is_held_back(header: SeriesHeader, given: Iterable[Path]) -> bool:
    """Whether QA held the series, and none of the user's paths is its own folder or one of its files."""
    folder = _series_folder(header)
    return folder is not None and _names_held(folder.name) and not _any_within(given, folder)


def is_earlier_output(header: SeriesHeader, given: Iterable[Path], out: Path) -> bool:
    """Whether the series was found only because `out` lies inside one of the user's paths."""
    folder = _series_folder(header)
    return folder is not None and folder.parent.parent == out.resolve() and not _any_within(given, folder.parent)


def read_finished(job_folder: Path) -> QaRecord:
    """The record of a job whose series are all still there."""
    record = read_record(job_folder)
    for series in record.series:
        if not series_files(job_folder, series):
            raise InputError(f"{job_folder} has lost {series.folder}/. Move the folder away to run the job again.")
    return record


def series_files(job_folder: Path, series: SeriesEntry) -> list[Path]:
    return sorted((job_folder / series.folder).glob("*.dcm"))


def _series_folder(header: SeriesHeader) -> Path | None:
    """Where the series really lies, if that is in a finished job's folder."""
    folder = header.files[0].resolve().parent
    return folder if (folder.parent / RECORD_NAME).is_file() else None


def _any_within(paths: Iterable[Path], folder: Path) -> bool:
    return any(path.resolve().is_relative_to(folder) for path in paths)


def _names_held(name: str) -> bool:
    return name.partition("-")[0] == _HELD
