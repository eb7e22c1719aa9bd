"""Outgoing connections, and what their failures mean."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

from sparsepet_clinical.network.failure import PeerError, ProtocolError
from sparsepet_clinical.network.peer import Destination, WebDestination
from sparsepet_clinical.network.settings import STALL_S, Tls
from sparsepet_clinical.network.tls import cause_of, client_context

_Address = TypeVar("_Address", Destination, WebDestination)

_CONNECT_TIMEOUT_S = 10
_SLOWEST_PEER_BYTES_PER_S = 5_000_000


def hang_up(connection: socket.socket | None, how: int = socket.SHUT_RDWR) -> None:
    """End a connection from another thread, now. An A-ABORT would wait behind a stalled read or write."""
    if connection:
        with suppress(OSError):
            socket.socket.shutdown(connection, how)  # A TLS socket's own would first turn its encryption off.


class Client(Generic[_Address]):
    """Talks to one peer, over one connection at a time. Certificates are read for each, so they can be renewed."""

    def __init__(self, destination: _Address, tls: Tls | None = None, stall_s: float = STALL_S) -> None:
        self._peer: _Address = destination
        self._tls, self._stall_s = tls, stall_s
        self._socket: socket.socket | None = None
        if destination.tls:
            client_context(tls)  # A mistyped path shows now, and not when a result is due.

    def hang_up(self) -> None:
        """Make the call on another thread fail now."""
        hang_up(self._socket)

    def _reply_timeout_s(self, n_bytes: int) -> float:
        """A peer may be silent while it files a large object."""
        return self._stall_s + n_bytes / _SLOWEST_PEER_BYTES_PER_S

    @contextmanager
    def _connection(self) -> Iterator[socket.socket]:
        """Whatever goes wrong with it, here or in the block, is a `PeerError`."""
        peer = self._peer
        context = client_context(self._tls) if peer.tls else None
        connection = self._connect()
        try:
            connection.settimeout(self._stall_s)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each object waits for an ACK.
            if context:
                secured = context.wrap_socket(connection, server_hostname=peer.host, do_handshake_on_connect=False)
                self._socket = connection = secured
                secured.do_handshake()
            yield connection
        except PeerError:
            raise
        except ProtocolError as error:
            raise PeerError(f"{peer} {error}. Check its port, and whether it uses TLS.", lasting=True) from None
        except TimeoutError:
            raise PeerError(f"{peer} stalled, and did not reply in time.") from None
        except (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
            raise PeerError(f"{peer} closed the connection.") from None
        except ssl.SSLError as error:
            advice = "Check that it uses TLS, and both sides' certificates and authorities."
            raise PeerError(f"TLS with {peer} failed: {cause_of(error)}. {advice}", lasting=True) from None
        except OSError as error:
            raise PeerError(f"The exchange with {peer} broke off: {error.strerror}.") from None
        finally:
            connection.close()

    def _connect(self) -> socket.socket:
        """Like `socket.create_connection`, but open to `hang_up` while it waits."""
        try:
            addresses = socket.getaddrinfo(self._peer.host, self._peer.port, type=socket.SOCK_STREAM)
        except OSError as error:
            raise PeerError(f"{self._peer} cannot be reached: {error.strerror}.") from None
        for family, kind, _, _, address in addresses:
            with suppress(OSError), socket.socket(family, kind) as self._socket:
                self._socket.settimeout(min(_CONNECT_TIMEOUT_S, self._stall_s))
                self._socket.connect(address)
                self._socket = self._socket.dup()
                return self._socket
        raise PeerError(f"{self._peer} does not answer. Check the host and port, and that it is running.")
