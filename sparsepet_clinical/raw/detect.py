"""Finding raw scans among files, from their headers alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.petric import ADDITIVE, FACTORS, PROMPTS
from sparsepet_clinical.raw.raw_set import COMPANIONS, Part, open_raw_set, part_of
from sparsepet_clinical.raw.study_keys import scan_info
from sparsepet_clinical.tomography.scan_info import ScanInfo

_DESCRIPTIONS = {
    Part.STIR_PROMPTS: "STIR sinogram",
    Part.LIST_MODE: "Siemens list mode",
    Part.SIEMENS_SINOGRAM: "Siemens sinogram",
}


def find_raw_sets(files: Iterable[Path]) -> list[SeriesHeader]:
    """A series for each emission header among `files`, with the files in its folder that belong to it."""
    by_folder = defaultdict(set)
    for path in files:
        by_folder[path.parent].add(path)
    return [series for folder in sorted(by_folder) for series in _folder_sets(folder, by_folder[folder])]


def read_scan_info(files: Sequence[Path]) -> ScanInfo:
    return scan_info(open_raw_set(files).emission)


def _folder_sets(folder: Path, given: set[Path]) -> Iterator[SeriesHeader]:
    parts: dict[Path, Part | None] = {}
    for path in sorted(given):
        try:
            parts[path] = part_of(path)
        except InputError as error:
            yield _series((path,), "Interfile", problem=str(error))
    emissions = {path: part for path, part in parts.items() if part in COMPANIONS}
    if not emissions:
        return
    parts |= {path: part_of(path) for path in sorted(folder.iterdir()) if path not in given and path.is_file()}
    sinograms = [path.name.lower() for path, part in parts.items() if part is Part.STIR_PROMPTS]
    for path, part in emissions.items():
        companions = [other for other, found in parts.items() if found in COMPANIONS[part]]
        is_other_sinogram = part is Part.STIR_PROMPTS and path.name.lower() != PROMPTS
        if is_other_sinogram and any(other.name.lower() == PROMPTS for other in emissions):
            continue  # A PETRIC folder's further sinograms are randoms, scatter and the like.
        try:
            if is_other_sinogram and companions and len(sinograms) > 1:
                raise InputError(
                    f"{companions[0].name} could belong to several sinograms. "
                    f"Put each scan in a folder of its own, or call the one that it belongs to {PROMPTS}."
                )
            if part is Part.STIR_PROMPTS:
                _check_no_orphan(folder)
            raw_set = open_raw_set([path, *companions])
            yield _series(raw_set.files, _DESCRIPTIONS[part], raw_set.check(), scan_info(raw_set.emission))
        except InputError as error:
            yield _series((path,), _DESCRIPTIONS[part], problem=str(error))


def _check_no_orphan(folder: Path) -> None:
    """Going on without a correction whose header was lost would give a plausible but wrong image."""
    for header in (folder / FACTORS, folder / ADDITIVE):
        if header.with_suffix(".s").exists() and not header.exists():
            raise InputError(f"{header.stem}.s has no {header.name}. Restore the header, or remove the data file.")


def _series(
    files: tuple[Path, ...],
    description: str,
    scanner: str = "",
    info: ScanInfo | None = None,
    problem: str | None = None,
) -> SeriesHeader:
    info = info or ScanInfo()
    return SeriesHeader(
        kind=SeriesKind.RAW_EMISSION,
        files=files,
        modality="PT",
        description=description,
        scanner=scanner,
        acquired=info.start,
        tracer=info.tracer or "",
        problem=problem,
    )
