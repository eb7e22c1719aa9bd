"""The node's ports, joined to its spool."""

import errno
import logging
import sqlite3
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from sparsepet_clinical.network.commitment import Commitment
from sparsepet_clinical.network.door import Capacity
from sparsepet_clinical.network.failure import RefusedError, Status
from sparsepet_clinical.network.incoming import Announced, Block, OnRefusal
from sparsepet_clinical.network.peer import Sender
from sparsepet_clinical.network.receive import OnCommitment, Receiver
from sparsepet_clinical.network.settings import Limits, Stow, Tls
from sparsepet_clinical.network.stow_receive import StowReceiver
from sparsepet_clinical.network.tls import server_context
from sparsepet_clinical.node.spool import Spool

_LOG = logging.getLogger(__name__)

_REFUSALS_A_MINUTE = 30


@dataclass(frozen=True)
class Ports:
    host: str
    port: int
    stow_port: int | None


@contextmanager
def listening(
    spool: Spool,
    ae_title: str,
    port: int,
    allow: Sequence[Sender],
    *,
    limits: Limits | None = None,
    tls: Tls | None = None,
    require_tls: bool = False,
    stow: Stow | None = None,
    on_arrival: Callable[[], object] = lambda: None,
    on_commitment: OnCommitment = lambda commitment, sender: None,
    on_refusal: OnRefusal = lambda sender, reason: None,
) -> Iterator[Ports]:
    """Success is answered once an object is synced to disk and in the ledger. Leaving waits for those in hand."""

    def store(announced: Announced, blocks: Iterator[Block]) -> None:
        try:
            with _our_faults_as_statuses():
                spool.store(announced, blocks)
        except (ConnectionResetError, ConnectionAbortedError, TimeoutError) as error:
            how = "stalled" if isinstance(error, TimeoutError) else "was cut off"
            refusals.note(str(announced.sender), f"its transfer {how} inside an object, of which nothing is kept")
            raise
        on_arrival()

    def commit(commitment: Commitment, sender: Sender) -> None:
        with _our_faults_as_statuses():
            on_commitment(commitment, sender)

    capacity, refusals = Capacity(limits), _Refusals(on_refusal)
    with ExitStack() as stack:
        context = server_context(tls) if require_tls else None
        dimse = Receiver(
            ae_title, port, allow, store, capacity=capacity, tls=context, on_commitment=commit, on_refusal=refusals.note
        )
        stack.enter_context(closing(dimse))
        web = None
        if stow:
            context = server_context(tls) if stow.tls else None
            web = StowReceiver(ae_title, stow, allow, store, capacity=capacity, tls=context, on_refusal=refusals.note)
            stack.enter_context(closing(web))
            _LOG.info("Taking STOW-RS at http%s://%s:%d/dicom-web", "s" * stow.tls, web.host, web.port)
        yield Ports(dimse.host, dimse.port, web.port if web else None)


@contextmanager
def _our_faults_as_statuses() -> Iterator[None]:
    try:
        yield
    except (RefusedError, ConnectionError, TimeoutError, ssl.SSLError):
        raise
    except Exception as error:
        full = (errno.ENOSPC, errno.EDQUOT)
        if getattr(error, "errno", 0) in full or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
            raise RefusedError(Status.OUT_OF_RESOURCES, "the disk is full") from None
        # Other messages could quote the object.
        cause = getattr(error, "strerror", None) or getattr(error, "sqlite_errorname", type(error).__name__)
        raise RefusedError(Status.PROCESSING_FAILURE, f"it could not be stored ({cause})") from None


class _Refusals:
    """Reports a sender's refusal once a minute, and only so many a minute, so that nobody fills the disk with them."""

    def __init__(self, report: OnRefusal) -> None:
        self._report = report
        self._lock = threading.Lock()
        self._recent: dict[tuple[str, str], float] = {}

    def note(self, sender: str, reason: str) -> None:
        now = time.monotonic()
        with self._lock:
            self._recent = {key: since for key, since in self._recent.items() if now - since < 60}
            if (sender, reason) in self._recent or len(self._recent) >= _REFUSALS_A_MINUTE:
                return
            self._recent[sender, reason] = now
        _LOG.warning("Refused %r: %s", sender, reason)
        try:
            self._report(sender, reason)
        except (OSError, sqlite3.Error):  # The sender is still owed its status when the disk is full.
            _LOG.error("The refusal could not be recorded")
