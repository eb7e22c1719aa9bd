"""Telling an object that was sent again from a different one under the same UID."""

from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.dataelem import DataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element

_TRAILING_PADDING = 0xFFFCFFFC


def same_object(one: Path, other: Path) -> bool:
    """Whether the files differ only in encoding: explicit or implicit VRs, lengths and padding."""
    try:
        return _same_dataset(dcmread(one), dcmread(other))
    except Exception:  # pydicom raises many kinds on odd values. What cannot be compared is kept.
        return False


def _same_dataset(one: Dataset, other: Dataset) -> bool:
    tags, other_tags = ({t for t in d.keys() if t.element and t != _TRAILING_PADDING} for d in (one, other))  # noqa: SIM118
    return tags == other_tags and all(_same_element(one[tag], other[tag]) for tag in tags)


def _same_element(one: DataElement, other: DataElement) -> bool:
    if one.VR == other.VR == "SQ":
        return len(one.value) == len(other.value) and all(map(_same_dataset, one.value, other.value))
    return one.value == other.value or _without_vr(one) == _without_vr(other)


def _without_vr(element: DataElement) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_little_endian = buffer.is_implicit_VR = True
    write_data_element(buffer, element)
    return buffer.getvalue()
