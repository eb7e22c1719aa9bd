"""Everything under some paths, as series: DICOM and raw files alike."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.recognise import Overrides
from sparsepet_clinical.dicom.scan import Found, scan
from sparsepet_clinical.raw.detect import find_raw_sets


def gather(paths: Iterable[Path], scratch: Path, *, overrides: Overrides | None = None) -> Found:
    """Like `scan`, with sets of raw files moved from `other_files` to `series`."""
    found = scan(paths, scratch, overrides=overrides)
    raw_sets = find_raw_sets(found.other_files)
    taken = {path for header in raw_sets for path in header.files}
    others = tuple(path for path in found.other_files if path not in taken)
    in_doubt = {each.path.parent for each in found.unreadable if each.path.suffix.lower() != ".zip"}
    series = (_doubted(header) if header.files[0].parent in in_doubt else header for header in found.series)
    return replace(found, series=(*series, *raw_sets), other_files=others)


def _doubted(header: SeriesHeader) -> SeriesHeader:
    """Without a count, the loss of a first or last slice leaves no gap to see."""
    if header.problem or header.n_expected:
        return header
    return replace(header, problem="An unreadable file in its folder may be one of its slices. Mend or remove it.")


def series_label(found: Found, header: SeriesHeader) -> str:
    """How the user can tell which series is meant."""
    if header.series_uid:
        return f"{header.modality} series {header.series_uid}"
    return found.origin(header.files[0])
