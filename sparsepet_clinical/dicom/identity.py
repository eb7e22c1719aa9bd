"""The patient and study that a new object belongs to."""

import copy
import re
import warnings

from pydicom import Dataset

from sparsepet_clinical.dicom.uids import derived_uid
from sparsepet_clinical.dicom.values import decimal

UNIDENTIFIED = "UNIDENTIFIED"
_ALWAYS_PRESENT = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_WHERE_STATED = (
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "IssuerOfAccessionNumberSequence",
    "PatientAge",
    "PatientSize",
    "PatientWeight",
    "StudyDescription",
    "PatientIdentityRemoved",
    "DeidentificationMethod",
    "DeidentificationMethodCodeSequence",
    "LongitudinalTemporalInformationModified",
    "QualityControlSubject",
    "TimezoneOffsetFromUTC",
)
_NUMBER = r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?"
_VALID = {
    "PatientSex": "[MFO]",
    "PatientAge": r"\d{3}[DWMY]",
    "PatientSize": _NUMBER,
    "PatientWeight": _NUMBER,
    "Laterality": "[RL]",
}
"""These identify nobody, so a value that would make the new object invalid is left behind."""


def copy_identity(source: Dataset) -> Dataset:
    """The patient and study attributes of `source` and nothing else, in UTF-8."""
    identity = Dataset()
    identity.SpecificCharacterSet = "ISO_IR 192"
    for keyword in _ALWAYS_PRESENT:
        setattr(identity, keyword, None)
    carry_over(source, identity, _ALWAYS_PRESENT + _WHERE_STATED)
    return identity


def carry_over(source: Dataset, target: Dataset, keywords: tuple[str, ...]) -> None:
    """Copy the attributes that have a value, as text, so that `target` can use another character set."""
    # A value that breaks its VR's rules is still the one by which the PACS knows the patient.
    with warnings.catch_warnings(action="ignore"):
        for keyword in keywords:
            try:
                if keyword in source and not source[keyword].is_empty:
                    if keyword in _VALID and not re.fullmatch(_VALID[keyword], str(source[keyword].value)):
                        continue
                    holder = Dataset()
                    holder.add(copy.deepcopy(source[keyword]))
                    for element in holder.iterall():
                        if element.VR == "PN" and element.VM == 1:
                            element.value = str(element.value)
                        elif element.VR == "DS" and element.VM == 1 and len(str(element.value)) > 16:
                            element.value = decimal(float(element.value))
                    holder.remove_private_tags()
                    target.update(holder)
            except ValueError:
                continue  # Bytes that pydicom cannot read as their VR.


def unidentified(key: str) -> Dataset:
    """An identity that says that there is none, and that no PACS will merge with another."""
    study_uid = derived_uid(key, "study")
    source = Dataset()
    source.PatientName = UNIDENTIFIED
    source.PatientID = f"{UNIDENTIFIED}-{study_uid[-12:]}"
    source.StudyInstanceUID = study_uid
    source.StudyDescription = "Unidentified raw data"
    return copy_identity(source)
