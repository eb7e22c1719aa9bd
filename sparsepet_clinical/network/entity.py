"""pynetdicom, set up for large objects."""

import socket
from contextlib import suppress
from functools import partial

from pynetdicom import AE, evt

from sparsepet_clinical.network.peer import parse_ae_title

_MAX_PDU_BYTES = 1 << 20
_CONNECT_TIMEOUT_S = 10
_STALL_TIMEOUT_S = 60


def application_entity(ae_title: str) -> AE:
    entity = AE(parse_ae_title(ae_title))
    entity.maximum_pdu_size = _MAX_PDU_BYTES
    entity.connection_timeout = _CONNECT_TIMEOUT_S
    return entity


def socket_of(event: evt.Event) -> socket.socket:
    connection = event.assoc.dul.socket
    assert connection is not None and connection.socket is not None
    return connection.socket


def hang_up(connection: socket.socket | None) -> None:
    """End a connection from another thread, now. An A-ABORT would wait behind a stalled read or write."""
    if connection:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def tune_connection(event: evt.Event) -> None:
    """A handler of `EVT_CONN_OPEN`."""
    connection = socket_of(event)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each object waits for a delayed ACK.
    connection.settimeout(_STALL_TIMEOUT_S)  # Or a peer that stalls inside a PDU blocks its thread for ever.
    # pynetdicom leaves the socket open if the peer has reset the connection.
    event.assoc.bind(evt.EVT_CONN_CLOSE, lambda _: connection.close())
    event.assoc.dul.socket.recv = partial(_receive, connection)  # type: ignore[method-assign, union-attr]


def _receive(connection: socket.socket, n_bytes: int) -> bytearray:
    """Like pynetdicom's own, which reads 4 kB at a time: `n_bytes`, or fewer if the connection ends."""
    received = bytearray()
    while len(received) < n_bytes and (part := connection.recv(min(n_bytes - len(received), _MAX_PDU_BYTES))):
        received += part
    return received
