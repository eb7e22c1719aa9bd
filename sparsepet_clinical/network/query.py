"""Finding and fetching a study's series from a PACS, in the study root model (PS3.4 annex C).

DICOM cannot escape `*`, `?` or `\\` in a query. So only checked UIDs are sent, and the patient is compared here.
"""

import io
from dataclasses import dataclass

from pydicom.uid import ImplicitVRLittleEndian

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.header import Patient
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.encoding import Fields, encode
from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.network.link import Operation
from sparsepet_clinical.network.peer import is_uid
from sparsepet_clinical.network.requestor import Association, Requestor

MAX_MATCHES = 10_000

_FIND = ("1.2.840.10008.5.1.4.1.2.2.1", ImplicitVRLittleEndian)
_MOVE = ("1.2.840.10008.5.1.4.1.2.2.2", ImplicitVRLittleEndian)
_PENDING = (0xFF00, 0xFF01)
_UNKNOWN_DESTINATION = 0xA801
_LASTING = (0x0122, 0x0124, 0xA900, _UNKNOWN_DESTINATION)
_MOVE_PATIENCE = 10
"""A PACS need not report while it moves, so it may be silent this many times longer than otherwise."""
_WHOSE = {"PatientID": "", "IssuerOfPatientID": ""}
_WHAT = dict.fromkeys(("SeriesInstanceUID", "Modality", "SeriesDescription", "NumberOfSeriesRelatedInstances"), "")


@dataclass(frozen=True)
class FoundSeries:
    series_uid: str
    modality: str
    description: str
    n_instances: int | None


class QueryClient(Requestor):
    def find_series(self, patient: Patient, study_uid: str) -> list[FoundSeries]:
        """The series that the PACS holds of this patient's study. A blank ID is nobody's."""
        study = {"StudyInstanceUID": _checked(study_uid)}
        if not patient.id:
            return []
        with self._association([_FIND]) as association:
            self._require(association, _FIND, "study root C-FIND")
            studies = self._find(association, {"QueryRetrieveLevel": "STUDY", **study, **_WHOSE}, study_uid)
            owned = [_is_of(match, patient) for match in studies]
            if not any(owned):
                return []
            # A strict PACS refuses patient keys at the series level, so they are asked for only when needed.
            whose = {} if all(owned) else _WHOSE
            matches = self._find(association, {"QueryRetrieveLevel": "SERIES", **study, **_WHAT, **whose}, study_uid)
        found = {
            series_uid: FoundSeries(
                series_uid,
                match.text("Modality"),
                match.text("SeriesDescription"),
                match.count("NumberOfSeriesRelatedInstances") or None,
            )
            for match in matches
            if is_uid(series_uid := match.text("SeriesInstanceUID")) and (not whose or _is_of(match, patient))
        }
        return list(found.values())

    def move_series(self, study_uid: str, series_uid: str) -> int:
        """Have the series sent to our own AE title. Returns the PACS's count, once it has sent them all."""
        keys = {"StudyInstanceUID": _checked(study_uid), "SeriesInstanceUID": _checked(series_uid)}
        command: Fields = {"AffectedSOPClassUID": _MOVE[0], "Priority": 0, "MoveDestination": self._ae_title}
        with self._association([_MOVE]) as association:
            self._require(association, _MOVE, "study root C-MOVE")
            association.ask(
                _MOVE, Operation.C_MOVE, command, io.BytesIO(encode({"QueryRetrieveLevel": "SERIES", **keys}))
            )
            while True:
                response = association.response(_MOVE_PATIENCE * self._stall_s)
                association.link.data_set(response)
                if response.status not in _PENDING:
                    break
        n_moved, n_failed = (response.command.count(f"NumberOf{kind}Suboperations") for kind in ("Completed", "Failed"))
        if response.status or n_failed:
            advice = f"Check that it knows the address and port of {self._ae_title}, and is in allow."
            raise self._status_error("C-MOVE", response.status, f" {n_moved} objects came. {advice}")
        return n_moved

    def _find(self, association: Association, keys: Fields, study_uid: str) -> list[Elements]:
        command: Fields = {"AffectedSOPClassUID": _FIND[0], "Priority": 0}
        association.ask(_FIND, Operation.C_FIND, command, io.BytesIO(encode(keys)))
        matches: list[Elements] = []
        while len(matches) <= MAX_MATCHES:
            response = association.response(self._stall_s)
            match = association.link.data_set(response)
            if response.status in _PENDING:
                matches.append(match)
            elif response.status:
                raise self._status_error("C-FIND", response.status)
            else:
                return [match for match in matches if match.text("StudyInstanceUID") in (study_uid, "")]
        raise PeerError(f"{self._peer} gave over {MAX_MATCHES:,} matches for one study.", lasting=True)

    def _status_error(self, service: str, status: int, more: str = "") -> PeerError:
        return PeerError(
            f"{self._peer} answered {service} with status 0x{status:04X}.{more}", lasting=status in _LASTING
        )


def _is_of(match: Elements, patient: Patient) -> bool:
    """Many archives return no issuer. What they then send is filed under its own headers in any case."""
    return match.text("PatientID") == patient.id and match.text("IssuerOfPatientID") in (patient.issuer, "")


def _checked(uid: str) -> str:
    if not is_uid(uid):
        raise InputError("The PACS can be asked only by a UID, which is digits and dots.")
    return uid
