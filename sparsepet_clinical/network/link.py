"""PDUs and DIMSE messages over one blocking socket, in flat memory (PS3.8 9.3 and annex E).

pynetdicom calls its handler only when an object is whole, so no limit could refuse one while it arrives.
"""

import io
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import IO, Any

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.network.encoding import Fields, decode, encode
from sparsepet_clinical.network.failure import ProtocolError
from sparsepet_clinical.network.negotiation import MAX_PDU_BYTES

BLOCK_BYTES = 1 << 20

_PDU = struct.Struct(">BxL")
_FRAGMENT = struct.Struct(">LBB")
_IS_COMMAND, _IS_LAST = 1, 2
_NO_DATA_SET = 0x0101
_RESPONSE = 0x8000
_MAX_ASSOCIATION_BYTES = 1 << 18
_MAX_COMMAND_BYTES = 1 << 16
_MAX_MESSAGE_BYTES = 1 << 24


class Pdu(IntEnum):
    REQUEST = 1
    ACCEPT = 2
    REJECT = 3
    DATA = 4
    RELEASE = 5
    RELEASED = 6
    ABORT = 7


class Operation(IntEnum):
    C_STORE = 0x0001
    C_FIND = 0x0020
    C_MOVE = 0x0021
    C_ECHO = 0x0030
    N_EVENT_REPORT = 0x0100
    N_ACTION = 0x0130


@dataclass(frozen=True)
class Message:
    """A command. Its data set, if it has one, is the next thing on the link."""

    context_id: int
    command: Elements

    @property
    def operation(self) -> int:
        return self.command.count("CommandField") & ~_RESPONSE

    @property
    def is_response(self) -> bool:
        return bool(self.command.count("CommandField") & _RESPONSE)

    @property
    def has_data(self) -> bool:
        return self.command.count("CommandDataSetType") != _NO_DATA_SET

    @property
    def status(self) -> int:
        status = self.command.number("Status")
        if status is None:
            raise ProtocolError("answered without a status")
        return int(status)


def read_data_set(blocks: Iterator[memoryview], *, explicit: bool = False) -> Elements:
    """The whole data set of a message that is not an object."""
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > _MAX_MESSAGE_BYTES:
            raise ProtocolError("sent an oversized message")
    return decode(bytes(data), explicit=explicit)


class _Reader(io.RawIOBase):
    """Unlike `socket.makefile`, it can be read again after a time-out."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._connection.recv_into(buffer)


class Link:
    """One association's connection. The socket's time-out applies to each read and write."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.max_pdu_bytes = MAX_PDU_BYTES
        """The peer's."""
        self._reader = io.BufferedReader(_Reader(connection), 1 << 16)
        self._left_in_pdu = 0
        self._buffer: memoryview | None = None

    def write_pdu(self, kind: Pdu, body: bytes = bytes(4)) -> None:
        self.connection.sendall(_PDU.pack(kind, len(body)) + body)

    def read_pdu(self, *expected: Pdu) -> tuple[int, bytes]:
        kind, length = self._pdu_header(*expected)
        if length > _MAX_ASSOCIATION_BYTES:
            raise ProtocolError("sent an oversized PDU")
        return kind, self._read(length)

    def abort(self) -> None:
        with suppress(OSError):
            self.connection.settimeout(0)
            self.write_pdu(Pdu.ABORT)

    def has_input(self, timeout_s: float) -> bool:
        """Wait until the peer says something or hangs up."""
        usual_s = self.connection.gettimeout()
        self.connection.settimeout(max(timeout_s, 1e-3))
        try:
            self._reader.peek(1)
        except TimeoutError:
            return False
        finally:
            self.connection.settimeout(usual_s)
        return True

    def receive(self) -> Message | None:
        """The next command, or None if the peer asks to release the association."""
        if sys.platform == "linux" and self.connection.family != socket.AF_UNIX:
            # A peer without TCP_NODELAY sends the rest of a message only after our ACK, which Linux delays by 40 ms.
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        if not self._left_in_pdu:
            kind, length = self._pdu_header(Pdu.DATA, Pdu.RELEASE)
            if kind == Pdu.RELEASE:
                self._read(min(length, 4))
                return None
            self._left_in_pdu = length
        data, is_last, context_id = bytearray(), False, None
        while not is_last:
            context_id, length, is_last = self._fragment(_IS_COMMAND, context_id)
            if len(data) + length > _MAX_COMMAND_BYTES:
                raise ProtocolError("sent an oversized command")
            data += self._read(length)
        assert context_id is not None
        return Message(context_id, decode(bytes(data)))

    def blocks(self, message: Message) -> Iterator[memoryview]:
        """The message's data set as it arrives. Each block is overwritten by the next."""
        if not message.has_data:
            return
        buffer = self._buffer = self._buffer or memoryview(bytearray(BLOCK_BYTES))
        n_filled, is_last = 0, False
        while not is_last:
            _, length, is_last = self._fragment(0, message.context_id)
            while length:
                part = buffer[n_filled : n_filled + length]
                if self._reader.readinto(part) < len(part):
                    raise ConnectionResetError
                n_filled, length = n_filled + len(part), length - len(part)
                if n_filled == BLOCK_BYTES:
                    yield buffer
                    n_filled = 0
        if n_filled:
            yield buffer[:n_filled]

    def data_set(self, message: Message) -> Elements:
        return read_data_set(self.blocks(message))

    def send(self, context_id: int, command: Fields, data: IO[bytes] | None = None) -> None:
        """Send a message, whose data set is the rest of `data`."""
        fields = encode({**command, "CommandDataSetType": _NO_DATA_SET if data is None else 1})
        self._send_part(context_id, _IS_COMMAND, io.BytesIO(encode({"CommandGroupLength": len(fields)}) + fields))
        if data is not None:
            self._send_part(context_id, 0, data)

    def respond(self, request: Message, status: int, comment: str = "") -> None:
        echoed = ("AffectedSOPClassUID", "AffectedSOPInstanceUID", "EventTypeID")
        command: Fields = {
            **{keyword: value for keyword in echoed if (value := request.command.raw(keyword))},
            **({"ErrorComment": comment[:64]} if comment else {}),
            "CommandField": request.operation | _RESPONSE,
            "MessageIDBeingRespondedTo": request.command.count("MessageID"),
            "Status": status,
        }
        self.send(request.context_id, command)

    def _send_part(self, context_id: int, flags: int, source: IO[bytes]) -> None:
        n_bytes = (self.max_pdu_bytes - _FRAGMENT.size) & ~1
        pdus, fragment, is_last = bytearray(), source.read(n_bytes), False
        while not is_last:
            following = source.read(n_bytes)
            if is_last := not following:
                fragment += bytes(len(fragment) % 2)  # Only a deflated data set can be odd.
            pdus += _PDU.pack(Pdu.DATA, len(fragment) + _FRAGMENT.size)
            pdus += _FRAGMENT.pack(len(fragment) + 2, context_id, flags | _IS_LAST * is_last)
            pdus += fragment
            if is_last or len(pdus) >= BLOCK_BYTES // 4:
                self.connection.sendall(pdus)
                pdus.clear()
            fragment = following

    def _fragment(self, kind: int, expected_context_id: int | None) -> tuple[int, int, bool]:
        """The context and length of the next fragment, and whether it is the last."""
        if not self._left_in_pdu:
            _, self._left_in_pdu = self._pdu_header(Pdu.DATA)
        length, context_id, flags = _FRAGMENT.unpack(self._read(_FRAGMENT.size))
        self._left_in_pdu -= 4 + length
        in_turn = flags & _IS_COMMAND == kind and expected_context_id in (None, context_id)
        if length < 2 or self._left_in_pdu < 0 or not in_turn:
            raise ProtocolError("sent a malformed fragment")
        return context_id, length - 2, bool(flags & _IS_LAST)

    def _pdu_header(self, *expected: Pdu) -> tuple[int, int]:
        kind, length = _PDU.unpack(self._read(_PDU.size))
        if kind == Pdu.ABORT:
            raise ConnectionAbortedError
        if kind not in expected:
            is_tls = kind in (0x15, 0x16)
            raise ProtocolError("speaks TLS, and we do not here" if is_tls else "sent what is not the expected DICOM")
        return kind, length

    def _read(self, n_bytes: int) -> bytes:
        data = self._reader.read(n_bytes)
        if len(data) < n_bytes:
            raise ConnectionResetError
        return data
