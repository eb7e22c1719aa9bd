"""What one file is and whose it is, read without touching its bulk data."""

from dataclasses import dataclass
from pathlib import Path

import pydicom
from pydicom import uid

from sparsepet_clinical.dicom.elements import Elements, Private, read_elements
from sparsepet_clinical.dicom.header import Patient
from sparsepet_clinical.dicom.parse import Parsed
from sparsepet_clinical.dicom.raw_container import CREATOR_VERSION_UID, ChunkInfo, read_chunk_info
from sparsepet_clinical.dicom.vendor_object import Content, read_wrapper, vendor_of
from sparsepet_clinical.errors import InputError

ENHANCED_CLASSES = frozenset(
    {
        uid.EnhancedPETImageStorage,
        uid.LegacyConvertedEnhancedPETImageStorage,
        uid.EnhancedMRImageStorage,
        uid.LegacyConvertedEnhancedMRImageStorage,
        uid.EnhancedCTImageStorage,
        uid.LegacyConvertedEnhancedCTImageStorage,
    }
)
IMAGE_CLASSES = ENHANCED_CLASSES | {uid.PositronEmissionTomographyImageStorage, uid.MRImageStorage, uid.CTImageStorage}

_GE_IMAGES_IN_SERIES = Private(0x00251007, "SL", "GEMS_SERS_01")


@dataclass(frozen=True, slots=True, kw_only=True)
class Instance:
    """One DICOM file."""

    patient: Patient
    study_uid: str
    series_uid: str
    sop_instance_uid: str
    sop_class_uid: str
    transfer_syntax_uid: str
    modality: str
    n_expected: int | None
    """How many instances make its series complete, where it says."""
    chunk: ChunkInfo | None
    """Its place in our raw container, if it is part of one."""
    damage: str | None
    """Why it cannot be used, as words that follow the file's name."""
    wraps: tuple[str, Content] | None = None
    """The vendor and the content, if it is a vendor's raw object."""

    @property
    def part(self) -> str:
        """Tells apart the objects of a series that each stand alone: vendors file beds and norms under one UID."""
        return self.sop_instance_uid if self.wraps else ""


def read_instance(path: Path) -> Instance:
    """Summarise a file. One that is damaged after its series UID is returned, with `damage` set."""
    return summarise(path, *require_elements(path))


def require_elements(path: Path, *, pixels: bool = False) -> tuple[Elements, Parsed]:
    """The elements of a file that has to be DICOM."""
    try:
        read = read_elements(path, pixels=pixels)
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from None
    if read is None:
        raise InputError(f"{path.name} is not a DICOM file.")
    return read


def summarise(path: Path, elements: Elements, parsed: Parsed) -> Instance:
    series_uid = elements.text("SeriesInstanceUID")
    if not series_uid:
        raise InputError(f"{path.name} {parsed.damage or 'has no SeriesInstanceUID'}. Export it again.")
    sop_class_uid = elements.text("SOPClassUID") or elements.text("MediaStorageSOPClassUID")
    damage, chunk = damage_of(elements, parsed), None
    if elements.text("CreatorVersionUID") == CREATOR_VERSION_UID and damage is None:
        try:
            chunk = read_chunk_info(pydicom.dcmread(path, defer_size="64 KB", force=True))
        except InputError as error:
            damage = f"cannot be used ({str(error).rstrip('.')})"
    wrapper = read_wrapper(path) if vendor_of(elements) else None
    return Instance(
        patient=Patient(
            elements.text("PatientID"),
            elements.text("IssuerOfPatientID"),
            elements.text("PatientName").rstrip("^= "),
            elements.text("PatientBirthDate"),
        ),
        study_uid=elements.text("StudyInstanceUID"),
        series_uid=series_uid,
        sop_instance_uid=elements.text("SOPInstanceUID"),
        sop_class_uid=sop_class_uid,
        transfer_syntax_uid=_true_syntax(parsed),
        modality=elements.text("Modality"),
        n_expected=chunk.n_chunks if chunk else _n_expected(elements, sop_class_uid) or None,
        chunk=chunk,
        damage=damage,
        wraps=(wrapper.vendor, wrapper.content) if wrapper else None,
    )


def _true_syntax(parsed: Parsed) -> str:
    """A file may name no syntax, or name one of the two plain ones and use the other."""
    if parsed.transfer_syntax in ("", uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian):
        return uid.ImplicitVRLittleEndian if parsed.is_implicit else uid.ExplicitVRLittleEndian
    return parsed.transfer_syntax


def damage_of(elements: Elements, parsed: Parsed) -> str | None:
    """What is wrong with a file's bytes, including a PET or MR image with too few pixels."""
    if parsed.damage or elements.text("SOPClassUID") not in IMAGE_CLASSES:
        return parsed.damage
    if not elements.has("PixelData"):
        return "is truncated (it has no pixel data)"
    n_pixels = elements.count("Rows") * elements.count("Columns") * (elements.count("NumberOfFrames") or 1)
    n_bytes = n_pixels * elements.count("BitsAllocated") // 8
    if parsed.n_pixel_bytes is None or elements.count("SamplesPerPixel") > 1:
        return None
    if not n_bytes <= parsed.n_pixel_bytes <= n_bytes + 1:
        return f"holds {parsed.n_pixel_bytes:,} bytes of pixels where its header promises {n_bytes:,}"
    return None


def declared_volumes(image: Elements) -> int:
    """The time frames or gates of a classic PET series. A static series may carry stale counts."""
    match image.terms("SeriesType")[:1]:
        case ["DYNAMIC"]:
            return image.count("NumberOfTimeSlices") or 1
        case ["GATED"]:
            return (image.count("NumberOfTimeSlots") or 1) * (image.count("NumberOfRRIntervals") or 1)
    return 1


def _n_expected(image: Elements, sop_class_uid: str) -> int:
    if sop_class_uid == uid.PositronEmissionTomographyImageStorage:
        return image.count("NumberOfSlices") * declared_volumes(image)
    if sop_class_uid == uid.MRImageStorage and image.terms("ImageType")[:1] == ["ORIGINAL"]:
        return image.count(_GE_IMAGES_IN_SERIES)
    if sop_class_uid in ENHANCED_CLASSES:
        # Siemens writes a file for each volume; others put the whole series in one.
        per_volume = image.text("Manufacturer").upper().startswith("SIEMENS") and image.text("Modality") == "MR"
        original = image.terms("ImageType")[:1] == ["ORIGINAL"]
        n_volumes = image.count("NumberOfTemporalPositions") if per_volume and original else 0
        return image.count("InConcatenationTotalNumber") or (n_volumes if n_volumes > 1 else 0)
    return 0
