"""Accepting C-ECHO, C-STORE and storage commitment reports."""

import ssl
from collections.abc import Callable, Sequence
from dataclasses import replace

from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from sparsepet_clinical.network.access import Objection, listening_address, objection_to
from sparsepet_clinical.network.commitment import COMMITMENT_CLASS, Commitment, read_commitment
from sparsepet_clinical.network.door import Capacity, Door, Visit, drain
from sparsepet_clinical.network.failure import ProtocolError, RefusedError, Status
from sparsepet_clinical.network.incoming import STORAGE_CLASSES, Announced, OnRefusal, OnStore, choose_syntax
from sparsepet_clinical.network.link import Link, Message, Operation, Pdu, read_data_set
from sparsepet_clinical.network.negotiation import VERIFICATION, Context, Result, Terms, decode_terms, encode_terms
from sparsepet_clinical.network.peer import Sender, parse_ae_title

OnCommitment = Callable[[Commitment, Sender], object]
"""Returns once the report is recorded, or raises `RefusedError`."""

_REJECTIONS = {Objection.STRANGER: (1, 1, 3), Objection.NO_ADDRESS: (2, 1, 1), Objection.BUSY: (2, 3, 2)}
"""Result, source and reason (PS3.8 table 9-21)."""
_PLAIN = (ImplicitVRLittleEndian, ExplicitVRLittleEndian)


class Receiver(Door):
    """Listens from construction until `close`. It answers to any called AE title, and passes that on.

    With no `allow`, any program on this machine gets in and nobody else can connect.
    """

    def __init__(
        self,
        ae_title: str,
        port: int,
        allow: Sequence[Sender],
        on_store: OnStore,
        *,
        capacity: Capacity | None = None,
        tls: ssl.SSLContext | None = None,
        on_commitment: OnCommitment | None = None,
        on_refusal: OnRefusal = lambda sender, reason: None,
    ) -> None:
        self._ae_title = parse_ae_title(ae_title)
        self._allow, self._on_store, self._on_commitment = allow, on_store, on_commitment
        super().__init__((listening_address(allow), port), self._associate, capacity or Capacity(), tls, on_refusal)

    def _associate(self, visit: Visit) -> None:
        link = Link(visit.connection)
        try:
            link.write_pdu(*self._converse(visit, link))
        except BaseException:
            link.abort()
            raise

    def _converse(self, visit: Visit, link: Link) -> tuple[Pdu, bytes]:
        """Returns our last word, which is said only once the association's place is free again."""
        request = decode_terms(link.read_pdu(Pdu.REQUEST)[1])
        sender = Sender(request.calling, visit.host)
        visit.name = str(sender)
        if objection := objection_to(sender, self._allow):
            return self._reject(visit, objection)
        with visit.place() as has_place:
            if not has_place:
                return self._reject(visit, Objection.BUSY)
            answers = tuple(map(self._negotiate, request.contexts))
            accepted = {context.id: context for context in answers if context.result == Result.ACCEPTED}
            if not accepted:
                self._on_refusal(visit.name, "it offers no class and transfer syntax that we take")
            provides = request.provides & {COMMITMENT_CLASS}
            answer = Terms(request.called, request.calling, answers, provides=provides)
            link.max_pdu_bytes = request.max_pdu_bytes
            link.write_pdu(Pdu.ACCEPT, encode_terms(answer, answer=True))
            while message := link.receive():
                if message.context_id not in accepted or message.is_response:
                    raise ProtocolError("sent a message that was not agreed on")
                if not self._answer(link, message, accepted[message.context_id], sender, request.called):
                    return Pdu.ABORT, bytes(4)
        return Pdu.RELEASED, bytes(4)

    def _reject(self, visit: Visit, objection: Objection) -> tuple[Pdu, bytes]:
        self._on_refusal(visit.name, str(objection))
        return Pdu.REJECT, bytes((0, *_REJECTIONS[objection]))

    def _negotiate(self, proposed: Context) -> Context:
        sop_class = proposed.sop_class_uid
        if sop_class in STORAGE_CLASSES:
            syntax = choose_syntax(sop_class, proposed.syntaxes)
        elif sop_class == VERIFICATION or (sop_class == COMMITMENT_CLASS and self._on_commitment):
            syntax = next((offer for offer in proposed.syntaxes if offer in _PLAIN), None)
        else:
            return replace(proposed, syntaxes=_PLAIN[:1], result=Result.CLASS_NOT_SUPPORTED)
        if syntax is None:
            return replace(proposed, syntaxes=_PLAIN[:1], result=Result.SYNTAXES_NOT_SUPPORTED)
        return replace(proposed, syntaxes=(syntax,))

    def _answer(self, link: Link, message: Message, context: Context, sender: Sender, called: str) -> bool:
        """False if the association cannot go on, because a refused object does not end."""
        blocks, [syntax] = link.blocks(message), context.syntaxes
        status, reason = int(Status.SUCCESS), ""
        try:
            if message.operation == Operation.C_STORE and context.sop_class_uid in STORAGE_CLASSES:
                if message.command.text("AffectedSOPClassUID") != context.sop_class_uid:
                    raise RefusedError(Status.NOT_AS_ANNOUNCED, "its class differs from its presentation context's")
                instance_uid = message.command.text("AffectedSOPInstanceUID")
                announced = Announced(context.sop_class_uid, instance_uid, syntax, sender, called or self._ae_title)
                self._on_store(announced, blocks)
            elif message.operation == Operation.N_EVENT_REPORT and context.sop_class_uid == COMMITMENT_CLASS:
                assert self._on_commitment
                report = read_data_set(blocks, explicit=syntax == ExplicitVRLittleEndian)
                self._on_commitment(read_commitment(report), sender)
            elif message.operation != Operation.C_ECHO:
                raise RefusedError(Status.UNRECOGNISED_OPERATION, "it asked for an operation that we do not offer")
        except RefusedError as error:
            status, reason = error.status, str(error)
            self._on_refusal(str(sender), reason)
        has_ended = drain(blocks)
        link.respond(message, status, reason)
        return has_ended
