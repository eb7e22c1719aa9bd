"""Loading a raw scan in any supported format."""

from collections.abc import Sequence
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.detect import find_raw_sets
from sparsepet_clinical.raw.mmr_listmode import read_listmode
from sparsepet_clinical.raw.petric import read_petric
from sparsepet_clinical.raw.raw_set import Part, open_raw_set
from sparsepet_clinical.tomography.acquisition import Acquisition


def scan_files(path: Path) -> tuple[Path, ...]:
    """The files of the one scan that a header, or a folder, holds."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    found = find_raw_sets(filter(Path.is_file, path.iterdir()) if path.is_dir() else [path])
    if len(found) != 1:
        raise InputError(
            f"{path} holds {len(found)} raw scans. Name one scan's header, or a folder with one scan."
        )
    if found[0].problem:
        raise InputError(found[0].problem)
    return found[0].files


def read_acquisition(source: Path | str | Sequence[Path]) -> Acquisition:
    """Read the scan that a folder, a header or a list of its files holds."""
    raw_set = open_raw_set(scan_files(Path(source)) if isinstance(source, Path | str) else source)
    companions = raw_set.companions
    if raw_set.part is Part.LIST_MODE:
        return read_listmode(raw_set.emission, companions.get(Part.NORM))
    return read_petric(raw_set.emission, companions.get(Part.FACTORS), companions.get(Part.ADDITIVE))
