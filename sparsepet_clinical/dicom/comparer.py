"""The program that `copies` runs: a JSON line with two files in, a line with what differs between them out.

Two files hold one instance if their decoded pixels and all their attributes, private ones too, have the same values.
Only what a transcoder or an archive notes about its own work is left out.
"""

import json
import os
import resource
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileDataset, dcmread
from pydicom.datadict import keyword_for_tag
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.pixels.utils import iter_pixels
from pydicom.tag import BaseTag, Tag
from pydicom.uid import ImplicitVRLittleEndian
from pydicom.values import convert_SQ

_OF_A_TRANSCODER = (
    "DataSetTrailingPadding DerivationCodeSequence DerivationDescription ExtendedOffsetTable "
    "ExtendedOffsetTableLengths IconImageSequence LossyImageCompression PlanarConfiguration"
)
_OF_AN_ARCHIVE = (
    "InstanceAvailability InstanceCoercionDateTime OriginalAttributesSequence RetrieveAETitle "
    "StorageMediaFileSetID StorageMediaFileSetUID"
)
_LEFT_OUT = frozenset(map(Tag, f"{_OF_A_TRANSCODER} {_OF_AN_ARCHIVE}".split()))
_PIXEL_DATA = Tag("PixelData")
_UNDEFINED_LENGTH = 0xFFFFFFFF
_BLOCK_BYTES = 1 << 20
_IDLE_S, _LIMIT_S = 10, 600
_MEMORY_LIMIT_BYTES = 8 << 30


def _compare(first: str, second: str) -> list[str]:
    one, other = (dcmread(path, defer_size=_BLOCK_BYTES, force=True) for path in (first, second))
    tags = _tags(one) | _tags(other)
    return [keyword_for_tag(tag) or str(tag) for tag in sorted(tags) if not _same_in_files(one, other, tag)]


def _tags(dataset: Dataset) -> set[BaseTag]:
    return {tag for tag in dataset.keys() if tag.element} - _LEFT_OUT  # noqa: SIM118


def _same_in_files(one: FileDataset, other: FileDataset, tag: BaseTag) -> bool:
    if tag not in one or tag not in other:
        return False
    syntaxes = [dataset.file_meta.get("TransferSyntaxUID", ImplicitVRLittleEndian) for dataset in (one, other)]
    if tag == _PIXEL_DATA and any(syntax.is_compressed or not syntax.is_little_endian for syntax in syntaxes):
        return (syntaxes[0] == syntaxes[1] and _same(one, other, tag)) or _same_pixels(one, other)
    raw, other_raw = (dataset.get_item(tag, keep_deferred=True) for dataset in (one, other))
    if _is_bulk(raw) and _is_bulk(other_raw) and not any(syntax.is_deflated for syntax in syntaxes):
        return all(a == b for a, b in zip_longest(_blocks(one, raw), _blocks(other, other_raw)))
    return _same(one, other, tag)


def _same(one: Dataset, other: Dataset, tag: BaseTag) -> bool:
    raw, other_raw = (dataset.get_item(tag, keep_deferred=True) for dataset in (one, other))
    unparsed = isinstance(raw, RawDataElement) and isinstance(other_raw, RawDataElement)
    if (
        unparsed
        and raw.value
        and raw.value == other_raw.value
        and one.original_encoding[1] == other.original_encoding[1]
    ):
        return True
    element, other_element = one[tag], other[tag]
    if "SQ" in (element.VR, other_element.VR):
        items, other_items = _items(element), _items(other_element)
        return len(items) == len(other_items) and all(map(_same_item, items, other_items))
    return element.value == other_element.value or _without_vr(element) == _without_vr(other_element)


def _same_item(one: Dataset, other: Dataset) -> bool:
    return _tags(one) == _tags(other) and all(_same(one, other, tag) for tag in _tags(one))


def _items(element: DataElement) -> list[Dataset]:
    """A private sequence that has lost its VR is bytes."""
    return list(element.value if element.VR == "SQ" else convert_SQ(element.value or b"", True, True))


def _without_vr(element: DataElement) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_little_endian = buffer.is_implicit_VR = True
    write_data_element(buffer, element)
    return buffer.getvalue()


def _is_bulk(element: DataElement | RawDataElement) -> bool:
    """Whether it is large, not a sequence and still on the disk."""
    on_disk = isinstance(element, RawDataElement) and _BLOCK_BYTES < element.length < _UNDEFINED_LENGTH
    return on_disk and element.VR != "SQ"


def _blocks(dataset: FileDataset, element: DataElement | RawDataElement) -> Iterator[bytes]:
    assert isinstance(element, RawDataElement)
    with Path(str(dataset.filename)).open("rb") as file:
        file.seek(element.value_tell)
        for start in range(0, element.length, _BLOCK_BYTES):
            yield file.read(min(_BLOCK_BYTES, element.length - start))


def _same_pixels(*datasets: FileDataset) -> bool:
    for dataset in datasets:
        dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
    return all(np.array_equal(a, b) for a, b in zip_longest(*map(iter_pixels, datasets)))


def main() -> None:
    warnings.simplefilter("ignore")
    with suppress(ValueError):  # There is a lower limit already.
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_LIMIT_BYTES, _MEMORY_LIMIT_BYTES))
    with os.fdopen(os.dup(1), "w") as out:
        os.dup2(2, 1)  # A codec may print.
        for line in sys.stdin:
            signal.alarm(_LIMIT_S)
            try:
                answer = _compare(*json.loads(line))
            except Exception:  # pydicom and the codecs raise many kinds on odd values.
                answer = None
            print(json.dumps(answer), file=out, flush=True)
            signal.alarm(_IDLE_S)


if __name__ == "__main__":
    main()
