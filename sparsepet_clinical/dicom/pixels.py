"""Stored pixel values. Compressed files are decoded in a process of their own, since a codec can crash."""

import io
import json
import math
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.parse import Parsed
from sparsepet_clinical.errors import InputError

Loaded = tuple[Path, Elements, Parsed]

MAX_VOXELS = 2**30

_DECODER = Path(__file__).with_name("decoder.py")
_DECODE_LIMIT_S = 600


def is_plain(parsed: Parsed) -> bool:
    """Whether the pixels lie in the file as little-endian numbers."""
    return parsed.n_pixel_bytes is not None and parsed.byte_order == "<"


def read_stored(files: Sequence[Loaded]) -> list[NDArray[Any]]:
    """Each file's (frame, row, column) integers, neither rescaled nor inverted for MONOCHROME1."""
    n_voxels = sum(math.prod(_shape(image)) for _, image, _ in files)
    if n_voxels > MAX_VOXELS:
        raise InputError(f"The series of {files[0][0].name} has {n_voxels:,} voxels; the limit is {MAX_VOXELS:,}.")
    decoded = iter(_decode([path for path, _, parsed in files if not is_plain(parsed)]))
    stored = []
    for path, image, parsed in files:
        if image.count("SamplesPerPixel") > 1:
            raise InputError(f"{path.name} is a colour picture, which holds no measurements.")
        values = _plain(path, image) if is_plain(parsed) else next(decoded)
        shape = _shape(image)
        if values.size != math.prod(shape):
            raise InputError(f"{path.name} holds {values.size:,} pixels where its header promises {shape}.")
        stored.append(values.reshape(shape))
    return stored


def _shape(image: Elements) -> tuple[int, int, int]:
    return image.count("NumberOfFrames") or 1, image.count("Rows"), image.count("Columns")


def _plain(path: Path, image: Elements) -> NDArray[Any]:
    allocated = image.count("BitsAllocated")
    unused = allocated - (image.count("BitsStored") or allocated)
    data = image.raw("PixelData")
    if allocated not in (8, 16, 32) or not 0 <= unused < allocated or len(data) % (allocated // 8):
        raise InputError(f"{path.name} stores {allocated - unused} of {allocated} bits a pixel, which is not valid.")
    values = np.frombuffer(data, f"<{'i' if image.count('PixelRepresentation') else 'u'}{allocated // 8}")
    if allocated == 8:
        values = values[: math.prod(_shape(image))]
    return values << unused >> unused if unused else values


def _decode(paths: Sequence[Path]) -> list[NDArray[Any]]:
    if not paths:
        return []
    try:
        run = subprocess.run(
            [sys.executable, "-P", _DECODER],
            input=json.dumps([str(path) for path in paths]).encode(),
            capture_output=True,
            timeout=_DECODE_LIMIT_S,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"Decoding the series of {paths[0].name} took over {_DECODE_LIMIT_S} s.") from None
    stream, arrays = io.BytesIO(run.stdout), []
    for path in paths:
        try:
            arrays.append(np.load(stream))
        except (EOFError, ValueError):
            cause = " ".join(run.stderr.decode(errors="replace").split())[-200:] or "the decoder crashed"
            raise InputError(f"{path.name} cannot be decoded ({cause}). Export it again.") from None
    return arrays
