"""Reading the raw files back out of a container series."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from pydicom import Dataset, dcmread

from sparsepet_clinical.dicom.raw_archive import extract_archive
from sparsepet_clinical.dicom.raw_container import ChunkInfo, missing_chunks, read_chunk_info, take_payload
from sparsepet_clinical.errors import InputError


def read_container_header(path: Path) -> Dataset:
    """An instance with its payload left on disk."""
    return dcmread(path, defer_size="64 KB")


def unpack_container(files: Iterable[Path], folder: Path, progress: Callable[[str, int, int], None]) -> list[Path]:
    """Check every chunk, and write the raw files into the empty `folder`."""
    chunks = {_chunk_info(path): path for path in files}
    if problem := missing_chunks(chunks):
        raise InputError(problem)
    with tempfile.TemporaryFile(dir=folder) as archive:
        for info in sorted(chunks, key=lambda info: info.index):
            progress("Unpacking", info.index - 1, info.n_chunks)
            payload = take_payload(read_container_header(chunks[info]), info)
            if hashlib.sha256(payload).hexdigest() != info.sha256:
                raise InputError(
                    f"Chunk {info.index} of {info.n_chunks} of the raw container does not match its checksum. "
                    "It was damaged or cut short after packing."
                )
            archive.write(payload)
        return extract_archive(archive, folder)


def _chunk_info(path: Path) -> ChunkInfo:
    info = read_chunk_info(read_container_header(path))
    if info is None:
        raise InputError("The raw series holds an object that is not a chunk of a raw container.")
    return info
