"""What an operator can do to a job, from the command line or the status page, with the node running or not.

Each action is in the audit trail, and returns one sentence that says what follows.
"""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.node import states
from sparsepet_clinical.node.config import load_config
from sparsepet_clinical.node.conflicts import conflicting_inputs, resolve
from sparsepet_clinical.node.ledger import Database, Event, opened
from sparsepet_clinical.node.migrated import complete_migrated
from sparsepet_clinical.node.receipts import write_receipts
from sparsepet_clinical.node.results import let_out, owe
from sparsepet_clinical.node.routes import destinations_of, route_of
from sparsepet_clinical.node.states import Hold, JobState
from sparsepet_clinical.node.status import JobStatus, select_jobs
from sparsepet_clinical.pipeline import release as releasing
from sparsepet_clinical.pipeline.layout import folder_name, read_finished
from sparsepet_clinical.qa.record import read_record


def retry(folder: Path, job: int, *, operator: str) -> str:
    """Run a failed or cancelled job again, look again for what one awaits, or send a result again."""
    with _acting(folder, job, "retry", operator) as (db, row):
        if row["folder"]:
            return _send_again(db, row, operator)
        db.execute("UPDATE jobs SET n_attempts = 0, n_fetches = 0 WHERE id = ?", (job,))
        if row["state"] != JobState.WAITING:
            states.move(db, job, JobState.WAITING, "It is to be tried again.", actor=operator)
        states.request_replan(db, row["primary_series"])
    return f"Job {job} will be tried again."


def cancel(folder: Path, job: int, *, operator: str, reason: str = "") -> str:
    """Stop the job, and send nothing more of it. Retention may then remove its study."""
    with _acting(folder, job, "cancel", operator, reason) as (db, _):
        states.move(db, job, JobState.CANCELLED, f"Cancelled by {operator}.", actor=operator)
    return f"Job {job} is cancelled, and nothing more of it will be sent."


def release(folder: Path, job: int, *, operator: str, reason: str) -> str:
    """Let out a result that failed QA or whose orientation is unverified, or run a scan that lacks a bed."""
    if not reason.strip():
        raise InputError("A release needs a reason, which is kept with the result.")
    with _acting(folder, job, "release", operator, reason) as (db, row):
        if row["state"] == JobState.WAITING:
            states.move(db, job, JobState.QUEUED, actor=operator)
            return f"Job {job} will run with the beds that it has, and its series will name those that are missing."
        path = folder / row["folder"]
        record = read_record(path)
        if (path / folder_name("", is_result=True, held=True)).exists() or not record.release:
            record = releasing.release(path, reason, operator, by_node=True)
        let_out(db, job, record, actor=operator)
        if db.job(job)["state"] == JobState.HELD:
            return f"Job {job} is released, and its image will be delivered once its model is accepted (`accept`)."
        if not db.execute("SELECT 1 FROM deliveries WHERE job = ?", (job,)).fetchone():
            return f"Job {job} is released. It has no destination, so its image stays in {path}."
    return f"Job {job} is released, and its image will be delivered."


def choose(folder: Path, job: int, *, operator: str, keep: Literal["first", "last"]) -> str:
    """Settle the conflicts in the job's series, for every job that has them."""
    with _acting(folder, job, "choose", operator, f"the {keep} copies") as (db, _):
        for _role, series, _uid in conflicting_inputs(db, job):
            resolve(db, series, keep_last=keep == "last")
    return f"Job {job} goes on with the copies that came {keep}. The others are kept, and not used."


@contextmanager
def _acting(
    folder: Path, job: int, action: str, operator: str, detail: str = ""
) -> Iterator[tuple[Database, sqlite3.Row]]:
    with opened(folder, to_change=True) as ledger, ledger.transaction() as db:
        complete_migrated(db)
        row, [status] = db.job(job), select_jobs(db, job)
        if action not in status.can:
            raise InputError(f"Job {job} {_refusal(action, status)}.")
        db.note(Event(action, job, operator, " ".join(detail.split()), logging.DEBUG))
        yield db, row


def _refusal(action: str, job: JobStatus) -> str:
    if action == "choose":
        return "has no conflicting copies to choose between"
    if action == "release" and Hold.MODEL in job.held_for:
        return f"is held only until its model is accepted: run `accept` for {job.plugin}"
    if action == "release":
        return f"is {job.state}, and only a held result, or a scan that lacks a bed, can be released"
    if action == "retry" and job.replaced_by:
        return f"has been replaced by job {job.replaced_by}"
    return "has been delivered already" if job.state is JobState.DONE else f"is {job.state} already"


def _send_again(db: Database, row: sqlite3.Row, operator: str) -> str:
    """Hurry what is owed. If nothing is, send it all to the route's present destinations."""
    job, config = row["id"], load_config(db.folder)
    if not db.execute("SELECT 1 FROM owed WHERE job = ?", (job,)).fetchone():
        record = read_finished(db.folder / row["folder"])
        destinations = destinations_of(config, route_of(db, config, row))
        if not destinations and row["state"] != JobState.CANCELLED:
            raise InputError(f"Job {job} has nowhere to go: add a destination to send_to.")
        owe(db, job, destinations)
        query = "UPDATE deliveries SET sent = '[]', commitment = '' WHERE job = ? AND destination = ?"
        db.executemany(query, [(job, str(destination)) for destination in destinations])
        let_out(db, job, record, actor=operator)
        write_receipts(db, row["primary_series"])
        states.request_replan(db, row["primary_series"])
    db.execute("UPDATE deliveries SET n_failures = 0 WHERE job = ?", (job,))
    return f"Job {job} will be sent again now, but for what is held."
