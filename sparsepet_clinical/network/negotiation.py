"""The bodies of A-ASSOCIATE-RQ and A-ASSOCIATE-AC, which share one layout (PS3.8 9.3.2 and 9.3.3).

pynetdicom's decoder raises on an item of a type that it does not know.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from sparsepet_clinical.dicom.uids import IMPLEMENTATION_NAME, IMPLEMENTATION_UID
from sparsepet_clinical.network.encoding import printable
from sparsepet_clinical.network.failure import ProtocolError

MAX_PDU_BYTES = 1 << 20
VERIFICATION = "1.2.840.10008.1.1"

_APPLICATION_CONTEXT = b"1.2.840.10008.3.1.1.1"
_FIXED = struct.Struct(">H2x16s16s32x")
_APPLICATION, _PROPOSED, _ANSWERED, _CLASS, _SYNTAX, _USER = 0x10, 0x20, 0x21, 0x30, 0x40, 0x50
_MAX_LENGTH, _IMPLEMENTATION_UID, _ROLE, _IMPLEMENTATION_NAME = 0x51, 0x52, 0x54, 0x55
_SMALLEST_PDU_BYTES = 8


class Result(IntEnum):
    ACCEPTED = 0
    CLASS_NOT_SUPPORTED = 3
    SYNTAXES_NOT_SUPPORTED = 4


@dataclass(frozen=True)
class Context:
    """A presentation context. An answer has one syntax, and on the wire no class."""

    id: int
    sop_class_uid: str
    syntaxes: tuple[str, ...]
    result: int = Result.ACCEPTED


@dataclass(frozen=True)
class Terms:
    """What one side proposes or answers."""

    called: str
    calling: str
    contexts: tuple[Context, ...]
    max_pdu_bytes: int = MAX_PDU_BYTES
    provides: frozenset[str] = frozenset()
    """The classes for which the requestor is the provider, and not the user."""


def encode_terms(terms: Terms, *, answer: bool) -> bytes:
    items = [_item(_APPLICATION, _APPLICATION_CONTEXT)]
    for context in terms.contexts:
        body = bytes((context.id, 0, context.result, 0))
        body += b"" if answer else _item(_CLASS, _ascii(context.sop_class_uid))
        body += b"".join(_item(_SYNTAX, _ascii(syntax)) for syntax in context.syntaxes)
        items.append(_item(_ANSWERED if answer else _PROPOSED, body))
    user = [
        _item(_MAX_LENGTH, struct.pack(">L", terms.max_pdu_bytes)),
        _item(_IMPLEMENTATION_UID, _ascii(IMPLEMENTATION_UID)),
        *(_item(_ROLE, struct.pack(">H", len(uid)) + _ascii(uid) + b"\0\1") for uid in sorted(terms.provides)),
        _item(_IMPLEMENTATION_NAME, _ascii(IMPLEMENTATION_NAME)),
    ]
    fixed = _FIXED.pack(1, _ascii(terms.called).ljust(16), _ascii(terms.calling).ljust(16))
    return b"".join([fixed, *items, _item(_USER, b"".join(user))])


def decode_terms(body: bytes) -> Terms:
    """Items that we do not know are left out, as the standard asks."""
    contexts, provides, max_pdu_bytes = [], set(), 0
    try:
        _, called, calling = _FIXED.unpack_from(body)
        for kind, value in _items(body[_FIXED.size :]):
            if kind in (_PROPOSED, _ANSWERED):
                parts = list(_items(value[4:]))
                sop_class_uid = next((printable(text) for part, text in parts if part == _CLASS), "")
                syntaxes = tuple(printable(text) for part, text in parts if part == _SYNTAX)
                contexts.append(Context(value[0], sop_class_uid, syntaxes, value[2] if kind == _ANSWERED else 0))
            elif kind == _USER:
                for part, data in _items(value):
                    if part == _MAX_LENGTH:
                        (max_pdu_bytes,) = struct.unpack(">L", data)
                    elif part == _ROLE and data[-1]:
                        provides.add(printable(data[2:-2]))
    except (struct.error, IndexError):
        raise ProtocolError("sent a malformed association message") from None
    if 0 < max_pdu_bytes < _SMALLEST_PDU_BYTES:
        raise ProtocolError("takes no PDU large enough to hold data")
    max_pdu_bytes = min(max_pdu_bytes or MAX_PDU_BYTES, MAX_PDU_BYTES)
    return Terms(printable(called), printable(calling), tuple(contexts), max_pdu_bytes, frozenset(provides))


def _item(kind: int, value: bytes) -> bytes:
    return struct.pack(">BxH", kind, len(value)) + value


def _items(data: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position < len(data):
        kind, length = struct.unpack_from(">BxH", data, position)
        position += 4 + length
        if position > len(data):
            raise IndexError
        yield kind, data[position - length : position]


def _ascii(text: str) -> bytes:
    return text.encode("ascii", "replace")
