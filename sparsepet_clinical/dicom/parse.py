"""One pass over a DICOM file that leaves every value as bytes.

pydicom builds an object for each element and accepts a file that stops early. Series are read through this
walk, which is several times faster and says where a file is cut short. The encoding is PS3.5 section 7.
"""

import mmap
import struct
import zlib
from dataclasses import dataclass
from typing import TypeAlias

Values: TypeAlias = "dict[int, bytes | list[Values]]"
Buffer: TypeAlias = bytes | mmap.mmap

PIXEL_DATA = 0x7FE00010
MAX_INFLATED_BYTES = 2**31
MAX_HEADER_BYTES = 2**28

_TRANSFER_SYNTAX = 0x00020010
_DEFLATED = "1.2.840.10008.1.2.1.99"
_BIG_ENDIAN = "1.2.840.10008.1.2.2"
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_UNDEFINED_LENGTH = 0xFFFFFFFF
_BULK_BYTES = 2**16
_LARGEST_KEPT_BYTES = 2**26
_CREATOR_BYTES = 64
_MAPPED_BYTES = 2**24
_OVERHEAD_BYTES = 80
_TOO_MUCH = f"its elements, bulk data aside, pass the limit of {MAX_HEADER_BYTES:,} bytes in memory"
_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_SHORT_VRS = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_LAYOUTS = {order: [struct.Struct(order + form).unpack_from for form in ("HHL", "HH2sH", "L")] for order in "<>"}


class DamageError(Exception):
    """The bytes stop early or are not data elements."""


class Skipped(bytes):
    """Stands, empty, for a value that was left in the file."""

    offset: int
    n_bytes: int


@dataclass(slots=True)
class Parsed:
    """What could be read of a file. `n_pixel_bytes` is None where the pixels are absent or compressed."""

    values: Values
    transfer_syntax: str = ""
    byte_order: str = "<"
    is_implicit: bool = False
    n_pixel_bytes: int | None = None
    damage: str | None = None

    @property
    def is_deflated(self) -> bool:
        return self.transfer_syntax == _DEFLATED


def parse(data: Buffer, *, pixels: bool, bulk_bytes: int = _BULK_BYTES) -> Parsed | None:
    """Walk a file, or return None if it is not DICOM. Private values of `bulk_bytes` or more are skipped."""
    labelled = data[128:132] == b"DICM"
    if not labelled and data[:2] not in (b"\x02\x00", b"\x08\x00"):
        return None
    parsed = Parsed({})
    try:
        position = parse_meta(data, parsed.values)
        syntax = parsed.values.get(_TRANSFER_SYNTAX)
        parsed.transfer_syntax = syntax.decode("latin-1").strip("\0 ") if isinstance(syntax, bytes) else ""
        if parsed.is_deflated:
            data, position = _inflate(data[position:]), 0
        parsed.byte_order = ">" if parsed.transfer_syntax == _BIG_ENDIAN else "<"
        # The bytes decide, since some writers name one syntax and use the other.
        parsed.is_implicit = not _has_vr(data, position)
        walk = _Walk(data, parsed.byte_order, is_implicit=parsed.is_implicit, pixels=pixels, bulk_bytes=bulk_bytes)
        walk.elements(parsed.values, position, len(data), outermost=True)
        parsed.n_pixel_bytes = walk.n_pixel_bytes
    except (DamageError, zlib.error, RecursionError) as error:
        parsed.damage = f"is truncated or damaged ({error})"
    except struct.error:
        parsed.damage = "is truncated (it ends inside an element's header)"
    # Without the preamble, only a series UID tells a bare data set from any other binary file.
    return parsed if labelled or 0x0020000E in parsed.values else None


def parse_meta(data: Buffer, values: Values) -> int:
    """Fill `values` with the file meta, if there is any, and return where the data set begins."""
    return _Walk(data, "<").elements(values, 132 if data[128:132] == b"DICM" else 0, len(data), only_meta=True)


def parse_items(
    data: Buffer, byte_order: str, *, is_implicit: bool, within: Skipped | None = None, bulk_bytes: int = _BULK_BYTES
) -> list[Values]:
    """The items of a sequence of defined length, which `parse` leaves as bytes or skips. Damage gives none."""
    items: list[Values] = []
    start, end = (0, len(data)) if within is None else (within.offset, within.offset + within.n_bytes)
    try:
        _Walk(data, byte_order, is_implicit=is_implicit, bulk_bytes=bulk_bytes).items(items, start, end)
    except (DamageError, struct.error, RecursionError):
        return []
    return items


def _is_kept(tag: int, length: int) -> bool:
    """Of a large value, or one after the pixels. A private creator is needed to find its block."""
    if tag >> 16 & 1:
        return not tag & 0xFF00 and length <= _CREATOR_BYTES
    return length <= _LARGEST_KEPT_BYTES


def _has_vr(data: Buffer, position: int) -> bool:
    vr = data[position + 4 : position + 6]
    return vr in _SHORT_VRS or vr in _LONG_VRS


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    inflated = inflater.decompress(data, MAX_INFLATED_BYTES)
    if len(inflated) == MAX_INFLATED_BYTES:
        raise DamageError(f"it inflates past the limit of {MAX_INFLATED_BYTES:,} bytes")
    return inflated


class _Walk:
    def __init__(
        self,
        data: Buffer,
        byte_order: str,
        *,
        is_implicit: bool = False,
        pixels: bool = False,
        bulk_bytes: int = _BULK_BYTES,
    ) -> None:
        self.bulk_bytes = bulk_bytes
        self.data = data
        self.is_implicit = is_implicit
        self.pixels = pixels
        self.n_pixel_bytes: int | None = None
        self.room = MAX_HEADER_BYTES
        self.mapped_from = 0
        self.implicit, self.explicit, self.long_length = _LAYOUTS[byte_order]

    def elements(
        self, values: Values, position: int, end: int, *, only_meta: bool = False, outermost: bool = False
    ) -> int:
        """Fill `values` up to `end` or the item's delimiter, and return the position after it."""
        data, implicit, explicit, bulk_bytes = self.data, self.implicit, self.explicit, self.bulk_bytes
        # A UN sequence is implicit inside an explicit file.
        is_explicit = not self.is_implicit and _has_vr(data, position)
        while position < end:
            if is_explicit:
                group, element, vr, length = explicit(data, position)
                if vr in _LONG_VRS:
                    (length,) = self.long_length(data, position + 8)
                    start = position + 12
                else:
                    start = position + 8
            else:
                group, element, length = implicit(data, position)
                start = position + 8
            if only_meta and group != 2:
                return position
            tag = group << 16 | element
            position = start + length
            if not (tag or length):
                if outermost:
                    break  # Padding, or the empty bins of a sinogram that begins like a data set.
                raise DamageError(f"it holds only zeros at byte {start - 8:,}")
            self.room -= _OVERHEAD_BYTES
            if self.room < 0:
                raise DamageError(_TOO_MUCH)
            if group < 0x7FE0 and length < bulk_bytes and position <= end:
                values[tag] = data[start:position]
                self.room -= length
            elif tag == _ITEM_END and not outermost:
                return start
            elif length == _UNDEFINED_LENGTH and tag != PIXEL_DATA:
                items: list[Values] = []
                values[tag] = items
                position = self.items(items, start, None)
            else:
                position = self._large(values, tag, start, length, end, outermost)
                if outermost and tag == PIXEL_DATA:
                    break
        return position

    def items(self, items: list[Values], position: int, end: int | None) -> int:
        """Fill `items` up to `end`, or up to the sequence's delimiter where `end` is None."""
        while end is None or position < end:
            tag, length = self._item_header(position)
            position += 8
            if tag == _SEQUENCE_END:
                break
            self.room -= _OVERHEAD_BYTES
            if self.room < 0:
                raise DamageError(_TOO_MUCH)
            values: Values = {}
            items.append(values)
            stop = len(self.data) if length == _UNDEFINED_LENGTH else position + length
            position = self.elements(values, position, min(stop, len(self.data)))
        return position

    def _item_header(self, position: int) -> tuple[int, int]:
        group, element, length = self.implicit(self.data, position)
        tag = group << 16 | element
        if tag not in (_ITEM, _SEQUENCE_END):
            raise DamageError(f"byte {position:,} should begin an item")
        return tag, length

    def _let_go(self, position: int) -> None:
        """Stepping over many large values maps the pages between them, which would count as memory in use."""
        if position - self.mapped_from > _MAPPED_BYTES and isinstance(self.data, mmap.mmap):
            self.data.madvise(mmap.MADV_DONTNEED)
            self.mapped_from = position

    def _large(self, values: Values, tag: int, start: int, length: int, end: int, outermost: bool) -> int:
        if length == _UNDEFINED_LENGTH:
            position, fragment = start, _ITEM
            while fragment == _ITEM:
                fragment, length = self._item_header(position)
                position += 8 + length
                self._let_go(position)
                if position > end:
                    raise DamageError(f"its compressed pixels lack {position - end:,} bytes or more")
            values[tag] = b""
            return position
        self._let_go(start)
        if start + length > end:
            what = "its pixel data" if tag == PIXEL_DATA else f"element ({tag >> 16:04X},{tag & 0xFFFF:04X})"
            raise DamageError(f"{what} holds {max(end - start, 0):,} of {length:,} bytes")
        if tag == PIXEL_DATA and outermost:
            self.n_pixel_bytes = length
        if tag == PIXEL_DATA:
            wanted = self.pixels
        elif wanted := _is_kept(tag, length):
            self.room -= length
        if wanted:
            values[tag] = self.data[start : start + length]
        else:
            values[tag] = skipped = Skipped()
            skipped.offset, skipped.n_bytes = start, length
        return start + length
