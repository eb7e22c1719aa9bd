"""pynetdicom, set up for large objects."""

import socket

from pynetdicom import AE, evt

from sparsepet_clinical.network.peer import parse_ae_title

_MAX_PDU_BYTES = 1 << 20
_CONNECT_TIMEOUT_S = 10


def application_entity(ae_title: str) -> AE:
    entity = AE(parse_ae_title(ae_title))
    entity.maximum_pdu_size = _MAX_PDU_BYTES
    entity.connection_timeout = _CONNECT_TIMEOUT_S
    return entity


def disable_nagle(event: evt.Event) -> socket.socket:
    """A handler of `EVT_CONN_OPEN`. Without it each object waits some 40 ms for a delayed ACK."""
    connection = event.assoc.dul.socket
    assert connection is not None and connection.socket is not None
    connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection.socket
