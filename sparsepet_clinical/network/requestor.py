"""Asking a peer for an association, and for operations on it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from pydicom.uid import ImplicitVRLittleEndian

from sparsepet_clinical.network.dial import Client
from sparsepet_clinical.network.encoding import Fields
from sparsepet_clinical.network.failure import PeerError, ProtocolError
from sparsepet_clinical.network.link import Link, Message, Operation, Pdu
from sparsepet_clinical.network.negotiation import VERIFICATION, Context, Result, Terms, decode_terms, encode_terms
from sparsepet_clinical.network.peer import Destination, parse_ae_title
from sparsepet_clinical.network.settings import STALL_S, Tls

Offer = tuple[str, str]
"""A SOP class and a transfer syntax."""

_PASSING_REJECTION = 2
_RELEASE_TIMEOUT_S = 5


class Association:
    """`accepted` gives the context of each offer that the peer took."""

    def __init__(self, link: Link, accepted: Mapping[Offer, int]) -> None:
        self.link, self.accepted = link, accepted
        self._operation, self._message_id = 0, 0

    def ask(self, offer: Offer, operation: Operation, command: Fields, data: IO[bytes] | None = None) -> None:
        self._operation, self._message_id = operation, self._message_id % 0xFFFF + 1
        self.link.send(
            self.accepted[offer], {**command, "CommandField": operation, "MessageID": self._message_id}, data
        )

    def next_message(self) -> Message:
        """A request of the peer's, or a response to our latest."""
        message = self.link.receive()
        if message is None:
            self.link.write_pdu(Pdu.RELEASED)
            raise ConnectionAbortedError
        answered = (message.operation, message.command.count("MessageIDBeingRespondedTo"))
        if message.is_response and answered != (self._operation, self._message_id):
            raise ProtocolError("answered a request that we did not make")
        return message

    def response(self, timeout_s: float) -> Message:
        if not self.link.has_input(timeout_s):
            raise TimeoutError
        message = self.next_message()
        if not message.is_response:
            raise ProtocolError("sent a request where an answer was due")
        return message


class Requestor(Client[Destination]):
    """Talks to one peer under one AE title."""

    def __init__(
        self, ae_title: str, destination: Destination, tls: Tls | None = None, stall_s: float = STALL_S
    ) -> None:
        super().__init__(destination, tls, stall_s)
        self._ae_title = parse_ae_title(ae_title)

    def echo(self) -> None:
        """Raise a `PeerError` unless the peer answers a C-ECHO."""
        offer = (VERIFICATION, ImplicitVRLittleEndian)
        with self._association([offer]) as association:
            self._require(association, offer, "C-ECHO")
            association.ask(offer, Operation.C_ECHO, {"AffectedSOPClassUID": VERIFICATION})
            if status := association.response(self._stall_s).status:
                raise PeerError(f"{self._peer} answered C-ECHO with status 0x{status:04X}.")

    def _require(self, association: Association, offer: Offer, service: str) -> None:
        if offer not in association.accepted:
            raise PeerError(f"{self._peer} does not offer {service} to {self._ae_title}.", lasting=True)

    @contextmanager
    def _association(self, offers: Sequence[Offer]) -> Iterator[Association]:
        """Released, also after a `PeerError`: an archive may drop what an aborted association brought."""
        with self._connection() as connection:
            link = Link(connection)
            association = self._negotiate(link, offers)
            try:
                yield association
            except PeerError:
                self._release(link)
                raise
            except BaseException:
                link.abort()
                raise
            self._release(link)

    def _release(self, link: Link) -> None:
        with suppress(OSError):  # The work is over, however the peer takes its leave.
            link.connection.settimeout(min(_RELEASE_TIMEOUT_S, self._stall_s))
            link.write_pdu(Pdu.RELEASE)
            link.read_pdu(Pdu.RELEASED)

    def _negotiate(self, link: Link, offers: Sequence[Offer]) -> Association:
        proposed = {2 * index + 1: offer for index, offer in enumerate(offers)}
        contexts = tuple(Context(key, sop_class, (syntax,)) for key, (sop_class, syntax) in proposed.items())
        link.write_pdu(Pdu.REQUEST, encode_terms(Terms(self._peer.ae_title, self._ae_title, contexts), answer=False))
        kind, body = link.read_pdu(Pdu.ACCEPT, Pdu.REJECT)
        if kind == Pdu.REJECT:
            if body[1:2] == bytes([_PASSING_REJECTION]):
                raise PeerError(f"{self._peer} rejected the association for now. It may be busy.")
            advice = f"Check its AE title, and that it allows {self._ae_title}."
            raise PeerError(f"{self._peer} rejected the association. {advice}", lasting=True)
        answer = decode_terms(body)
        link.max_pdu_bytes = answer.max_pdu_bytes
        taken = [one for one in answer.contexts if one.result == Result.ACCEPTED and one.id in proposed]
        return Association(link, {proposed[one.id]: one.id for one in taken if one.syntaxes == proposed[one.id][1:]})
