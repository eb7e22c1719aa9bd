"""Digests of contents, which stay the same when files are moved or sent."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
from pydicom.filereader import read_dataset, read_preamble

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.models.manifest import file_sha256


def dataset_sha256(path: Path) -> str:
    """A DICOM file's digest without its file meta information, which every receiver writes anew."""
    with path.open("rb") as file:
        if read_preamble(file, force=True) is not None:
            read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag.group != 2)
        return hashlib.file_digest(file, "sha256").hexdigest()


def series_sha256(header: SeriesHeader, dicom_digest: Callable[[Path], str]) -> str:
    """Raw files refer to each other by name, so their names count. Those of DICOM files do not."""
    if header.series_uid:
        return combine(dicom_digest(path) for path in header.files)
    with ThreadPoolExecutor() as pool:
        return combine(pool.map(lambda path: file_sha256(path) + path.name, header.files))


def tree_sha256(path: Path) -> str:
    """The digest of a file, or of the names and contents under a folder."""
    if path.is_file():
        return file_sha256(path)
    files = (file for file in path.rglob("*") if file.is_file())
    return combine(file_sha256(file) + file.relative_to(path).as_posix() for file in files)


def value_sha256(value: object) -> str:
    """The digest of arrays, and of the dataclasses, sequences and mappings that hold them."""
    if isinstance(value, np.ndarray):
        parts = [f"{value.dtype}{value.shape}", hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
    elif is_dataclass(value):
        parts = [value_sha256(getattr(value, each.name)) for each in fields(value)]
    elif isinstance(value, Mapping | list | tuple):
        parts = list(map(value_sha256, value.items() if isinstance(value, Mapping) else value))
    else:
        parts = [repr(value)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def combine(parts: Iterable[str]) -> str:
    """One digest of many, whatever their order."""
    return hashlib.sha256(os.fsencode("\0".join(sorted(parts)))).hexdigest()
