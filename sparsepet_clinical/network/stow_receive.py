"""Accepting STOW-RS (PS3.18 10.5): `application/dicom` parts, one request to a connection."""

import base64
import json
import re
import secrets
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import suppress
from email.message import Message
from http import HTTPStatus
from itertools import chain
from typing import Any
from urllib.parse import unquote

import h11

from sparsepet_clinical.network.access import LOOPBACK, Objection, listening_address, objection_to
from sparsepet_clinical.network.door import Capacity, Door, Visit, drain
from sparsepet_clinical.network.encoding import HEAD_BYTES, printable, split_file
from sparsepet_clinical.network.failure import ProtocolError, RefusedError, Status, is_lasting
from sparsepet_clinical.network.incoming import STORAGE_CLASSES, Announced, OnRefusal, OnStore, choose_syntax
from sparsepet_clinical.network.link import BLOCK_BYTES
from sparsepet_clinical.network.multipart import parts_of
from sparsepet_clinical.network.peer import Sender, is_uid
from sparsepet_clinical.network.settings import Stow
from sparsepet_clinical.network.stow import (
    FAILED_SOPS,
    FAILURE_REASON,
    OTHER_FAILURES,
    SOP_CLASS,
    SOP_INSTANCE,
    STORED_SOPS,
)

MAX_PARTS = 20_000

_PATH = re.compile(r"(?:/(?P<called>[^/]{1,48}))?/dicom-web/studies(?:/(?P<study>[0-9.]{1,64}))?/?")

_Outcome = tuple[str, str, int]
"""An object's class and instance UIDs, and its status."""


class _HttpError(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class StowReceiver(Door):
    """A sender gives an allowed AE title and the password by Basic authentication. Without `tls`, it is local."""

    def __init__(
        self,
        ae_title: str,
        settings: Stow,
        allow: Sequence[Sender],
        on_store: OnStore,
        *,
        capacity: Capacity | None = None,
        tls: ssl.SSLContext | None = None,
        on_refusal: OnRefusal = lambda sender, reason: None,
    ) -> None:
        self._ae_title, self._allow, self._on_store = ae_title, allow, on_store
        self._password = settings.read_password()
        address = (listening_address(allow) if tls else LOOPBACK, settings.port)
        super().__init__(address, self._exchange, capacity or Capacity(), tls, on_refusal)

    def _exchange(self, visit: Visit) -> None:
        http = _Http(visit.connection)
        try:
            status, reply = self._handle(visit, http)
        except _HttpError as error:
            self._on_refusal(visit.name, str(error))
            http.respond(error.status, "text/plain", f"Refused: {error}.\n".encode())
        except ProtocolError as error:
            with suppress(OSError):
                http.respond(HTTPStatus.BAD_REQUEST, "text/plain", f"Refused: it {error}.\n".encode())
            raise
        else:
            http.respond(status, "application/dicom+json", reply)

    def _handle(self, visit: Visit, http: "_Http") -> tuple[HTTPStatus, bytes]:
        request = http.next_event()
        if not isinstance(request, h11.Request):
            raise ConnectionResetError
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        sender = self._authenticate(visit, headers.get("authorization", ""))
        path = _PATH.fullmatch(request.target.decode("latin-1").partition("?")[0])
        if not path:
            raise _HttpError(HTTPStatus.NOT_FOUND, "objects go to /dicom-web/studies")
        if request.method != b"POST":
            return HTTPStatus.METHOD_NOT_ALLOWED, b"{}"
        boundary = _boundary(headers.get("content-type", ""))
        called = printable(unquote(path["called"] or self._ae_title).encode())
        outcomes: list[_Outcome] = []
        with visit.place() as has_place:
            if not has_place:
                raise _HttpError(HTTPStatus.SERVICE_UNAVAILABLE, Objection.BUSY)
            for part in parts_of(http.body(), boundary):
                if len(outcomes) == MAX_PARTS:
                    raise _HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a request has over {MAX_PARTS:,} parts")
                outcomes.append(self._take(part, sender, called, path["study"] or ""))
                if not drain(part):
                    raise _HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "a refused object does not end")
        if not outcomes:
            raise _HttpError(HTTPStatus.BAD_REQUEST, "its request holds no object")
        return _overall([status for _, _, status in outcomes]), _report(outcomes)

    def _authenticate(self, visit: Visit, authorization: str) -> Sender:
        scheme, _, encoded = authorization.partition(" ")
        try:
            title, _, password = base64.b64decode(encoded if scheme.lower() == "basic" else "").partition(b":")
        except ValueError:
            title = password = b""
        if not secrets.compare_digest(password, self._password.encode()):
            raise _HttpError(HTTPStatus.UNAUTHORIZED, "its password is missing or wrong")
        sender = Sender(printable(title), visit.host)
        visit.name = str(sender)
        if objection := objection_to(sender, self._allow):
            is_final = objection is Objection.STRANGER
            raise _HttpError(HTTPStatus.FORBIDDEN if is_final else HTTPStatus.SERVICE_UNAVAILABLE, objection)
        return sender

    def _take(self, part: Iterator[bytes], sender: Sender, called: str, study_uid: str) -> _Outcome:
        sop_class = sop_instance = ""
        try:
            head = bytearray()
            while len(head) < HEAD_BYTES and (block := next(part, None)) is not None:
                head += block
            meta, offset = split_file(bytes(head))
            keywords = ("MediaStorageSOPClassUID", "MediaStorageSOPInstanceUID", "TransferSyntaxUID")
            sop_class, sop_instance, syntax = (uid if is_uid(uid) else "" for uid in map(meta.text, keywords))
            if not (sop_class and sop_instance and syntax):
                raise RefusedError(Status.CANNOT_UNDERSTAND, "it is not a DICOM file with its file meta")
            if sop_class not in STORAGE_CLASSES:
                raise RefusedError(Status.CLASS_NOT_SUPPORTED, "we do not take its class")
            if not choose_syntax(sop_class, [syntax]):
                raise RefusedError(Status.SYNTAX_NOT_SUPPORTED, "we do not take its class in its transfer syntax")
            announced = Announced(sop_class, sop_instance, syntax, sender, called, study_uid)
            self._on_store(announced, chain([memoryview(head)[offset:]], part))
        except RefusedError as error:
            self._on_refusal(str(sender), str(error))
            return sop_class, sop_instance, error.status
        return sop_class, sop_instance, Status.SUCCESS


class _Http:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._state = h11.Connection(h11.SERVER)

    def next_event(self) -> object:
        try:
            while (event := self._state.next_event()) is h11.NEED_DATA:
                self._state.receive_data(self._connection.recv(BLOCK_BYTES))
        except h11.RemoteProtocolError:
            raise ProtocolError("sent a malformed or unfinished HTTP request") from None
        return event

    def body(self) -> Iterator[bytes]:
        if self._state.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=HTTPStatus.CONTINUE, headers=[], reason="Continue"))
        while isinstance(event := self.next_event(), h11.Data):
            yield bytes(event.data)

    def respond(self, status: HTTPStatus, content_type: str, content: bytes) -> None:
        headers = [("Content-Type", content_type), ("Content-Length", str(len(content))), ("Connection", "close")]
        headers += {
            HTTPStatus.UNAUTHORIZED: [("WWW-Authenticate", 'Basic realm="STOW-RS"')],
            HTTPStatus.METHOD_NOT_ALLOWED: [("Allow", "POST")],
        }.get(status, [])
        self._send(h11.Response(status_code=status, headers=headers, reason=status.phrase))
        self._connection.sendall(content)

    def _send(self, event: h11.Event) -> None:
        self._connection.sendall(self._state.send(event) or b"")


def _boundary(content_type: str) -> bytes:
    header = Message()
    header["Content-Type"] = content_type
    boundary, kind = header.get_boundary(), str(header.get_param("type", "application/dicom")).lower()
    if header.get_content_type() != "multipart/related" or kind != "application/dicom" or not boundary:
        raise _HttpError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "only multipart/related of application/dicom is taken")
    return boundary.encode("latin-1", "replace")


def _overall(statuses: Sequence[int]) -> HTTPStatus:
    """Many clients read only this, so any failure that a retry could mend makes it one that they retry."""
    if any(status and not is_lasting(status) for status in statuses):
        return HTTPStatus.SERVICE_UNAVAILABLE
    return HTTPStatus.CONFLICT if all(statuses) else HTTPStatus.ACCEPTED if any(statuses) else HTTPStatus.OK


def _report(outcomes: Sequence[_Outcome]) -> bytes:
    report: dict[str, Any] = {}
    for sop_class, sop_instance, status in outcomes:
        is_named = sop_class and sop_instance
        uids = {SOP_CLASS: sop_class, SOP_INSTANCE: sop_instance} if is_named else {}
        item: dict[str, Any] = {tag: {"vr": "UI", "Value": [uid]} for tag, uid in uids.items()}
        if status:
            item[FAILURE_REASON] = {"vr": "US", "Value": [status]}
        sequence = STORED_SOPS if not status else FAILED_SOPS if is_named else OTHER_FAILURES
        report.setdefault(sequence, {"vr": "SQ", "Value": []})["Value"].append(item)
    return json.dumps(report, sort_keys=True).encode()
