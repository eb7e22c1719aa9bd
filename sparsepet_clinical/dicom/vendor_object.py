"""Siemens' and GE's DICOM objects that wrap raw PET data: what they hold, and where. The data is not read."""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from sparsepet_clinical.dicom.elements import Elements, Private
from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.dicom.parse import Buffer, Parsed, Skipped, parse, parse_items
from sparsepet_clinical.dicom.ptd import split_ptd

SIEMENS_CLASS, GE_CLASS = "1.3.12.2.1107.5.9.1", "1.2.840.113619.4.30"

_SIEMENS_TYPE = Private(0x00291008, "CS", "SIEMENS CSA NON-IMAGE")
_SIEMENS_DATA = Private(0x7FE11010, "OB", "SIEMENS CSA NON-IMAGE")
_GE_TYPE = Private(0x00211001, "US", "GEMS_PETD_01")
_GE_SIZE = Private(0x00211002, "UL", "GEMS_PETD_01")
_GE_DATA = Private(0x00231002, "OB", "GEMS_PETD_01")
_GE_SCAN_MODE = Private(0x00091019, "SL", "GEMS_PETD_01")
_GE_CALIBRATION = Private(0x00171006, "SL", "GEMS_PETD_01")
_ITEM = b"\xfe\xff\x00\xe0"
_LOCATED_BYTES = 256
_MAX_TEXT_BYTES = 2**24
_MAX_DEPTH = 16


class Content(StrEnum):
    """What a wrapper says that it holds."""

    LIST_MODE = "list mode"
    SINOGRAM = "sinogram"
    NORM = "norm"
    GEOMETRIC = "geometric calibration"
    UNSTATED = "raw data"
    NORM_2D = "2D norm"
    WELL_COUNTER = "well-counter calibration"
    CT_ATTENUATION = "CT attenuation sinogram"
    OTHER = "physiological or other record"

    @property
    def kind(self) -> SeriesKind:
        if self in (Content.LIST_MODE, Content.SINOGRAM, Content.UNSTATED):
            return SeriesKind.RAW_EMISSION
        return SeriesKind.NORM if self is Content.NORM else SeriesKind.OTHER


_SIEMENS_CONTENTS = {
    Content.LIST_MODE: ("PET_LISTMODE", "MRPETLM"),
    Content.SINOGRAM: ("PET_EM_SINO", "PET_SINO", "MRPETSINO"),
    Content.NORM: ("PET_NORM", "PET_CALIB", "MRPETNORM"),
    Content.OTHER: ("PET", "MRPET"),
}
_GE_CONTENTS = {3: Content.SINOGRAM, 4: Content.NORM, 5: Content.GEOMETRIC, 7: Content.WELL_COUNTER}


@dataclass(frozen=True, eq=False)
class Wrapper:
    """The raw data is `n_bytes` of the wrapper's own file, from `offset` on."""

    vendor: str
    content: Content
    elements: Elements
    offset: int = 0
    n_bytes: int = 0
    interfile: str = ""
    """Siemens' text header."""
    is_ptd: bool = False
    damage: str | None = None
    """Why it cannot be used, as words that follow the file's name."""


def vendor_of(elements: Elements) -> str | None:
    """Whose wrapper this could be. Neither vendor documents its SOP class, so the maker's name counts too."""
    sop_class, maker = elements.text("SOPClassUID"), elements.text("Manufacturer").upper()
    if elements.has("Rows") and sop_class not in (SIEMENS_CLASS, GE_CLASS):
        return None
    if sop_class == SIEMENS_CLASS or maker.startswith("SIEMENS"):
        return "Siemens"
    return "GE" if sop_class == GE_CLASS or maker.startswith("GE ") else None


def read_wrapper(path: Path) -> Wrapper | None:
    """None for a file that is no vendor's raw PET object."""
    with path.open("rb") as file:
        if ptd := split_ptd(file):
            n_bytes, dicom = ptd
            wrapper = _wrapper(dicom)
            return wrapper and replace(wrapper, offset=0, n_bytes=n_bytes, is_ptd=True)
        if file.read(2) not in (b"\x02\x00", b"\x08\x00") and file.read(130)[-4:] != b"DICM":
            return None
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _wrapper(data)


def _wrapper(data: Buffer) -> Wrapper | None:
    parsed = parse(data, pixels=False, bulk_bytes=_LOCATED_BYTES)
    if parsed is None:
        return None
    elements = Elements(parsed.values, parsed.byte_order, is_implicit=parsed.is_implicit)
    if (vendor := vendor_of(elements)) is None:
        return None
    wrapper = _siemens(data, elements) if vendor == "Siemens" else _ge(data, elements)
    return wrapper and replace(wrapper, damage=_damage(parsed) or wrapper.damage)


def _damage(parsed: Parsed) -> str | None:
    if parsed.is_deflated:
        return "is stored deflated, so its raw data cannot be read in place. Rewrite it with DCMTK's `dcmconv +te`"
    return parsed.damage and f"{parsed.damage}. Export it again"


def _siemens(data: Buffer, elements: Elements) -> Wrapper | None:
    labels = [*elements.terms("ImageType")[2:3], *elements.terms(_SIEMENS_TYPE)]
    stated = (each for each, starts in _SIEMENS_CONTENTS.items() if any(one.startswith(starts) for one in labels))
    content, text = next(stated, Content.UNSTATED), _interfile_text(data, elements)
    if content is Content.UNSTATED and not text:
        return None
    found = elements.stored(_SIEMENS_DATA)
    offset, n_bytes = (found.offset, found.n_bytes) if isinstance(found, Skipped) else (0, 0)
    return Wrapper("Siemens", content, elements, offset, n_bytes, text)


def _interfile_text(data: Buffer, elements: Elements) -> str:
    """It is element 10 of one of the group's blocks, whose creators and numbers vary."""
    for tag, value in elements.values.items():
        if tag & 0xFFFF00FF != 0x00290010 or not isinstance(value, bytes):
            continue
        if isinstance(value, Skipped):
            value = data[value.offset : value.offset + min(value.n_bytes, _MAX_TEXT_BYTES)]
        if text := re.search(rb"!INTERFILE[^\0]*", value, re.IGNORECASE):
            return text[0].decode(errors="replace")
    return ""


def _ge(data: Buffer, elements: Elements) -> Wrapper | None:
    stated: dict[Private, float] = {}
    blobs = []
    for item in _nested(data, elements, _MAX_DEPTH):
        for key in (_GE_TYPE, _GE_SIZE, _GE_SCAN_MODE, _GE_CALIBRATION):
            if (value := item.number(key)) is not None:
                stated.setdefault(key, value)
        if isinstance(blob := item.stored(_GE_DATA), Skipped):
            blobs.append(blob)
    if not blobs and _GE_TYPE not in stated and elements.text("SOPClassUID") != GE_CLASS:
        return None
    content = _GE_CONTENTS.get(int(stated.get(_GE_TYPE, 0)), Content.UNSTATED)
    if content is Content.SINOGRAM and stated.get(_GE_SCAN_MODE) == 5:
        content = Content.CT_ATTENUATION
    elif content is Content.NORM and stated.get(_GE_CALIBRATION) == 0:
        content = Content.NORM_2D
    if not blobs:
        return Wrapper("GE", content, elements)
    blob, damage = blobs[0], None
    if len(blobs) > 1:
        damage = f"holds {len(blobs)} raw files, where one is read. Export each as an object of its own, or as RDF"
    elif blob.n_bytes < (n_promised := int(stated.get(_GE_SIZE, 0))):
        damage = f"holds {blob.n_bytes:,} of its {n_promised:,} bytes of raw data. Copy the RDF file from the scanner"
    return Wrapper("GE", content, elements, blob.offset, blob.n_bytes, damage=damage)


def _nested(data: Buffer, elements: Elements, depth: int) -> Iterator[Elements]:
    """The data set, and every item of its private sequences. Without a VR, its first bytes tell a sequence."""
    yield elements
    order, is_implicit = elements.byte_order, elements.is_implicit
    for tag, value in elements.values.items():
        if not (depth and tag >> 16 & 1):
            continue
        if isinstance(value, list):
            items = value
        elif isinstance(value, Skipped) and data[value.offset : value.offset + 4] == _ITEM:
            items = parse_items(data, order, is_implicit=is_implicit, within=value, bulk_bytes=_LOCATED_BYTES)
        else:
            items = parse_items(value, order, is_implicit=is_implicit) if value.startswith(_ITEM) else []
        for item in items:
            yield from _nested(data, Elements(item, order, elements.character_set, is_implicit), depth - 1)
