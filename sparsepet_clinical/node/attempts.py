"""An attempt at a job, in the ledger: its start, and its end with or without a result."""

import logging
import sqlite3

from sparsepet_clinical.node import states
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.ledger import Database, Event
from sparsepet_clinical.node.results import let_out, owe, record_result
from sparsepet_clinical.node.routes import destinations_of, route_of
from sparsepet_clinical.node.states import JobState
from sparsepet_clinical.pipeline.failure import Failure
from sparsepet_clinical.qa.record import QaRecord

NEXT_JOB = """
    SELECT * FROM jobs WHERE state = 'queued' AND NOT EXISTS (SELECT 1 FROM unsettled_inputs WHERE job = jobs.id)
    ORDER BY id LIMIT 1
"""

# The last result that a reader may have seen, and for preference one whose image went out.
_REPLACED = f"""
    SELECT id FROM jobs WHERE plugin = :plugin AND called = :called AND primary_series IN (
        SELECT :primary_series UNION SELECT series FROM job_inputs WHERE job = :id AND {states.IS_FURTHER_BED})
    AND id < :id AND result_uid NOT NULL
    AND (SELECT coalesce(max(n_attempts), 1) FROM deliveries WHERE job = jobs.id)
    ORDER BY EXISTS (SELECT 1 FROM deliveries WHERE job = jobs.id AND instr(sent, json_quote(result_uid))) DESC, id DESC
"""


def begin_next(db: Database) -> sqlite3.Row | None:
    """Start an attempt at the oldest job that is ready, and give the job."""
    if not (job := db.execute(NEXT_JOB).fetchone()):
        return None
    [attempt] = db.execute("INSERT INTO attempts (job) VALUES (?) RETURNING id", (job["id"],)).fetchone()
    [replaces] = db.execute(_REPLACED, dict(job)).fetchone() or [None]
    query = "SELECT role || ' ' || series_uid FROM job_inputs JOIN series ON id = series WHERE job = ?"
    inputs = ", ".join(text for [text] in db.execute(query, (job["id"],)))
    db.note(Event("inputs", job["id"], detail=inputs, level=logging.DEBUG))  # The trail outlives the job's own rows.
    states.move(db, job["id"], JobState.RUNNING, attempt=attempt, n_attempts=job["n_attempts"] + 1, replaces=replaces)
    return db.job(job["id"])


def is_current(db: Database, job: sqlite3.Row) -> bool:
    """Whether the attempt that `job` was read with may still publish."""
    query = "SELECT 1 FROM jobs WHERE id = ? AND attempt = ? AND state = 'running'"
    return bool(db.execute(query, (job["id"], job["attempt"])).fetchone())


def succeed(db: Database, config: NodeConfig, job: sqlite3.Row, folder: str, record: QaRecord) -> None:
    record_result(db, job["id"], folder, record)
    owe(db, job["id"], destinations_of(config, route_of(db, config, job)))
    let_out(db, job["id"], record)


def fail(db: Database, config: NodeConfig, job: sqlite3.Row, failure: Failure) -> None:
    n_attempts = job["n_attempts"]
    if failure.is_blameless:
        states.move(db, job["id"], JobState.QUEUED, failure.reason, n_attempts=n_attempts - 1)
    elif failure.is_crash and n_attempts < config.job_attempts:
        states.move(db, job["id"], JobState.QUEUED, failure.reason)
    else:
        tries = f" It was tried {n_attempts} times." * (failure.is_crash and n_attempts > 1)
        states.move(db, job["id"], JobState.FAILED, failure.reason + tries)
