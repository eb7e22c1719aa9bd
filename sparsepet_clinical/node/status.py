"""The queue as an operator sees it. Nothing here holds a patient's name or ID."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sparsepet_clinical.node.config import require_node
from sparsepet_clinical.node.ledger import LEDGER_NAME, JobState, Ledger
from sparsepet_clinical.node.progress import ProgressFile


@dataclass(frozen=True)
class InputStatus:
    role: str
    study_uid: str
    series_uid: str
    n_instances: int
    n_expected: int | None


@dataclass(frozen=True)
class DeliveryStatus:
    destination: str
    delivered: bool
    n_attempts: int
    reason: str


@dataclass(frozen=True)
class JobStatus:
    """`reason` says what a job waits for, how far it is, why it failed, or why its verdict is not `pass`."""

    id: int
    plugin: str
    state: JobState
    verdict: str | None
    reason: str
    key: str | None
    folder: str | None
    created: str
    updated: str
    inputs: list[InputStatus]
    deliveries: list[DeliveryStatus]


def read_jobs(folder: Path, only: int | None = None) -> list[JobStatus]:
    """The node's jobs, oldest first, whether or not it is running."""
    if not (folder / LEDGER_NAME).exists():
        require_node(folder)
        return []
    with closing(Ledger(folder)) as ledger, ledger.transaction() as db:
        rows = db.execute("SELECT * FROM jobs WHERE id = coalesce(?, id) ORDER BY id", (only,)).fetchall()
        return [_status(db, row, folder) for row in rows]


def _status(db: sqlite3.Connection, job: sqlite3.Row, folder: Path) -> JobStatus:
    inputs = db.execute(
        "SELECT role, study_uid, series_uid, n_instances, n_expected"
        " FROM job_inputs JOIN series ON series.id = series WHERE job = ? ORDER BY job_inputs.rowid",
        (job["id"],),
    )
    query = "SELECT destination, delivered, n_attempts, reason FROM deliveries WHERE job = ?"
    deliveries = db.execute(query, (job["id"],))
    reason = job["reason"]
    if job["state"] == JobState.RUNNING and (progress := ProgressFile(folder).read()):
        reason = "{}: {} of {}".format(*progress)
    return JobStatus(
        id=job["id"],
        plugin=job["plugin"],
        state=JobState(job["state"]),
        verdict=job["verdict"],
        reason=reason,
        key=job["key"],
        folder=job["folder"] and str(folder / job["folder"]),
        created=job["created"].replace(" ", "T") + "Z",
        updated=job["updated"].replace(" ", "T") + "Z",
        inputs=[InputStatus(*row) for row in inputs],
        deliveries=[DeliveryStatus(to, bool(delivered), n, why) for to, delivered, n, why in deliveries],
    )
