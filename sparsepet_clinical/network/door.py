"""A listening port with a thread for each connection, which strangers cannot crowd senders out of."""

import logging
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.dial import hang_up
from sparsepet_clinical.network.failure import ProtocolError
from sparsepet_clinical.network.incoming import OnRefusal
from sparsepet_clinical.network.settings import Limits
from sparsepet_clinical.network.tls import cause_of

_LOG = logging.getLogger(__name__)

DRAIN_S = 10
"""How long the rest of a refused object is read and dropped, so that its sender gets to see the answer."""

_MAX_UNADMITTED = 300
_GREETING_S = 30
_LINGER_S = 1
_LAST_OBJECT_S = 30


class Capacity:
    """The limits, and the places for associations, which several doors may share."""

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self.places = threading.BoundedSemaphore(self.limits.max_associations)


@dataclass(eq=False)
class Visit:
    """One connection. `name` is for the log, and gains an AE title once there is one."""

    connection: socket.socket
    host: str
    name: str
    capacity: Capacity
    is_admitted: bool = False
    thread: threading.Thread = field(init=False)

    @contextmanager
    def place(self) -> Iterator[bool]:
        """Whether a place was free. It is held for the block."""
        if not self.capacity.places.acquire(blocking=False):
            yield False
            return
        try:
            self.is_admitted = True
            self.connection.settimeout(self.capacity.limits.stall_s)
            yield True
        finally:
            self.is_admitted = False
            self.capacity.places.release()


def drain(blocks: Iterator[object]) -> bool:
    """Drop what is left of a transfer. False if it did not end in time."""
    deadline = time.monotonic() + DRAIN_S
    return all(time.monotonic() < deadline for _ in blocks)


class Door:
    """Listens from construction until `close`, and calls `serve` for each connection once TLS is up."""

    def __init__(
        self,
        address: tuple[str, int],
        serve: Callable[[Visit], None],
        capacity: Capacity,
        tls: ssl.SSLContext | None,
        on_refusal: OnRefusal,
    ) -> None:
        self._serve, self._capacity, self._tls, self._on_refusal = serve, capacity, tls, on_refusal
        try:
            self._listener = socket.create_server(address, backlog=256)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise InputError(f"Port {address[1]} cannot be opened: {cause}. Choose another.") from None
        self.host: str = address[0]
        self.port: int = self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._visits: list[Visit] = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._accept, name="listener", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop listening and reading. An object that has come whole is still stored and answered."""
        self._closing.set()
        hang_up(self._listener)
        self._listener.close()
        self._thread.join(_LINGER_S)
        for how in (socket.SHUT_RD, socket.SHUT_RDWR):
            with self._lock:
                visits = list(self._visits)
                for visit in visits:
                    hang_up(visit.connection, how)
            deadline = time.monotonic() + _LAST_OBJECT_S
            for visit in visits:
                visit.thread.join(max(0, deadline - time.monotonic()))

    def _accept(self) -> None:
        while not self._closing.is_set():
            try:
                connection, (host, _) = self._listener.accept()
            except OSError:  # It is closing, or the system is out of descriptors.
                self._closing.wait(0.05)
                continue
            try:
                self._welcome(connection, host)
            except (OSError, RuntimeError):  # The peer has gone already, or the system is out of threads.
                connection.close()

    def _welcome(self, connection: socket.socket, host: str) -> None:
        connection.settimeout(min(_GREETING_S, self._capacity.limits.stall_s))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each object waits for a delayed ACK.
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        visit = Visit(connection, host, host, self._capacity)
        visit.thread = threading.Thread(target=self._attend, args=(visit,), name="association", daemon=True)
        with self._lock:
            waiting = [other for other in self._visits if not other.is_admitted]
            if len(waiting) >= _MAX_UNADMITTED:
                [(crowder, _)] = Counter(other.host for other in waiting).most_common(1)
                oldest = next(other for other in waiting if other.host == crowder)
                self._visits.remove(oldest)
                hang_up(oldest.connection)
            visit.thread.start()
            self._visits.append(visit)

    def _attend(self, visit: Visit) -> None:
        try:
            if isinstance(visit.connection, ssl.SSLSocket):
                visit.connection.do_handshake()
            self._serve(visit)
        except ProtocolError as error:
            self._on_refusal(visit.name, f"it {error}")
        except OSError as error:  # Other than by TLS, this only means that the peer has gone.
            if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
                self._on_refusal(visit.name, f"TLS failed ({cause_of(error)})")
        except Exception as error:  # Its message could quote an object.
            _LOG.error("The connection from %r met %s", visit.name, type(error).__name__)
        finally:
            _linger(visit.connection)
            with self._lock:
                with suppress(ValueError):
                    self._visits.remove(visit)
                visit.connection.close()


def _linger(connection: socket.socket) -> None:
    """Closing with unread bytes resets the connection, and the peer may then never see our last words."""
    hang_up(connection, socket.SHUT_WR)
    deadline = time.monotonic() + _LINGER_S
    with suppress(OSError):
        connection.settimeout(_LINGER_S)
        while socket.socket.recv(connection, 1 << 16) and time.monotonic() < deadline:
            pass
