"""Having a PACS vouch for what it was sent, and sending again what it does not."""

import json
import logging
import time
from collections.abc import Callable

from sparsepet_clinical.network.commitment import Commitment, CommitmentClient, NotOfferedError
from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.node.backoff import Backoff
from sparsepet_clinical.node.clients import requestor_for
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.delivery import files_of, mark_failed
from sparsepet_clinical.node.ledger import Database, Event, Ledger
from sparsepet_clinical.node.receipts import write_receipts
from sparsepet_clinical.node.states import WITHDRAWN
from sparsepet_clinical.pipeline.failure import explain

_LOG = logging.getLogger(__name__)

MAX_REQUESTS = 12
_PATIENCE = 12
"""An answer is awaited this many times longer than a failed delivery pauses."""
_SAME_ASSOCIATION_S = 2


class Committer:
    """Asks one destination, apart from its courier, so that a slow answer delays no delivery."""

    def __init__(
        self, config: NodeConfig, pacs: Destination, ledger: Ledger, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._destination, self._ledger = str(pacs), ledger
        self._client = requestor_for(CommitmentClient, ledger.folder, config, pacs)
        self._backoff = Backoff(_PATIENCE * config.retry_s, clock)

    def step(self) -> float | None:
        query = "SELECT job, n_requests FROM deliveries WHERE destination = ? AND commitment = 'requested'"
        return self._backoff.take_turn(self._ledger.rows(query, self._destination), self._ask)

    def interrupt(self) -> None:
        self._client.hang_up()

    def _ask(self, job: int) -> None:
        query = "SELECT * FROM deliveries JOIN jobs ON id = job WHERE job = ? AND destination = ?"
        [row] = self._ledger.rows(query, job, self._destination)
        uid, n_requests = row["commitment_uid"], row["n_requests"] + 1
        if n_requests > MAX_REQUESTS:
            detail = "It stored the objects, but never answered. Check that it knows the node, and is in allow."
            self._end(uid, "unanswered", Event("uncommitted", job, self._destination, detail, logging.WARNING))
            return
        with self._ledger.transaction() as db:
            db.execute("UPDATE deliveries SET n_requests = ? WHERE commitment_uid = ?", (n_requests, uid))
        try:
            by_series = files_of(self._ledger.folder, row, set(json.loads(row["sent"])))
            files = [path for paths in by_series.values() for path in paths]
            with self._ledger.transaction() as db:
                db.execute("UPDATE deliveries SET n_to_commit = ? WHERE commitment_uid = ?", (len(files), uid))
            answer = self._client.request(files, f"{uid}.{n_requests}", _SAME_ASSOCIATION_S)
        except NotOfferedError:
            self._end(uid, "not offered", None)
        except Exception as error:
            _LOG.warning("Job %d could not ask for commitment: %s", job, explain(error), extra={"job": job})
        else:
            if answer:
                take_answer(self._ledger, answer)

    def _end(self, uid: str, outcome: str, event: Event | None) -> None:
        with self._ledger.transaction() as db:
            query = "UPDATE deliveries SET commitment = ? WHERE commitment_uid = ? AND commitment = 'requested'"
            if db.execute(query, (outcome, uid)).rowcount and event:
                db.note(event)


def take_answer(ledger: Ledger, answer: Commitment) -> None:
    """An answer to any request about what was sent last counts, however late. Others are ignored."""
    with ledger.transaction() as db:
        query = "SELECT * FROM deliveries WHERE commitment_uid = ? AND commitment IN ('requested', 'unanswered')"
        if not (row := db.execute(query, (answer.transaction_uid.rpartition(".")[0],)).fetchone()):
            return
        where = (row["job"], row["destination"])
        if n_short := max(len(answer.failed), row["n_to_commit"] - len(answer.committed)):
            _send_again(db, *where, f"{row['destination']} did not commit to {n_short} of the objects that it took.")
        else:
            query = "UPDATE deliveries SET commitment = 'committed', n_failures = 0 WHERE job = ? AND destination = ?"
            db.execute(query, where)
            db.note(Event("committed", *where, f"{len(answer.committed)} objects"))


def _send_again(db: Database, job: int, destination: str, reason: str) -> None:
    row = db.job(job)
    newer = db.execute(
        "SELECT 1 FROM jobs WHERE primary_series = ? AND replaces = ?", (row["primary_series"], job)
    ).fetchone()
    db.execute(
        "UPDATE deliveries SET commitment = 'failed', sent = '[]', withdrawn = withdrawn OR ?"
        " WHERE job = ? AND destination = ?",
        (row["state"] in WITHDRAWN or bool(newer), job, destination),
    )
    mark_failed(db, job, destination, reason)
    write_receipts(db, row["primary_series"])
    db.note(Event("commitment failed", job, destination, reason, logging.WARNING))
