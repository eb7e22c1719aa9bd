"""Loading a raw series: bare files, a vendor's DICOM object, or our container."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.pet_source import RawSource
from sparsepet_clinical.dicom.raw_container import read_chunk_info
from sparsepet_clinical.dicom.raw_unpack import read_container_header, unpack_container
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.failure import explain, without_words
from sparsepet_clinical.pipeline.raw_identity import with_position
from sparsepet_clinical.plugin.contract import Progress
from sparsepet_clinical.raw.detect import find_raw_series
from sparsepet_clinical.raw.identify import identify
from sparsepet_clinical.raw.own_norm import with_own_norm
from sparsepet_clinical.tomography.scan_info import ScanInfo

if TYPE_CHECKING:
    from sparsepet_clinical.tomography.acquisition import Acquisition
    from sparsepet_clinical.tomography.norm import Norm

Loaded = TypeVar("Loaded")

_PLAIN_STEMS = {"prompts", "mult_factors", "additive_term", "list", "norm", "mu_map", "hardware_map"}


def load_acquisition(
    header: SeriesHeader, scratch: Path, progress: Progress, window_s: tuple[float, float] | None = None
) -> "Acquisition":
    """One bed. A container is unpacked under `scratch`."""
    from sparsepet_clinical.raw.read import read_acquisition  # It loads what images do not need.

    scan = with_files(header, scratch, progress, lambda files: read_acquisition(files, window_s))
    info = replace(scan.info, n_beds=scan.info.n_beds or header.n_beds)
    if is_container(header):
        info = with_position(info, read_container_header(header.files[0]))
    return replace(scan, info=info)


def load_norm(header: SeriesHeader, scratch: Path, progress: Progress) -> "Norm":
    from sparsepet_clinical.raw.read import decode_norm

    return with_files(header, scratch, progress, decode_norm)


def raw_source(header: SeriesHeader) -> RawSource:
    """What the series' headers say of its scan, and whose it is. Bare files name nobody."""
    if is_container(header):
        identity = read_container_header(header.files[0])
        chunk = read_chunk_info(identity)
        info = chunk.contents.info if chunk and chunk.contents else ScanInfo(start=header.acquired)
        return RawSource(with_position(info, identity), identity)
    if (file := identify(header.files[0])) is None:
        raise InputError(f"{header.files[0].name} is no longer a raw file.")
    return RawSource(file.origin.info, file.identity)


def is_container(header: SeriesHeader) -> bool:
    """Of a raw series."""
    return bool(header.series_uid) and not header.is_wrapped


def with_files(
    header: SeriesHeader, scratch: Path, progress: Progress, read: Callable[[Sequence[Path]], Loaded]
) -> Loaded:
    if header.problem:
        raise InputError(header.problem)
    if not is_container(header):
        progress("Reading raw data", 0, 1)
        return read(header.files)
    files = unpack_container(header.files, Path(tempfile.mkdtemp(dir=scratch)), progress)
    try:
        series = find_raw_series(files)
        found = [one for one in series if one.kind is header.kind]
        if len(found) != 1:
            raise InputError(f"The raw container holds {len(found)} scans that can be read, and needs one.")
        return with_files(with_own_norm(found[0], series), scratch, progress, read)
    except Exception as error:  # Scanners name raw files after the patient, and the node logs the cause.
        raise InputError(without_words(explain(error), {path.stem for path in files} - _PLAIN_STEMS)) from None
