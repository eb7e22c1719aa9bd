"""A PETSIRD file's bytes for the library's decoders, which would otherwise trust every length that it states."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.payload import Payload

MAX_RECORD_BYTES = 1_000_000_000
MAX_RECORD_ITEMS = 20_000_000
CHUNK_BYTES = 1 << 20


class Stream:
    """It has the methods of the library's `CodedInputStream`. `data[at:]` has been read but not yet decoded."""

    def __init__(self, payload: Payload, read: Callable[[int], bytes]) -> None:
        self._name, self._read, self._n_unread = payload.path.name, read, payload.n_bytes
        self.data, self.at = b"", 0
        self.begin_record()

    def error(self, problem: str) -> InputError:
        return InputError(f"{self._name} {problem}")

    def begin_record(self) -> None:
        """The header and each time block have the limits to themselves."""
        self._n_bytes = self._n_items = 0

    def charge(self, n_items: int, n_bytes: int) -> None:
        """Called before anything of a size that the file states is made."""
        if max(n_items, n_bytes) > self._n_unread + len(self.data) - self.at:
            raise EOFError
        self._n_items += n_items
        self._n_bytes += n_bytes
        if self._n_items > MAX_RECORD_ITEMS or self._n_bytes > MAX_RECORD_BYTES:
            raise self.error(
                f"has a header or time block past the limit of {MAX_RECORD_BYTES:,} bytes "
                f"and {MAX_RECORD_ITEMS:,} entries."
            )

    def hold(self, n_bytes: int) -> None:
        """Have that many bytes in `data`, or all that are left."""
        if (n_lacking := n_bytes + self.at - len(self.data)) > 0 and self._n_unread:
            more = self._read(max(n_lacking, CHUNK_BYTES))
            self._n_unread -= len(more)
            self.data, self.at = self.data[self.at :] + more, 0

    def read_view(self, count: int) -> bytes:
        self.charge(0, count)
        self.hold(count)
        self.at += count
        return self.data[self.at - count : self.at]

    read_bytearray = read_view

    def read(self, formatter: struct.Struct) -> tuple[Any, ...]:
        return formatter.unpack(self.read_view(formatter.size))

    def read_byte(self) -> int:
        return self.read_view(1)[0]

    def read_unsigned_varint(self) -> int:
        if self.at + 10 > len(self.data):
            self.hold(10)
        value = shift = 0
        for byte in self.data[self.at : self.at + 10]:
            self.at += 1
            value |= (byte & 127) << shift
            if byte < 128:
                return value
            shift += 7
        raise EOFError

    def read_signed_varint(self) -> int:
        value = self.read_unsigned_varint()
        return (value >> 1) ^ -(value & 1)


class _Vector:
    """Stands in for the library's decoder of a list. It checks the length, and takes floats all at once."""

    def __init__(self, element: Any, of_floats: bool) -> None:
        self._element, self._of_floats = element, of_floats

    def read(self, stream: Stream) -> Any:
        length = stream.read_unsigned_varint()
        if self._of_floats:
            return np.frombuffer(stream.read_view(4 * length), "<f4")
        stream.charge(length, 0)
        return [self._element.read(stream) for _ in range(length)]


def decoder(record: str) -> Any:
    """The library's decoder for a record of the model, with `_Vector` for its lists. The pinned version allows it."""
    from petsird import _binary, binary

    def adapted(part: Any) -> Any:
        if isinstance(part, _binary.VectorSerializer):
            element = part._element_serializer
            return _Vector(adapted(element), element is _binary.float32_serializer)
        if isinstance(part, list | tuple):
            return type(part)(map(adapted, part))
        if isinstance(part, _binary.RecordSerializer | _binary.OptionalSerializer | _binary.UnionSerializer):
            vars(part).update({name: adapted(value) for name, value in vars(part).items()})
        return part

    return adapted(getattr(binary, f"{record}Serializer")())


@contextmanager
def open_petsird(payload: Payload) -> Iterator[tuple[Stream, Any]]:
    """The stream at its first time block, and the library's `Header`."""
    try:
        import petsird
    except ImportError:
        raise InputError(
            f"{payload.path.name} is PETSIRD, which needs an extra: pip install 'sparsepet-clinical[petsird]'"
        ) from None
    with payload.open() as file:
        stream = Stream(payload, file.read)
        try:
            preamble, schema = stream.read_view(9), stream.read_view(stream.read_unsigned_varint())
            if preamble != b"yardl\x01\0\0\0" or schema != petsird.PETSIRDReaderBase.schema.encode():
                raise stream.error("is in another version of PETSIRD than 0.12. Write it again with that version.")
            yield stream, decoder("Header").read(stream)
        except (EOFError, IndexError, ValueError, OverflowError) as error:
            raise stream.error("cannot be read as PETSIRD: it is damaged or was cut short. Write it again.") from error
