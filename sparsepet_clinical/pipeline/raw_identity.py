"""Whose raw data it is, and how they lay."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset, dcmread

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.identity import carry_over, copy_identity
from sparsepet_clinical.dicom.scan import scan
from sparsepet_clinical.dicom.vendor_identity import OF_THE_SCAN, patient_of
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.choice import conflict
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo

_MAX_ID_LENGTH = 64


def packed_identity(
    own: Dataset | None, maps: Sequence[SeriesHeader], like: Path | None, patient_id: str | None, scratch: Path
) -> Dataset:
    """A container's patient and study: the vendor's where it names any. The DICOM `maps` must share them."""
    given = identity_like(like, scratch) if like else None
    if own is not None and own.get("PatientID"):
        if given is not None and _whose(given) != _whose(own):
            raise InputError(
                "The --like DICOM is of another patient or study than the raw data's header. Leave it out."
            )
        identity = own
    elif given is not None:
        identity = given
        carry_over(own or Dataset(), identity, OF_THE_SCAN[1:])
    elif maps and maps[0].patient.id == (patient_id or "").strip() != "":
        identity = identity_like(maps[0].files[0], scratch)
    else:
        identity = own or Dataset()
    identity = with_patient_id(identity, patient_id)
    is_apart = any((one.patient.id, one.patient.issuer, one.study_uid) != _whose(identity) for one in maps)
    if is_apart or any(conflict(one.patient, patient_of(identity)) for one in maps):
        raise InputError(
            "The attenuation map beside the scan is of another patient or study, so the two would never meet. "
            "Give it as --like if the raw files name no patient, or move it away."
        )
    return identity


def _whose(identity: Dataset) -> tuple[str, ...]:
    return tuple(str(identity.get(key) or "") for key in ("PatientID", "IssuerOfPatientID", "StudyInstanceUID"))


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
        raise InputError(
            "--patient-id differs from the ID in the raw data's header or the --like DICOM. Give only the right one."
        )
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
