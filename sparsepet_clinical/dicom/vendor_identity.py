"""The patient, study and scanner that a vendor's raw data names."""

import warnings
from collections.abc import Mapping
from contextlib import suppress

from pydicom import Dataset
from pydicom.datadict import dictionary_has_tag, dictionary_keyword, dictionary_VR

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.header import Patient
from sparsepet_clinical.dicom.identity import carry_over, copy_identity
from sparsepet_clinical.dicom.uids import derived_uid

OF_THE_SCAN = ("PatientPosition", "FrameOfReferenceUID", "Manufacturer", "ManufacturerModelName", "DeviceSerialNumber")
"""What raw data lends beside its patient and study."""

_TEXT_VRS = frozenset(["AS", "CS", "DA", "DS", "DT", "IS", "LO", "LT", "PN", "SH", "ST", "TM", "UC", "UI", "UR", "UT"])
_MAX_DEPTH = 3


def wrapper_identity(elements: Elements) -> Dataset:
    """pydicom is not given the file, as it would read a payload that lies in a sequence."""
    return _identity(_public_text(elements, _MAX_DEPTH), elements.text("SeriesInstanceUID"))


def stated_identity(values: Mapping[str, str], scan_key: str) -> Dataset:
    """From text by DICOM keyword. `scan_key` makes the study's UID where none is stated."""
    return _identity(_dataset(values), scan_key)


def patient_of(identity: Dataset) -> Patient:
    keywords = ("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate")
    return Patient(*(str(identity.get(keyword) or "").rstrip("^= ") for keyword in keywords))


def _identity(source: Dataset, scan_key: str) -> Dataset:
    identity = copy_identity(source)
    carry_over(source, identity, (*OF_THE_SCAN, "SyntheticData"))
    if not identity.StudyInstanceUID:
        identity.StudyInstanceUID = derived_uid("raw study", str(identity.PatientID), scan_key)
    return identity


def _public_text(elements: Elements, depth: int) -> Dataset:
    values: dict[str, object] = {}
    for tag in filter(dictionary_has_tag, elements.values):
        vr, keyword = dictionary_VR(tag), dictionary_keyword(tag)
        if keyword and vr in _TEXT_VRS and keyword != "SpecificCharacterSet":
            values[keyword] = elements.text(keyword)
        elif keyword and vr == "SQ" and depth:
            values[keyword] = [_public_text(item, depth - 1) for item in elements.items(keyword)]
    return _dataset(values)


def _dataset(values: Mapping[str, object]) -> Dataset:
    dataset = Dataset()
    with warnings.catch_warnings(action="ignore"):
        for keyword, value in values.items():
            with suppress(ValueError, TypeError, OverflowError):  # Text that its VR cannot hold.
                setattr(dataset, keyword, value)
    return dataset
