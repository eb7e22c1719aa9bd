"""Everything under some paths, as series: DICOM and raw files alike."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.instance import read_instance
from sparsepet_clinical.dicom.recognise import Overrides
from sparsepet_clinical.dicom.scan import Found, Unreadable, scan
from sparsepet_clinical.raw.detect import find_raw_series


def gather(paths: Iterable[Path], scratch: Path, *, overrides: Overrides | None = None) -> Found:
    """Like `scan`, with sets of raw files moved from `other_files` to `series`, and vendors' objects looked into."""
    found = scan(paths, scratch, overrides=overrides)
    wrapped = [path for header in found.series if header.is_wrapped for path in header.files]
    known_not_raw = {path for header in found.series if not header.is_wrapped for path in header.files}
    raw_sets = find_raw_series([*found.other_files, *wrapped], known_not_raw)
    described = {header.files[0] for header in raw_sets}
    rest = [
        replace(header, kind=SeriesKind.OTHER) if header.is_wrapped else header
        for header in found.series
        if header.files[0] not in described
    ]
    taken = {path for header in raw_sets for path in header.files}
    others = tuple(path for path in found.other_files if path not in taken)
    return replace(found, series=(*rest, *raw_sets), other_files=others)


def with_damaged_files(found: Found) -> Found:
    """Count as unreadable a series that is too damaged to tell its kind, which no plugin would take or report."""
    series, unreadable = [], list(found.unreadable)
    for header in found.series:
        suspects = header.files if header.problem and header.kind is SeriesKind.OTHER else ()
        if damaged := next((path for path in suspects if read_instance(path).damage), None):
            unreadable.append(Unreadable(damaged, str(header.problem)))
        else:
            series.append(header)
    return replace(found, series=tuple(series), unreadable=tuple(unreadable))


def series_label(found: Found, header: SeriesHeader) -> str:
    """How the user can tell which series is meant."""
    if header.series_uid and not header.is_wrapped:
        return f"{header.modality} series {header.series_uid}"
    return found.origin(header.files[0])
