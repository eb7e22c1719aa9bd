"""Loading a raw series: bare files, a vendor's DICOM object, or our container."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydicom import Dataset

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.raw_unpack import read_container_header, unpack_container
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.failure import explain, without_words
from sparsepet_clinical.pipeline.raw_identity import with_position
from sparsepet_clinical.plugin.contract import Progress
from sparsepet_clinical.raw.detect import find_raw_sets
from sparsepet_clinical.raw.petric import ADDITIVE, FACTORS, PROMPTS

if TYPE_CHECKING:
    from sparsepet_clinical.tomography.acquisition import Acquisition

_STANDARD_STEMS = {Path(name).stem for name in (PROMPTS, FACTORS, ADDITIVE)}


def load_acquisition(header: SeriesHeader, scratch: Path, progress: Progress) -> "Acquisition":
    identity = raw_identity_of(header)
    if identity is None:
        return _read_raw_set(header, progress)
    files = unpack_container(header.files, Path(tempfile.mkdtemp(dir=scratch)), progress)
    try:
        raw_sets = find_raw_sets(files)
        if len(raw_sets) != 1:
            raise InputError(f"The raw container holds {len(raw_sets)} scans that can be read, and needs one.")
        acquisition = _read_raw_set(raw_sets[0], progress)
    except Exception as error:  # Scanners name raw files after the patient, and the node logs the cause.
        raise InputError(without_words(explain(error), {path.stem for path in files} - _STANDARD_STEMS)) from None
    return replace(acquisition, info=with_position(acquisition.info, identity))


def _read_raw_set(header: SeriesHeader, progress: Progress) -> "Acquisition":
    from sparsepet_clinical.raw.read import read_acquisition  # It loads torch, which images do not need.

    if header.problem:
        raise InputError(header.problem)
    progress("Reading raw data", 0, 1)
    return read_acquisition(header.files)


def raw_identity_of(header: SeriesHeader) -> Dataset | None:
    return read_container_header(header.files[0]) if header.series_uid else None
