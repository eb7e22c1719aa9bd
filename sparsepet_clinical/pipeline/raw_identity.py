"""Whose raw data it is, and how they lay."""

from dataclasses import replace
from pathlib import Path

from pydicom import Dataset, dcmread

from sparsepet_clinical.dicom.identity import copy_identity
from sparsepet_clinical.dicom.scan import scan
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo

_MAX_ID_LENGTH = 64


def identity_like(path: Path, scratch: Path) -> Dataset:
    """The patient, study and position of the DICOM file, folder or zip at `path`."""
    series = scan([path], scratch).series
    studies = {(header.patient, header.study_uid) for header in series}
    if len(studies) != 1:
        raise InputError(f"--like needs DICOM of one patient and study, but {path} holds {len(studies)} studies.")
    datasets = [dcmread(h.files[0], stop_before_pixels=True, defer_size="64 KB", force=True) for h in series]
    identity = copy_identity(datasets[0])
    positions = {position for dataset in datasets if (position := dataset.get("PatientPosition"))}
    if len(positions) > 1:
        raise InputError(f"The series in {path} differ in patient position. Give --like one of them.")
    if positions:
        identity.PatientPosition = positions.pop()
    if any(header.synthetic for header in series):
        identity.SyntheticData = "YES"
    return identity


def with_patient_id(identity: Dataset, patient_id: str | None) -> Dataset:
    """`identity` with a patient ID, which it either has or is given."""
    given, present = (patient_id or "").strip(), identity.get("PatientID") or ""
    if not given and not present:
        raise InputError("The raw files name no patient. Give --like with DICOM of the study, or --patient-id.")
    if given and present and given != present:
        raise InputError("--patient-id differs from the ID in the --like DICOM. Give only the right one.")
    if len(given.encode()) > _MAX_ID_LENGTH or "\\" in given or not given.isprintable():
        raise InputError(f"A patient ID has at most {_MAX_ID_LENGTH} printable characters, and no backslash.")
    identity.PatientID = given or present
    return identity


def with_position(info: ScanInfo, identity: Dataset) -> ScanInfo:
    """`info` with the position that `identity` gives. A wrong one would mirror the patient."""
    stated = identity.get("PatientPosition")
    if not stated:
        return info
    if stated not in list(PatientPosition):
        raise InputError(f"The patient position {stated} is not one of {', '.join(PatientPosition)}.")
    if info.position not in (None, stated):
        raise InputError(
            f"The raw header says that the patient lay {info.position}, but the DICOM says {stated}. "
            "Pack it with --like an image of the same scan."
        )
    return replace(info, position=PatientPosition(stated))
