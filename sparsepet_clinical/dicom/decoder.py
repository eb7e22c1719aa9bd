"""The program that `pixels` runs: a JSON list of files in, one .npy array for each out.

It stops at the first file that fails. GDCM reports a damaged JPEG only by writing to standard error and still
returns pixels, so anything that a codec writes there counts as a failure.
"""

import io
import json
import os
import sys
import tempfile
import warnings

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames

_END_OF_IMAGE = b"\xff\xd9"
_WITH_END_MARKER = {*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes}


def _decode(path: str) -> np.ndarray:
    dataset = pydicom.dcmread(path)
    if dataset.file_meta.TransferSyntaxUID in _WITH_END_MARKER:
        for frame in generate_frames(dataset.PixelData, number_of_frames=int(dataset.get("NumberOfFrames") or 1)):
            if _END_OF_IMAGE not in frame[-16:]:
                raise ValueError("a compressed frame is cut short")
    values = dataset.pixel_array
    return values.astype(values.dtype.newbyteorder("="))


def main() -> None:
    warnings.simplefilter("ignore")
    with (
        os.fdopen(os.dup(1), "wb") as out,
        os.fdopen(os.dup(2), "w") as errors,
        tempfile.TemporaryFile() as noise,
    ):
        os.dup2(noise.fileno(), 1)
        os.dup2(noise.fileno(), 2)
        for path in json.load(sys.stdin):
            try:
                values = _decode(path)
                noise.seek(0)
                if complaint := noise.read(200):
                    raise ValueError(complaint.decode(errors="replace"))
            except Exception as error:
                errors.write(str(error))
                return
            np.save(buffer := io.BytesIO(), values)
            out.write(buffer.getbuffer())
            out.flush()


if __name__ == "__main__":
    main()
