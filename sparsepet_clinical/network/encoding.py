"""The small data sets of the protocol: commands, queries, commitment reports and file meta."""

import re
import struct
from collections.abc import Mapping, Sequence
from io import BufferedReader
from pathlib import Path
from typing import TypeAlias

from pydicom.datadict import dictionary_VR, tag_for_keyword

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.parse import DamageError, Values, parse_items, parse_meta
from sparsepet_clinical.dicom.uids import IMPLEMENTATION_NAME, IMPLEMENTATION_UID
from sparsepet_clinical.network.failure import ProtocolError

Fields: TypeAlias = "Mapping[str, int | str | bytes | Sequence[Fields]]"

HEAD_BYTES = 1 << 17
"""A file's meta lies within this."""

_ITEM = b"\xfe\xff\x00\xe0"


def encode(fields: Fields, *, explicit: bool = False) -> bytes:
    """Values by keyword, in little endian. Text is ASCII."""
    elements = []
    for keyword, value in fields.items():
        tag = tag_for_keyword(keyword)
        assert tag is not None, keyword
        vr = dictionary_VR(tag)
        if isinstance(value, int):
            data = value.to_bytes(2 if vr == "US" else 4, "little")
        elif isinstance(value, str):
            data = value.encode("ascii", "replace")
        elif isinstance(value, bytes):
            data = value
        else:
            data = b"".join(_item(encode(item, explicit=explicit)) for item in value)
        data += (b"\0" if vr == "UI" else b" ") * (len(data) % 2)
        if explicit:
            length = vr.encode() + struct.pack("<2xL" if vr in ("OB", "SQ") else "<H", len(data))
        else:
            length = struct.pack("<L", len(data))
        elements.append((tag, struct.pack("<HH", tag >> 16, tag & 0xFFFF) + length + data))
    return b"".join(element for _, element in sorted(elements))


def decode(data: bytes, *, explicit: bool = False) -> Elements:
    items = parse_items(_item(data), "<", is_implicit=not explicit)
    if len(items) != 1:
        raise ProtocolError("sent a message that cannot be parsed")
    return Elements(items[0], is_implicit=not explicit)


def printable(data: bytes) -> str:
    """A peer's title or UID, fit for a log. What is not printable becomes a character that no allowed title holds."""
    return re.sub("[^ -~]", "\ufffd", data[:64].decode("latin-1").strip("\0 "))


def file_header(sop_class_uid: str, sop_instance_uid: str, transfer_syntax_uid: str, **more: str | bytes) -> bytes:
    """What makes a file of a data set: the preamble and the file meta (PS3.10 7.1)."""
    fields: Fields = {
        "FileMetaInformationVersion": b"\0\1",
        "MediaStorageSOPClassUID": sop_class_uid,
        "MediaStorageSOPInstanceUID": sop_instance_uid,
        "TransferSyntaxUID": transfer_syntax_uid,
        "ImplementationClassUID": IMPLEMENTATION_UID,
        "ImplementationVersionName": IMPLEMENTATION_NAME,
        **more,
    }
    meta = encode(fields, explicit=True)
    return bytes(128) + b"DICM" + encode({"FileMetaInformationGroupLength": len(meta)}, explicit=True) + meta


def split_file(head: bytes) -> tuple[Elements, int]:
    """The file meta in a file's first bytes, and where its data set begins. Damaged meta reads as none."""
    values: Values = {}
    try:
        return Elements(values), parse_meta(head, values)
    except (DamageError, struct.error, RecursionError):
        return Elements({}), 0


def open_data_set(path: Path) -> BufferedReader:
    """The file, read up to its data set."""
    file = path.open("rb")
    file.seek(split_file(file.read(HEAD_BYTES))[1])
    return file


def _item(data: bytes) -> bytes:
    return _ITEM + struct.pack("<L", len(data)) + data
