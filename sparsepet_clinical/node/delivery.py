"""Sending finished jobs to one destination, for as long as it takes."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.network.store import StoreClient
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.ledger import Ledger
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.pipeline.layout import deliverable_files
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.qa.record import read_record

_LOG = logging.getLogger(__name__)

_LONGEST_PAUSE_S = 600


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
            files = deliverable_files(self._folder / folder, read_record(self._folder / folder))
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
