"""Sending files by C-STORE."""

import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_file_meta_info
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import _config, build_context, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS

from sparsepet_clinical.dicom.instance import Instance, read_instance
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.entity import application_entity, hang_up, socket_of, tune_connection
from sparsepet_clinical.network.peer import Destination

_STORED = (0x0000, 0xB000, 0xB006, 0xB007)
_MAX_CONTEXTS = 128
_REPLY_TIMEOUT_S = 60
_SLOWEST_BYTES_PER_S = 100_000


class StoreClient:
    """Sends to one destination under one AE title."""

    def __init__(self, ae_title: str, destination: Destination) -> None:
        self._entity = application_entity(ae_title)
        self._destination = destination
        _config.STORE_SEND_CHUNKED_DATASET = True  # A path is then sent as its bytes, without being parsed.
        self._socket: socket.socket | None = None

    def send(self, files: Sequence[Path], progress: Callable[[str, int, int], None]) -> None:
        """Send `files` over one association. A `ConnectionError` means that some may not be stored."""
        instances = {path: _sound_instance(path) for path in files}
        association = self._associate(_contexts(instances.values()))
        try:
            for done, path in enumerate(files):
                progress("Sending", done, len(files))
                timeout_s = _REPLY_TIMEOUT_S + path.stat().st_size / _SLOWEST_BYTES_PER_S
                association.dimse_timeout = association.network_timeout = timeout_s
                if failure := _store_one(association, path, instances[path]):
                    raise ConnectionError(f"{self._destination} {failure}; {done} of {len(files)} objects were stored.")
        except BaseException:
            self.hang_up()
            association.abort()
            raise
        association.release()

    def hang_up(self) -> None:
        """Make a `send` on another thread fail now."""
        hang_up(self._socket)

    def _note_socket(self, event: evt.Event) -> None:
        """The first primitive is the request, which is queued before the socket connects."""
        self._socket = self._socket or socket_of(event)

    def _associate(self, contexts: list[PresentationContext]) -> Association:
        peer, self._socket = self._destination, None
        try:
            association = self._entity.associate(
                peer.host,
                peer.port,
                contexts,
                ae_title=peer.ae_title,
                max_pdu=self._entity.maximum_pdu_size,
                evt_handlers=[(evt.EVT_ACSE_SENT, self._note_socket), (evt.EVT_CONN_OPEN, tune_connection)],
            )
        except OSError as error:
            raise ConnectionError(f"{peer} cannot be reached: {error.strerror}.") from None
        if association.is_established:
            return association
        if self._socket:
            self._socket.close()  # pynetdicom leaves it open if it never connected.
        if association.is_rejected:
            raise ConnectionError(
                f"{peer} rejected the association. Check its AE title, and that it allows {self._entity.ae_title}."
            )
        if association.rejected_contexts:
            raise ConnectionError(f"{peer} does not take this kind of object.")
        raise ConnectionError(f"{peer} does not answer. Check the host and port, and that it is running.")


def _sound_instance(path: Path) -> Instance:
    instance = read_instance(path)
    if instance.damage:
        raise InputError(f"{path.name} {instance.damage}, so nothing was sent.")
    return instance


def _contexts(instances: Iterable[Instance]) -> list[PresentationContext]:
    """Each file's own syntax, and for uncompressed files both of those that need no codec."""
    plain = {ExplicitVRLittleEndian, ImplicitVRLittleEndian}
    pairs = set()
    for instance in instances:
        syntax = instance.transfer_syntax_uid
        pairs |= {(instance.sop_class_uid, offer) for offer in (plain if syntax in plain else {syntax})}
    if len(pairs) > _MAX_CONTEXTS:
        raise InputError(f"These files need over {_MAX_CONTEXTS} presentation contexts. Send them in parts.")
    return [build_context(sop_class, syntax) for sop_class, syntax in sorted(pairs)]


def _store_one(association: Association, path: Path, instance: Instance) -> str | None:
    """What the peer did wrong, or None."""
    try:
        status = association.send_c_store(_as_sent(association, path, instance)).get("Status")
    except ValueError:
        return "does not take one object's class or transfer syntax"
    except RuntimeError:
        return "closed the connection"
    if status is None:
        return "closed the connection or did not reply in time"
    if status in _STORED:
        return None
    _, meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "unknown"))
    return f"answered with status 0x{status:04X} ({meaning})"


def _as_sent(association: Association, path: Path, instance: Instance) -> Path | Dataset:
    """The file as it is, unless the peer needs another syntax or its file meta is absent or stale."""
    needed = (instance.sop_class_uid, instance.transfer_syntax_uid)
    if any(
        (context.abstract_syntax, context.transfer_syntax[0]) == needed for context in association.accepted_contexts
    ):
        with suppress(InvalidDicomError):
            meta = read_file_meta_info(path)
            stated = map(meta.get, ("MediaStorageSOPInstanceUID", "MediaStorageSOPClassUID", "TransferSyntaxUID"))
            if tuple(stated) == (instance.sop_instance_uid, *needed):
                return path
    dataset = dcmread(path, force=True)
    dataset.file_meta.TransferSyntaxUID = UID(instance.transfer_syntax_uid)
    return dataset
