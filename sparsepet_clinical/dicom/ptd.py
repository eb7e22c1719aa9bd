"""Siemens' `.ptd` file: raw data, a whole DICOM file, that file's length, and a closing mark."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

from sparsepet_clinical.errors import InputError

MARK = b"LARGE_PET_LM_RAWDATA"
MAX_DICOM_BYTES = 2**26

_TRAILER = struct.Struct(f"<L{len(MARK)}s")


def split_ptd(file: BinaryIO) -> tuple[int, bytes] | None:
    """The length of the raw data and the DICOM file that follows it, or None for any other file."""
    end = os.fstat(file.fileno()).st_size - _TRAILER.size
    if end < 0:
        return None
    n_bytes, mark = _TRAILER.unpack(os.pread(file.fileno(), _TRAILER.size, end))
    if mark != MARK:
        return None
    dicom = os.pread(file.fileno(), n_bytes, end - n_bytes) if n_bytes <= min(end, MAX_DICOM_BYTES) else b""
    if dicom[128:132] != b"DICM":
        raise InputError(f"{Path(file.name).name} ends as a .ptd file, but its DICOM part is damaged. Export it again.")
    return end - n_bytes, dicom
