"""Sending finished jobs to one destination, for as long as it takes."""

import logging
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.network.store import StoreClient
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.ledger import Ledger
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.pipeline.layout import deliverable_files
from sparsepet_clinical.plugin.contract import no_progress

_LOG = logging.getLogger(__name__)

_LONGEST_PAUSE_S = 600
_UNLISTED = "Its destination is no longer in send_to."


def redirect_unlisted(ledger: Ledger, send_to: Sequence[Destination]) -> None:
    """What is owed to an address that has left the configuration, a mistyped one say, is owed to those now in it.

    This happens once for each delivery, so a destination that is added later gets no old results.
    """
    listed = [str(destination) for destination in send_to]
    if not listed:
        return
    with ledger.transaction() as db:
        owed = db.execute("SELECT job, destination FROM deliveries WHERE NOT delivered AND reason != ?", (_UNLISTED,))
        for job, old in [(job, old) for job, old in owed if old not in listed]:
            db.execute("UPDATE deliveries SET reason = ? WHERE job = ? AND destination = ?", (_UNLISTED, job, old))
            owe(db, job, send_to)
            _LOG.warning("Job %d was owed to %s, and now goes to %s", job, old, ", ".join(listed))


def owe(db: sqlite3.Connection, job: int, destinations: Sequence[Destination]) -> None:
    """Record that the job's series are to go to each destination that does not have them yet."""
    rows = [(job, str(destination)) for destination in destinations]
    db.executemany("INSERT OR IGNORE INTO deliveries (job, destination) VALUES (?, ?)", rows)


class Courier:
    """Each destination has its own, so a dead PACS holds up no other. After a restart it tries at once."""

    def __init__(
        self,
        folder: Path,
        config: NodeConfig,
        destination: Destination,
        ledger: Ledger,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._folder, self._destination, self._ledger, self._clock = folder, destination, ledger, clock
        self._first_pause_s = config.retry_s
        self._client = StoreClient(config.ae_title, destination)
        self._retry_at: dict[int, float] = {}

    def step(self) -> float | None:
        """Try the delivery that has been due for longest, and return the seconds until another may be."""
        pending = self._ledger.rows(
            "SELECT job, folder, deliveries.n_attempts FROM deliveries JOIN jobs ON jobs.id = job"
            " WHERE destination = ? AND NOT delivered ORDER BY job",
            str(self._destination),
        )
        if not pending:
            return None
        job, folder, n_attempts = min(pending, key=lambda row: self._retry_at.get(row["job"], float("-inf")))
        if job in self._retry_at and (delay_s := self._retry_at[job] - self._clock()) > 0:
            return delay_s
        try:
            files = deliverable_files(self._folder / folder)
            self._client.send(files, no_progress)
        except Exception as error:  # Whatever the cause, the jobs behind this one get their turn.
            pause_s = min(self._first_pause_s * 2 ** min(n_attempts, 30), _LONGEST_PAUSE_S)
            self._retry_at[job] = self._clock() + pause_s
            self._record(job, delivered=False, reason=explain(error))
            _LOG.warning("Job %d was not delivered: %s Next try in %g s.", job, explain(error), pause_s)
        else:
            self._retry_at.pop(job, None)
            self._record(job, delivered=True, reason="")
            _LOG.info("Job %d was delivered to %s (%d objects)", job, self._destination, len(files))
        return 0

    def interrupt(self) -> None:
        """Cut off the transfer in hand. It stays owed."""
        self._client.hang_up()

    def _record(self, job: int, *, delivered: bool, reason: str) -> None:
        self._ledger.rows(
            "UPDATE deliveries SET delivered = ?, reason = ?, n_attempts = n_attempts + 1,"
            " updated = CURRENT_TIMESTAMP WHERE job = ? AND destination = ?",
            delivered,
            reason,
            job,
            str(self._destination),
        )
