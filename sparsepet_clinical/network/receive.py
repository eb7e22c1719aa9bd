"""Accepting C-ECHO and C-STORE."""

import logging
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import ip_address

from pydicom import uid
from pynetdicom import AllStoragePresentationContexts, build_context, evt
from pynetdicom.presentation import PresentationContext

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.entity import application_entity, hang_up, tune_connection
from sparsepet_clinical.network.peer import Sender

_LOG = logging.getLogger(__name__)

_VERIFICATION = "1.2.840.10008.1.1"
_CLASSES = {context.abstract_syntax for context in AllStoragePresentationContexts} | {_VERIFICATION}
_LOSSLESS_SYNTAXES = {
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
}
_MAX_ASSOCIATIONS = 32
_LAST_OBJECT_S = 10


class Receiver:
    """Listens from construction until `close`. `on_store` answers each object with a status.

    With no `allow`, any program on this machine gets in and nobody else can connect.
    """

    def __init__(self, ae_title: str, port: int, allow: Sequence[Sender], on_store: Callable[[evt.Event], int]) -> None:
        self._allow = allow
        self._entity = application_entity(ae_title)
        self._entity.maximum_associations = _MAX_ASSOCIATIONS
        try:
            server = self._entity.start_server(
                (listening_address(allow), port),
                block=False,
                contexts=[build_context(_VERIFICATION)],
                evt_handlers=[
                    (evt.EVT_CONN_OPEN, tune_connection),
                    (evt.EVT_REQUESTED, self._on_request),
                    (evt.EVT_C_STORE, on_store),
                ],
            )
        except OSError as error:
            raise InputError(f"Port {port} cannot be opened: {error.strerror}. Choose another.") from None
        assert server is not None
        self._server = server
        self.host, self.port = str(server.server_address[0]), server.server_address[1]

    def close(self) -> None:
        """Stop listening, drop the open connections, and wait for the objects that are being stored."""
        with suppress(ValueError):  # It was closed before.
            self._server.shutdown()
        associations = self._server.active_associations
        established = [association for association in associations if association.is_established]
        for association in associations:
            hang_up(association.dul.socket.socket if association.dul.socket else None)
        for association in established:
            association.join(_LAST_OBJECT_S)

    def _on_request(self, event: evt.Event) -> None:
        # pynetdicom goes on if this raises, but then only with the server's own context, which cannot store.
        association = event.assoc
        sender = sender_of(event)
        if self._allow and not is_allowed(sender, self._allow):
            _LOG.warning("Rejected %r, which is not an allowed sender", str(sender))
            association.acse.send_reject(0x01, 0x01, 0x03)  # Permanent: calling AE title not recognised.
            association.kill()
        else:
            association.acceptor.supported_contexts = _supported(association.requestor.requested_contexts)


def sender_of(event: evt.Event) -> Sender:
    requestor = event.assoc.requestor
    return Sender(requestor.primitive.calling_ae_title.strip() if requestor.primitive else "", requestor.address)


def is_allowed(sender: Sender, allow: Sequence[Sender]) -> bool:
    """Whether one entry has both the sender's AE title and its address."""
    return any(entry.ae_title == sender.ae_title and sender.host in _addresses(entry.host) for entry in allow)


def listening_address(allow: Sequence[Sender]) -> str:
    """Loopback, unless an allowed sender is on another machine."""
    return "127.0.0.1" if all(_is_loopback(sender.host) for sender in allow) else "0.0.0.0"


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _addresses(host: str) -> set[str]:
    try:
        return {str(found[4][0]) for found in socket.getaddrinfo(host, None, socket.AF_INET)}
    except OSError:
        return set()


def _supported(requested: Sequence[PresentationContext]) -> list[PresentationContext]:
    """Only what was asked for, in the sender's order, so that it need not transcode. Implicit VR is last."""
    syntaxes: dict[str, list[str]] = {}
    for context in requested:
        if context.abstract_syntax in _CLASSES:
            usable = [syntax for syntax in context.transfer_syntax if syntax in _LOSSLESS_SYNTAXES]
            syntaxes.setdefault(str(context.abstract_syntax), []).extend(usable)
    return [
        build_context(sop_class, sorted(dict.fromkeys(offers), key=lambda s: s == uid.ImplicitVRLittleEndian))
        for sop_class, offers in syntaxes.items()
        if offers
    ]
