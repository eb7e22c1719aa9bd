"""Storage commitment, push model (PS3.4 annex J): asking a PACS to vouch for what it was sent."""

import io
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom.uid import ImplicitVRLittleEndian

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.network.batch import sound_instances
from sparsepet_clinical.network.encoding import Fields, encode
from sparsepet_clinical.network.failure import PeerError, ProtocolError, Status, is_lasting
from sparsepet_clinical.network.link import Link, Message, Operation
from sparsepet_clinical.network.requestor import Association, Requestor

COMMITMENT_CLASS = "1.2.840.10008.1.20.1"

_WELL_KNOWN_INSTANCE = "1.2.840.10008.1.20.1.1"
_OFFER = (COMMITMENT_CLASS, ImplicitVRLittleEndian)


class NotOfferedError(PeerError):
    """The peer has no storage commitment, or none for us."""


@dataclass(frozen=True)
class Commitment:
    """A PACS's answer, by instance UID. `failed` gives reasons, such as 0x0112 for an object that it lacks.

    An object that was asked about and is in neither is not committed.
    """

    transaction_uid: str
    committed: frozenset[str]
    failed: Mapping[str, int]


def read_commitment(report: Elements) -> Commitment:
    failed = {
        item.text("ReferencedSOPInstanceUID"): item.count("FailureReason") for item in report.items("FailedSOPSequence")
    }
    named = frozenset(item.text("ReferencedSOPInstanceUID") for item in report.items("ReferencedSOPSequence"))
    return Commitment(report.text("TransactionUID"), named.difference(failed), failed)


class CommitmentClient(Requestor):
    def request(self, files: Sequence[Path], transaction_uid: str, wait_s: float = 5) -> Commitment | None:
        """The answer, if it comes on this association within `wait_s`. Otherwise the PACS will call us with it."""
        references = [
            {"ReferencedSOPClassUID": instance.sop_class_uid, "ReferencedSOPInstanceUID": instance.sop_instance_uid}
            for instance in sound_instances(files).values()
        ]
        command: Fields = {
            "RequestedSOPClassUID": COMMITMENT_CLASS,
            "RequestedSOPInstanceUID": _WELL_KNOWN_INSTANCE,
            "ActionTypeID": 1,
        }
        action = encode({"TransactionUID": transaction_uid, "ReferencedSOPSequence": references})
        with self._association([_OFFER]) as association:
            if _OFFER not in association.accepted:
                raise NotOfferedError(f"{self._peer} does not offer storage commitment.", lasting=True)
            association.ask(_OFFER, Operation.N_ACTION, command, io.BytesIO(action))
            answer = None
            while not (message := association.next_message()).is_response:
                answer = _take_report(association.link, message, transaction_uid) or answer
            association.link.data_set(message)
            if status := message.status:
                text = f"{self._peer} answered the request for commitment with status 0x{status:04X}."
                raise PeerError(text, lasting=is_lasting(status))
            return answer or _wait_for_report(association, transaction_uid, wait_s)


def _wait_for_report(association: Association, transaction_uid: str, wait_s: float) -> Commitment | None:
    deadline = time.monotonic() + wait_s
    with suppress(OSError):  # A PACS that will call back may hang up first.
        while (left_s := deadline - time.monotonic()) > 0 and association.link.has_input(left_s):
            if answer := _take_report(association.link, association.next_message(), transaction_uid):
                return answer
    return None


def _take_report(link: Link, message: Message, transaction_uid: str) -> Commitment | None:
    """A report on another transaction is declined, so that the PACS brings it to the listener."""
    if message.operation != Operation.N_EVENT_REPORT:
        raise ProtocolError("sent a request where a commitment report was due")
    answer = read_commitment(link.data_set(message))
    is_ours = answer.transaction_uid == transaction_uid
    link.respond(message, Status.SUCCESS if is_ours else Status.PROCESSING_FAILURE)
    return answer if is_ours else None
