"""Sending files by C-STORE."""

import io
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from pydicom.filereader import read_dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom.dsutils import encode
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from sparsepet_clinical.dicom.instance import Instance
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.batch import NotStoredError, Progress, send_each, sound_instances, status_error
from sparsepet_clinical.network.encoding import Fields, open_data_set
from sparsepet_clinical.network.link import Operation
from sparsepet_clinical.network.requestor import Association, Offer, Requestor

_MAX_CONTEXTS = 128
_PLAIN = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)


class StoreClient(Requestor):
    """Sends each data set as the bytes in its file, unless the peer takes only the other uncompressed syntax."""

    def send(self, files: Sequence[Path], progress: Progress) -> None:
        """Send `files` over one association. A `PeerError` means that some may not be stored."""
        if instances := sound_instances(files):
            with self._association(_all_offers(instances.values())) as association:
                send_each(self._peer, instances, partial(self._store, association), progress)

    def _store(self, association: Association, path: Path, instance: Instance) -> None:
        offer = next((offer for offer in _offers(instance) if offer in association.accepted), None)
        if offer is None:
            kind, syntax = (UID(uid).name for uid in (instance.sop_class_uid, instance.transfer_syntax_uid))
            raise NotStoredError(f"does not take {kind} in {syntax}", lasting=True)
        command: Fields = {
            "AffectedSOPClassUID": instance.sop_class_uid,
            "AffectedSOPInstanceUID": instance.sop_instance_uid,
            "Priority": 0,
        }
        with open_data_set(path) if offer[1] == instance.transfer_syntax_uid else _recoded(path, offer[1]) as data:
            association.ask(offer, Operation.C_STORE, command, data)
            n_bytes = data.tell()
        status = association.response(self._reply_timeout_s(n_bytes)).status
        if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
            raise status_error(status)


def _offers(instance: Instance) -> list[Offer]:
    """The file's own syntax, and for an uncompressed file the other that needs no codec."""
    own = instance.transfer_syntax_uid
    return [(instance.sop_class_uid, syntax) for syntax in (own, *(_PLAIN if own in _PLAIN else ()))]


def _all_offers(instances: Iterable[Instance]) -> list[Offer]:
    offers = sorted({offer for instance in instances for offer in _offers(instance)})
    if len(offers) > _MAX_CONTEXTS:
        raise InputError(f"These files need over {_MAX_CONTEXTS} presentation contexts. Send them in parts.")
    return offers


def _recoded(path: Path, syntax: str) -> IO[bytes]:
    """From the other of the two plain syntaxes, in memory."""
    to_implicit = syntax == ImplicitVRLittleEndian
    with open_data_set(path) as file:
        dataset = read_dataset(file, is_implicit_VR=not to_implicit, is_little_endian=True)
    data = encode(dataset, is_implicit_vr=to_implicit, is_little_endian=True)
    if data is None:
        raise NotStoredError(f"takes only {UID(syntax).name}, in which one object cannot be written", lasting=True)
    return io.BytesIO(data)
