"""A job's states, and the only changes of state that there are."""

import json
import logging
import sqlite3
from enum import StrEnum

from sparsepet_clinical.node.ledger import NODE, Database, Event
from sparsepet_clinical.node.receipts import write_receipts


class JobState(StrEnum):
    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    HELD = "held"
    FAILED = "failed"
    SUPERSEDED = "superseded"
    """Its series changed before all of its result had left the node, and another job stands for them."""
    CANCELLED = "cancelled"


class Hold(StrEnum):
    """What only a person can settle."""

    QA = "qa"
    MODEL = "model"
    CONFLICT = "conflict"
    ORIENTATION = "orientation"
    BEDS = "beds"
    """A scan that lacks a bed position waits for it, unless a person lets it run as it is."""


PENDING = (JobState.WAITING, JobState.QUEUED)
WITH_RESULT = (JobState.DONE, JobState.HELD)
WITHDRAWN = (JobState.SUPERSEDED, JobState.CANCELLED)

IS_FURTHER_BED = "role GLOB '*.[0-9]*'"
"""True of a row of `job_inputs` such as `emission.2`. A bed that comes late may be the new primary series."""

_NEXT = {
    JobState.WAITING: {JobState.QUEUED, JobState.FAILED, *WITHDRAWN},
    JobState.QUEUED: {JobState.WAITING, JobState.RUNNING, JobState.FAILED, *WITHDRAWN},
    JobState.RUNNING: {JobState.QUEUED, JobState.FAILED, *WITH_RESULT, *WITHDRAWN},
    JobState.DONE: {JobState.HELD, *WITHDRAWN},
    JobState.HELD: {JobState.DONE, *WITHDRAWN},
    JobState.FAILED: {JobState.WAITING, *WITHDRAWN},
    JobState.SUPERSEDED: set(),
    JobState.CANCELLED: {JobState.WAITING, *WITH_RESULT},
}
_LEVELS = {JobState.FAILED: logging.ERROR, JobState.HELD: logging.WARNING}


def create(db: Database, state: JobState, reason: str, **columns: object) -> int:
    """Add a job, and return its number."""
    [number] = db.execute("UPDATE counters SET last_job = last_job + 1 RETURNING last_job").fetchone()
    values = {"id": number, "state": state, "reason": reason, "warnings": "[]", **columns}
    db.execute(f"INSERT INTO jobs ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})", [*values.values()])
    db.note(_event(db.job(number), NODE))
    return number


def move(db: Database, number: int, state: JobState, reason: str = "", *, actor: str = NODE, **columns: object) -> None:
    """Put a job in a state, which may be the one that it has, and set other columns with it."""
    before = db.job(number)
    if state != before["state"] and state not in _NEXT[before["state"]]:
        raise ValueError(f"job {number} cannot go from {before['state']} to {state}")
    values = {"state": state, "reason": reason, "awaited": "[]", "held_for": "[]", **columns}
    if all(before[name] == value for name, value in values.items()):
        return
    assignments = ", ".join(f"{name} = ?" for name in values)
    db.execute(f"UPDATE jobs SET {assignments}, updated = CURRENT_TIMESTAMP WHERE id = ?", [*values.values(), number])
    touch(db, before["primary_series"])
    if state in WITHDRAWN:
        db.execute("UPDATE deliveries SET withdrawn = 1, reason = '' WHERE job = ? AND NOT delivered", (number,))
    after = db.job(number)
    if any(before[name] != after[name] for name in ("state", "held_for", "awaited")):
        db.note(_event(after, actor))
    if after["folder"] or JobState.CANCELLED in (before["state"], state):
        write_receipts(db, before["primary_series"])


def touch(db: Database, series: int) -> None:
    """Start the time for which retention keeps the series' study anew."""
    db.execute("UPDATE series SET touched_s = (SELECT running_s FROM counters) WHERE id = ?", (series,))


def is_unfinished(db: Database, job: sqlite3.Row) -> bool:
    """Whether anything may still come of the job."""
    if job["state"] == JobState.DONE:
        return bool(db.execute("SELECT 1 FROM owed WHERE job = ?", (job["id"],)).fetchone())
    return job["state"] not in WITHDRAWN


def request_replan(db: Database, series: int) -> None:
    """Have the running node look at the jobs of the series' study again."""
    db.execute("INSERT OR IGNORE INTO replans SELECT study_uid FROM series WHERE id = ?", (series,))


def _event(job: sqlite3.Row, actor: str) -> Event:
    """A result's reasons are a plugin's own words, which may name the patient, so they are left out."""
    reason, holds = job["reason"], json.loads(job["held_for"])
    if job["state"] in WITH_RESULT:
        reason = f"Verdict: {job['verdict'] or 'unknown'}." + " Its model awaits `accept`." * (Hold.MODEL in holds)
        reason += " Its orientation is unverified." * (Hold.ORIENTATION in holds)
    detail = f"{job['plugin']}. {reason}".strip()
    return Event(f"job {job['state']}", job["id"], actor, detail, _LEVELS.get(job["state"], logging.INFO))
