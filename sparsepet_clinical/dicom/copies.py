"""Whether two files with one SOP Instance UID hold one instance, perhaps in different encodings."""

from pathlib import Path

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.frames import frames_of
from sparsepet_clinical.dicom.instance import damage_of, require_elements
from sparsepet_clinical.dicom.pixels import is_plain

_MEASURES = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "RescaleSlope", "PatientWeight")
_INJECTION_TIMES = ("RadiopharmaceuticalStartTime", "RadiopharmaceuticalStartDateTime")


def is_copy(first: Path, second: Path) -> bool:
    """Compressed pixels are not decoded for this, and a raw chunk is told by the checksum in its header."""
    (one, parsed), (other, other_parsed) = (require_elements(path, pixels=True) for path in (first, second))
    if damage_of(one, parsed) or damage_of(other, other_parsed):
        return False
    if not one.has("PixelData"):
        return _without_meta(one) == _without_meta(other)
    comparable = is_plain(parsed) and is_plain(other_parsed)
    same_pixels = not comparable or one.raw("PixelData") == other.raw("PixelData")
    return same_pixels and _meaning(one) == _meaning(other)


def _without_meta(elements: Elements) -> object:
    return {tag: value for tag, value in elements.values.items() if tag >> 16 != 2}


def _meaning(image: Elements) -> object:
    injection = image.item("RadiopharmaceuticalInformationSequence")
    measures = [frame.numbers(keyword) for frame in frames_of(image) for keyword in _MEASURES]
    return measures, [injection.numbers("RadionuclideTotalDose"), *map(injection.text, _INJECTION_TIMES)]
