"""What a PETSIRD header says of the patient and the scan."""

import math
import re
from dataclasses import replace
from datetime import datetime
from typing import Any

from sparsepet_clinical.dicom.radionuclides import radionuclide_coded
from sparsepet_clinical.raw.petsird.elements import ModuleType
from sparsepet_clinical.raw.petsird.stream import Stream
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo

# DICOM's context groups 21 and 20, in SNOMED CT and in the older SNOMED RT.
_ENTRIES = {"102540008": "HF", "F-10470": "HF", "102541007": "FF", "F-10480": "FF"}
_ROTATIONS = {"40199007": "S", "F-10340": "S", "1240000": "P", "F-10310": "P"}
_UID = re.compile(r"(?=.{3,64}$)(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*))+")


def scan_info(stream: Stream, exam: Any, types: list[ModuleType]) -> ScanInfo:
    """The header does not give the duration or the bed's position: the time blocks do."""
    low, high = min(float(t.energy_edges_kev[0]) for t in types), max(float(t.energy_edges_kev[-1]) for t in types)
    info = ScanInfo(vendor="PETSIRD", in_utc=True, energy_window_kev=(low, high) if 0 < low < high < 1e4 else None)
    if exam is None:
        return info
    info = replace(info, position=_position(stream, exam.patient_orientation), start=_moment(exam.start_of_acquisition))
    if len(exam.radiopharmaceuticals) != 1:
        return info
    given = exam.radiopharmaceuticals[0]
    code, dose_mbq = given.radionuclide_code_sequence, given.radionuclide_total_dose
    nuclide = radionuclide_coded(code.code_value, code.code_meaning)
    return replace(
        info,
        radionuclide=nuclide.name if nuclide else None,
        half_life_s=nuclide.half_life_s if nuclide else None,
        branching_fraction=nuclide.branching_fraction if nuclide else None,
        tracer="".join(filter(str.isprintable, given.radiopharmaceutical_code_sequence.code_meaning))[:64] or None,
        injected_bq=1e6 * dose_mbq if 0 < dose_mbq < math.inf else None,
        injection=_moment(given.radiopharmaceutical_start_date_time),
    )


def identity(stream: Stream, exam: Any) -> dict[str, str]:
    """By DICOM keyword, what the header gives."""
    if exam is None:
        return {}
    patient = exam.patient
    if len(patient.patient_id) > 64 or "\\" in patient.patient_id or not patient.patient_id.isprintable():
        raise stream.error("has a patient ID that DICOM cannot hold: up to 64 printable characters, and no backslash.")
    found = {"PatientID": patient.patient_id.strip()}
    if patient.patients_sex in ("M", "F", "O"):
        found["PatientSex"] = patient.patients_sex
    sizes = {"PatientSize": patient.patients_size, "PatientWeight": patient.patients_weight}
    found |= {keyword: f"{value:.6g}" for keyword, value in sizes.items() if 0 < value < math.inf}
    uids = {"StudyInstanceUID": exam.study_instance_uid, "FrameOfReferenceUID": exam.frame_of_reference_uid}
    found |= {keyword: uid for keyword, uid in uids.items() if _UID.fullmatch(uid)}
    return {keyword: value for keyword, value in found.items() if value}


def _position(stream: Stream, orientation: Any) -> PatientPosition | None:
    entry = orientation.patient_gantry_relationship_code_sequence.code_value
    rotation = orientation.patient_orientation_modifier_code_sequence.code_value
    if not entry and not rotation:
        return None
    if entry not in _ENTRIES or rotation not in _ROTATIONS:
        raise stream.error(
            f"gives the patient's position by the codes {entry[:20]!r} and {rotation[:20]!r}. "
            "It must be head or feet first, and supine or prone."
        )
    return PatientPosition(_ENTRIES[entry] + _ROTATIONS[rotation])


def _moment(value: Any) -> datetime | None:
    """The library writes the start of 1970 for a time that was not set."""
    if value is None or value.numpy_value.astype(int) <= 0:
        return None
    return value.to_datetime().replace(tzinfo=None)
