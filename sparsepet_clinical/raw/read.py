"""Loading a raw scan or a norm, in any supported format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.detect import find_raw_series
from sparsepet_clinical.raw.identify import identify
from sparsepet_clinical.raw.mu_map import read_mu_map
from sparsepet_clinical.raw.own_norm import with_own_norm
from sparsepet_clinical.raw.parts import MAPS, Part
from sparsepet_clinical.raw.petric import read_petric
from sparsepet_clinical.raw.raw_file import RawFile
from sparsepet_clinical.raw.raw_set import RawSet, open_raw_set
from sparsepet_clinical.raw.siemens.listmode import read_listmode
from sparsepet_clinical.raw.siemens.norm import read_norm
from sparsepet_clinical.raw.siemens.sinogram import read_sinogram
from sparsepet_clinical.raw.stir_terms import with_plain_terms
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.detector import check_norm, with_detector_terms
from sparsepet_clinical.tomography.norm import Norm

Window = tuple[float, float] | None


def find_scans(path: Path) -> list[Path]:
    """The emission files of the raw scans at or under `path`, one for each bed. A faulty scan, or none, is an error."""
    return [header.files[0] for header in _found(path)[0]]


def scan_files(path: Path) -> tuple[Path, ...]:
    """The files of the one scan that a file, or a folder, holds."""
    (first, *others), series = _found(path)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} raw scans or beds. Name the header or folder of one.")
    return with_own_norm(first, series).files


def raw_series_at(path: Path) -> list[SeriesHeader]:
    """Those of a file, or of the files under a folder. Zips and containers are not opened."""
    return find_raw_series(path.rglob("*") if path.is_dir() else [path])


def _found(path: Path) -> tuple[list[SeriesHeader], list[SeriesHeader]]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    series = raw_series_at(path)
    emissions = [header for header in series if header.kind is SeriesKind.RAW_EMISSION]
    if not emissions:
        raise InputError(f"{path} holds no raw scan: no list mode or sinogram from STIR, Siemens, GE or PETSIRD.")
    if problem := next((header.problem for header in emissions if header.problem), None):
        raise InputError(problem)
    return emissions, series


def read_acquisition(source: Path | str | Sequence[Path], window_s: Window = None) -> Acquisition:
    """Read the scan that a folder, a file or a list of its files holds, or a window of its list in seconds."""
    raw_set = open_raw_set(scan_files(Path(source)) if isinstance(source, Path | str) else source)
    return with_detector_terms(decode(raw_set, window_s))


def decode(raw_set: RawSet, window_s: Window = None) -> Acquisition:
    """The scan with its own norm and maps, of which no factors or additive term are made yet."""
    emission, companions = raw_set.emission, raw_set.companions
    scan = _counts(raw_set, window_s)
    if norm := _norm(companions):
        check_norm(norm, scan.geometry.scanner)
    maps = tuple(read_mu_map(companions[part].interfile, scan.info.bed_mm) for part in MAPS if part in companions)
    scan = replace(scan, norm=norm or scan.norm, mu_maps=maps, info=emission.restated(scan.info))
    return with_plain_terms(scan, companions)


def decode_norm(files: Sequence[Path]) -> Norm:
    parts = {each.part: each for each in filter(None, map(identify, files))}
    for each in parts.values():
        each.check()
    if (norm := _norm(parts)) is None:
        raise InputError("The series holds no norm.")
    return norm


def _counts(raw_set: RawSet, window_s: Window) -> Acquisition:
    emission = raw_set.emission
    if emission.part is Part.LIST_MODE:
        return read_listmode(emission.interfile, window_s)
    if emission.part is Part.PETSIRD:
        from sparsepet_clinical.raw.petsird.read import read_petsird

        return read_petsird(emission.payload, window_s)
    if emission.header is None:
        from sparsepet_clinical.raw.ge.read import read_rdf

        return read_rdf(emission.payload, window_s)
    if window_s:
        raise emission.header.error("is a sinogram, which does not say when its counts came. A window needs list mode.")
    if emission.part is Part.SIEMENS_SINOGRAM:
        return read_sinogram(emission.header)
    terms = {part: each.header for part, each in raw_set.companions.items()}
    return read_petric(emission.header, terms.get(Part.FACTORS), terms.get(Part.ADDITIVE))


def _norm(parts: Mapping[Part, RawFile]) -> Norm | None:
    if file := parts.get(Part.NORM):
        norm = read_norm(file.interfile)
    elif file := parts.get(Part.GE_NORM):
        from sparsepet_clinical.raw.ge.norm import read_rdf_norm

        geometric = parts.get(Part.GE_GEOMETRIC)
        norm = read_rdf_norm(file.payload, geometric.payload if geometric else None)
    else:
        return None
    return replace(norm, acquired=file.info.start or norm.acquired)
