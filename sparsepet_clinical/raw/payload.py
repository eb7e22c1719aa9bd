"""Raw data where it lies: a whole file, or a stretch of a DICOM file. It is never copied."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import numpy as np
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


@dataclass(frozen=True)
class Payload:
    """`n_bytes` of the file `path`, from `offset` on."""

    path: Path
    offset: int
    n_bytes: int

    @classmethod
    def whole(cls, path: Path) -> Self:
        return cls(path, 0, path.stat().st_size)

    def open(self) -> BinaryIO:
        """A seekable file that begins and ends where the payload does."""
        return io.BufferedReader(_Window(self))

    def map(self, dtype: DTypeLike) -> np.memmap[Any, np.dtype[Any]]:
        """A flat, read-only array of as many whole values as there are. There must be one."""
        return np.memmap(self.path, dtype, "r", self.offset, (self.n_bytes // np.dtype(dtype).itemsize,))


class _Window(io.RawIOBase):
    def __init__(self, payload: Payload) -> None:
        self._payload, self._position = payload, 0
        self._file = payload.path.open("rb", buffering=0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, self._payload.n_bytes)[whence] + offset
        if position < 0:
            raise OSError(f"Cannot seek to byte {position}.")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        n_left = self._payload.n_bytes - self._position
        if n_left <= 0:
            return 0
        self._file.seek(self._payload.offset + self._position)
        n_read = self._file.readinto(memoryview(buffer).cast("B")[:n_left])
        self._position += n_read
        return n_read

    def close(self) -> None:
        if hasattr(self, "_file"):  # Opening it may have failed.
            self._file.close()
        super().close()
