"""Sending finished jobs to one destination, for as long as it takes."""

import json
import logging
import sqlite3
import time
import uuid
from collections.abc import Callable, Collection
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.failure import PeerError
from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.node.backoff import Backoff
from sparsepet_clinical.node.clients import sender_for
from sparsepet_clinical.node.config import AnyDestination, NodeConfig
from sparsepet_clinical.node.ledger import Database, Event, Ledger
from sparsepet_clinical.node.receipts import write_receipts
from sparsepet_clinical.node.results import owe, update_delivered
from sparsepet_clinical.node.routes import destinations_of, route_of
from sparsepet_clinical.node.states import touch
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.pipeline.layout import series_files
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.qa.record import read_record

_LOG = logging.getLogger(__name__)

_UNLISTED = "Its destination is no longer in send_to."
_DUE = """
    SELECT job, n_failures FROM owed WHERE destination = ?
    AND NOT EXISTS (SELECT 1 FROM unsettled_inputs WHERE unsettled_inputs.job = owed.job)
"""


def redirect_unlisted(db: Database, config: NodeConfig) -> None:
    """What is owed to an address that has left the configuration, a mistyped one say, is owed to its route's new ones.

    This happens once for each delivery, so a destination that is added later gets no old results.
    """
    listed = set(map(str, config.destinations))
    db.execute(
        "UPDATE deliveries SET commitment = 'unanswered'"
        " WHERE commitment = 'requested' AND destination NOT IN (SELECT value FROM json_each(?))",
        (json.dumps(list(listed)),),
    )
    query = """
        SELECT job, destination FROM deliveries JOIN jobs ON id = job
        WHERE NOT withdrawn AND (state = 'held' OR (state = 'done' AND NOT delivered))
    """
    for job, old in [row for row in db.execute(query).fetchall() if row["destination"] not in listed]:
        new = destinations_of(config, route_of(db, config, db.job(job)))
        query = "UPDATE deliveries SET reason = ?, withdrawn = ? WHERE job = ? AND destination = ?"
        db.execute(query, (_UNLISTED, bool(new), job, old))
        if new:
            owe(db, job, new)
            update_delivered(db, job)
            write_receipts(db, db.job(job)["primary_series"])
            detail = f"from {old} to {', '.join(map(str, new))}"
            db.note(Event("redirected", job, detail=detail, level=logging.WARNING))


def files_of(node_folder: Path, job: sqlite3.Row, series_uids: Collection[str]) -> dict[str, list[Path]]:
    """The files of these outgoing series, by UID. They are sent as they lie, so every attempt sends the same bytes."""
    folder, counts = node_folder / job["folder"], json.loads(job["outgoing"])
    entries = [one for one in read_record(folder).series if one.series_uid in series_uids]
    files = {one.series_uid: series_files(folder, one) for one in entries}
    if not all(0 < len(files.get(uid, ())) == counts.get(uid) for uid in series_uids):
        raise InputError(f"{folder} has lost or gained files. Restore it from a backup, or cancel the job.")
    return files


class Courier:
    """Each destination has its own, so a dead PACS holds up no other."""

    def __init__(
        self,
        config: NodeConfig,
        destination: AnyDestination,
        ledger: Ledger,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._destination, self._ledger = str(destination), ledger
        self._asks_commitment = config.commitment and isinstance(destination, Destination)
        self._client = sender_for(ledger.folder, config, destination)
        self._backoff = Backoff(config.retry_s, clock)

    def step(self) -> float | None:
        """Try the delivery that has been due for longest, and return the seconds until another may be."""
        return self._backoff.take_turn(self._ledger.rows(_DUE, self._destination), self._deliver)

    def interrupt(self) -> None:
        """Cut off the transfer in hand. It stays owed."""
        self._client.hang_up()

    def _deliver(self, job: int) -> None:
        where = (job, self._destination)
        with self._ledger.transaction() as db:  # Counted first, so that a later job knows that this one may be out.
            query = "UPDATE deliveries SET n_attempts = n_attempts + 1 WHERE job = ? AND destination = ? RETURNING sent"
            [had], row = db.execute(query, where).fetchone(), db.job(job)
        stored, failure = self._send(row, set(json.loads(row["outgoing"])) - set(json.loads(had)))
        with self._ledger.transaction() as db:
            if stored:
                self._record_stored(db, job, stored)
            if failure:
                self._record_failure(db, job, failure)
            else:
                db.execute("UPDATE deliveries SET reason = '' WHERE job = ? AND destination = ?", where)
                update_delivered(db, job)

    def _send(self, job: sqlite3.Row, series_uids: set[str]) -> tuple[dict[str, int], str]:
        """How many objects of each series were stored, and the first failure.

        A PACS that refuses one series, the structured report say, is still offered the others.
        """
        stored, failure = {}, ""
        try:
            for series_uid, files in files_of(self._ledger.folder, job, series_uids).items():
                if not self._ledger.rows(f"{_DUE} AND job = ?", self._destination, job["id"]):
                    break
                try:
                    self._client.send(files, no_progress)
                    stored[series_uid] = len(files)
                except PeerError as error:
                    if not error.lasting:
                        raise
                    failure = failure or explain(error)
        except Exception as error:  # Whatever the cause, the jobs behind this one get their turn.
            failure = failure or explain(error)
        return stored, failure

    def _record_stored(self, db: Database, job: int, stored: dict[str, int]) -> None:
        where = (job, self._destination)
        [had] = db.execute("SELECT sent FROM deliveries WHERE job = ? AND destination = ?", where).fetchone()
        commitment = ("requested", f"2.25.{uuid.uuid4().int}") if self._asks_commitment else ("", None)
        db.execute(
            "UPDATE deliveries SET sent = ?, commitment = ?, commitment_uid = ?, n_requests = 0,"
            " updated = CURRENT_TIMESTAMP WHERE job = ? AND destination = ?",
            (json.dumps([*json.loads(had), *stored]), *commitment, *where),
        )
        series = db.job(job)["primary_series"]
        touch(db, series)
        write_receipts(db, series)
        detail = f"{sum(stored.values())} objects of series {', '.join(stored)}"
        db.note(Event("delivered", job, self._destination, detail))

    def _record_failure(self, db: Database, job: int, failure: str) -> None:
        """The audit trail gets each new cause once, and the log every attempt."""
        query = "SELECT reason, n_failures FROM deliveries WHERE job = ? AND destination = ?"
        reason, n_failures = db.execute(query, (job, self._destination)).fetchone()
        mark_failed(db, job, self._destination, failure)
        if failure != reason:
            db.note(Event("delivery failed", job, self._destination, failure, logging.DEBUG))
        pause_s = self._backoff.pause_s(n_failures + 1)
        _LOG.warning("Job %d was not delivered: %s Next try in %g s.", job, failure, pause_s, extra={"job": job})


def mark_failed(db: Database, job: int, destination: str, reason: str) -> None:
    db.execute(
        "UPDATE deliveries SET reason = ?, n_failures = n_failures + 1, updated = CURRENT_TIMESTAMP"
        " WHERE job = ? AND destination = ?",
        (reason, job, destination),
    )
    update_delivered(db, job)
