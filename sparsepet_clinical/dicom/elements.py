"""Typed access to the values of a parsed file. What is absent, empty or malformed reads as nothing."""

import math
import mmap
import struct
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.valuerep import PN_DELIMS, TEXT_VR_DELIMS

from sparsepet_clinical.dicom.parse import Parsed, Values, parse, parse_items
from sparsepet_clinical.dicom.ptd import split_ptd

_BINARY_FORMATS = {"US": "H", "SS": "h", "UL": "L", "SL": "l", "FL": "f", "FD": "d"}
_CHARACTER_SET = 0x00080005


class Private(NamedTuple):
    """A private attribute: where its maker puts it, its VR, and how its creator's name begins."""

    tag: int
    vr: str
    creator: str


Key = str | Private


@cache
def _public(keyword: str) -> tuple[int, str]:
    tag = tag_for_keyword(keyword)
    if tag is None:
        raise KeyError(keyword)
    return tag, dictionary_VR(tag)[:2]


class Elements:
    """A data set or an item of a sequence, addressed by keyword."""

    __slots__ = ("byte_order", "character_set", "is_implicit", "values")

    def __init__(
        self, values: Values, byte_order: str = "<", character_set: bytes = b"", is_implicit: bool = False
    ) -> None:
        own = values.get(_CHARACTER_SET)
        self.values = values
        self.byte_order = byte_order
        self.is_implicit = is_implicit
        self.character_set = own if isinstance(own, bytes) else character_set

    def raw(self, key: Key) -> bytes:
        value = self.values.get(self._locate(key)[0])
        return value if isinstance(value, bytes) else b""

    def stored(self, key: Key) -> object:
        """The value as it was parsed, which is good for comparing."""
        return self.values.get(self._locate(key)[0])

    def text(self, key: Key) -> str:
        raw = self.raw(key)
        if raw.isascii() and b"\x1b" not in raw:
            return raw.decode().strip("\0 ")
        delimiters = PN_DELIMS | {ord("=")} if self._locate(key)[1] == "PN" else TEXT_VR_DELIMS
        with warnings.catch_warnings(action="ignore"):
            encodings = convert_encodings(self.character_set.decode("latin-1").strip("\0 ").split("\\"))
            return decode_bytes(raw, encodings, delimiters).strip("\0 ")

    def terms(self, key: Key) -> list[str]:
        """The values of a code string, in upper case."""
        text = self.text(key).upper()
        return [term.strip() for term in text.split("\\")] if text else []

    def numbers(self, key: Key) -> tuple[float, ...]:
        tag, vr = self._locate(key)
        raw = self.values.get(tag)
        if not raw or not isinstance(raw, bytes):
            return ()
        try:
            if form := _BINARY_FORMATS.get(vr):
                numbers = next(zip(*struct.iter_unpack(self.byte_order + form, raw), strict=True))
            else:
                numbers = tuple(map(float, raw.rstrip(b"\0").split(b"\\")))
        except (ValueError, struct.error):
            return ()
        return numbers if math.isfinite(sum(numbers)) else ()

    def number(self, key: Key) -> float | None:
        numbers = self.numbers(key)
        return numbers[0] if numbers else None

    def count(self, key: Key) -> int:
        """A whole number, 0 where there is none."""
        return int(self.number(key) or 0)

    def items(self, key: Key) -> list["Elements"]:
        value = self.values.get(self._locate(key)[0], [])
        items = parse_items(value, self.byte_order, is_implicit=self.is_implicit) if isinstance(value, bytes) else value
        return [Elements(item, self.byte_order, self.character_set, self.is_implicit) for item in items]

    def item(self, key: Key) -> "Elements":
        """A sequence's first item, or an empty one."""
        return next(iter(self.items(key)), Elements({}))

    def has(self, key: Key) -> bool:
        return self._locate(key)[0] in self.values

    def overlaid(self, others: Iterable["Elements"]) -> "Elements":
        """These values, with those of `others` on top."""
        values = dict(self.values)
        for other in others:
            values.update(other.values)
        return Elements(values, self.byte_order, self.character_set, self.is_implicit)

    def _locate(self, key: Key) -> tuple[int, str]:
        if isinstance(key, str):
            return _public(key)
        group, creator = key.tag & 0xFFFF0000, key.creator.upper().encode()
        for block in range(0x10, 0x18):
            name = self.values.get(group | block)
            if isinstance(name, bytes) and name.upper().startswith(creator):
                return group | block << 8 | key.tag & 0xFF, key.vr
        # Anonymisers drop creators and keep values, so the usual place counts unless another maker claims it.
        claimed = group | key.tag >> 8 & 0xFF in self.values
        return -1 if claimed else key.tag, key.vr


def read_elements(path: Path, *, pixels: bool = False) -> tuple[Elements, Parsed] | None:
    """A file's elements, or None if it is not DICOM. Only the pages that are needed are read."""
    with path.open("rb", buffering=0) as file:
        head = file.read(2**16)
        if head[128:132] != b"DICM" and (ptd := split_ptd(file)):
            parsed = parse(ptd[1], pixels=pixels)
        elif len(head) < 2**16:
            parsed = parse(head, pixels=pixels)
        else:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                parsed = parse(data, pixels=pixels)
    return (
        None if parsed is None else (Elements(parsed.values, parsed.byte_order, is_implicit=parsed.is_implicit), parsed)
    )
