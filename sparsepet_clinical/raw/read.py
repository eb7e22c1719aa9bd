"""Loading a raw scan in any supported format."""

from collections.abc import Sequence
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.detect import find_raw_sets
from sparsepet_clinical.raw.mmr_listmode import read_listmode
from sparsepet_clinical.raw.petric import read_petric
from sparsepet_clinical.raw.raw_set import Part, open_raw_set
from sparsepet_clinical.tomography.acquisition import Acquisition


def find_scans(path: Path) -> list[Path]:
    """The emission headers of the raw scans at or under `path`. A faulty scan, or none, is an error."""
    return [files[0] for files in _file_sets(path)]


def scan_files(path: Path) -> tuple[Path, ...]:
    """The files of the one scan that a header, or a folder, holds."""
    first, *others = _file_sets(path)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} raw scans. Name one scan's header or folder.")
    return first


def _file_sets(path: Path) -> list[tuple[Path, ...]]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    found = find_raw_sets(filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path])
    if not found:
        raise InputError(f"{path} holds no raw scan: no STIR sinogram header and no mMR list-mode header.")
    for series in found:
        if series.problem:
            raise InputError(series.problem)
    return [series.files for series in found]


def read_acquisition(source: Path | str | Sequence[Path]) -> Acquisition:
    """Read the scan that a folder, a header or a list of its files holds."""
    raw_set = open_raw_set(scan_files(Path(source)) if isinstance(source, Path | str) else source)
    companions = raw_set.companions
    if raw_set.part is Part.LIST_MODE:
        return read_listmode(raw_set.emission, companions.get(Part.NORM))
    return read_petric(raw_set.emission, companions.get(Part.FACTORS), companions.get(Part.ADDITIVE))
