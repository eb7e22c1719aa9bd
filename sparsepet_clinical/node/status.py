"""The queue as an operator sees it, whether or not the node is running. Nothing here holds a patient's name or ID."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from sparsepet_clinical.node.folder import attempt_folder
from sparsepet_clinical.node.ledger import Database, opened
from sparsepet_clinical.node.states import IS_FURTHER_BED, WITHDRAWN, Hold, JobState
from sparsepet_clinical.pipeline.progress_file import ProgressFile

_JOBS_OF_SCAN = (
    "SELECT id FROM jobs AS same WHERE same.primary_series = jobs.primary_series"
    f" UNION ALL SELECT job FROM job_inputs WHERE series = jobs.primary_series AND {IS_FURTHER_BED}"
)
_NO_LIMIT = -1


@dataclass(frozen=True)
class InputStatus:
    role: str
    study_uid: str
    series_uid: str
    n_instances: int
    n_expected: int | None


@dataclass(frozen=True)
class DeliveryStatus:
    """`delivered` says that the destination has all that the job lets out, and `withdrawn` that it gets no more."""

    destination: str
    delivered: bool
    n_attempts: int
    reason: str
    commitment: str
    withdrawn: bool


@dataclass(frozen=True)
class JobStatus:
    """`reason` says what a job waits for, how far it is, why it failed or is held, or why it did not pass."""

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
    route: str
    held_for: list[str]
    awaited: list[str]
    progress: tuple[str, int, int] | None
    model: str | None
    replaces: int | None
    replaced_by: int | None
    n_attempts: int
    can: list[str]
    """The actions that apply to it now."""


@dataclass(frozen=True)
class SeriesStatus:
    id: int
    study_uid: str
    series_uid: str
    modality: str
    n_instances: int
    n_expected: int | None
    senders: list[str]
    called: list[str]
    reason: str


@dataclass(frozen=True)
class AwaitedModel:
    plugin: str
    sha256: str
    n_jobs: int


@dataclass(frozen=True)
class AuditEntry:
    id: int
    time: str
    actor: str
    action: str
    job: int | None
    detail: str


@dataclass(frozen=True)
class Summary:
    """`jobs` counts by state, and `owed` by destination."""

    jobs: dict[str, int]
    owed: dict[str, int]
    n_series: int
    n_instances: int
    n_bytes: int
    n_receiving: int


def read_jobs(
    folder: Path, only: int | None = None, *, states: Collection[str] = (), limit: int | None = None
) -> list[JobStatus]:
    """The jobs in any of `states`, oldest first. With `limit`, the newest so many."""
    with opened(folder) as ledger, ledger.snapshot() as db:
        return select_jobs(db, only, states=states, limit=limit)


def select_jobs(
    db: Database, only: int | None = None, *, states: Collection[str] = (), limit: int | None = None
) -> list[JobStatus]:
    where = "id = :only" if only is not None else "state IN (SELECT value FROM json_each(:states))" if states else "1"
    chosen = f"SELECT id FROM jobs WHERE {where} ORDER BY id DESC LIMIT :limit"
    values = {"only": only, "states": json.dumps(list(states)), "limit": _NO_LIMIT if limit is None else limit}
    inputs, deliveries, disputed = defaultdict(list), defaultdict(list), set()
    for job, n_conflicts, *fields in db.execute(
        "SELECT job, n_conflicts, role, study_uid, series_uid, n_instances, n_expected"
        f" FROM job_inputs JOIN series ON id = series WHERE job IN ({chosen}) ORDER BY job_inputs.rowid",
        values,
    ):
        inputs[job].append(InputStatus(*fields))
        if n_conflicts:
            disputed.add(job)
    for job, to, delivered, n_attempts, reason, commitment, withdrawn in db.execute(
        "SELECT job, destination, delivered, n_attempts, reason, commitment, withdrawn FROM deliveries"
        f" WHERE job IN ({chosen})",
        values,
    ):
        deliveries[job].append(DeliveryStatus(to, bool(delivered), n_attempts, reason, commitment, bool(withdrawn)))
    rows = db.execute(
        f"SELECT *, (SELECT min(id) FROM jobs AS later WHERE later.id IN ({_JOBS_OF_SCAN})"
        " AND (later.plugin, later.called) = (jobs.plugin, jobs.called) AND later.id > jobs.id"
        " AND later.state NOT IN ('superseded', 'cancelled')"
        " AND (later.signature != jobs.signature OR later.folder NOT NULL)) AS replaced_by"
        f" FROM jobs WHERE id IN ({chosen}) ORDER BY id",
        values,
    )
    return [_status(db.folder, row, inputs[row["id"]], deliveries[row["id"]], row["id"] in disputed) for row in rows]


def read_undelivered(folder: Path, limit: int) -> list[JobStatus]:
    """The jobs whose last delivery to some destination failed, oldest first, and at most the newest `limit`."""
    query = "SELECT DISTINCT job FROM owed WHERE reason != '' ORDER BY job DESC LIMIT ?"
    with opened(folder) as ledger, ledger.snapshot() as db:
        return [job for [number] in db.execute(query, (limit,)).fetchall()[::-1] for job in select_jobs(db, number)]


def read_untaken(folder: Path, limit: int | None = None) -> list[SeriesStatus]:
    """The series that no job has, oldest first. With `limit`, the newest so many."""
    query = """
        SELECT id, study_uid, series_uid, modality, n_instances, n_expected,
            (SELECT json_group_array(DISTINCT sender) FROM origins WHERE series = series.id),
            (SELECT json_group_array(DISTINCT called) FROM origins WHERE series = series.id),
            iif(receiving, 'It is not yet known to be complete.', coalesce(reason, 'The next start says why.'))
        FROM series WHERE NOT EXISTS (
            SELECT 1 FROM job_inputs JOIN jobs ON jobs.id = job WHERE series = series.id AND state != 'superseded')
        ORDER BY id DESC LIMIT ?
    """
    return [
        SeriesStatus(number, study_uid, series_uid, modality, n, n_expected, json.loads(by), json.loads(to), reason)
        for number, study_uid, series_uid, modality, n, n_expected, by, to, reason in _newest(folder, query, limit)
    ]


def read_audit(folder: Path, limit: int | None = None, job: int | None = None) -> list[AuditEntry]:
    """Oldest first. With `limit`, the newest so many."""
    where = "" if job is None else f"WHERE job = {int(job)}"
    rows = _newest(
        folder, f"SELECT id, time, actor, action, job, detail FROM audit {where} ORDER BY id DESC LIMIT ?", limit
    )
    return [AuditEntry(number, _iso(time), *rest) for number, time, *rest in rows]


def read_awaited_models(folder: Path) -> list[AwaitedModel]:
    """The models whose results are held until `accept`."""
    query = "SELECT plugin, model, count(*) FROM jobs WHERE state = 'held' AND instr(held_for, ?) GROUP BY 1, 2"
    with opened(folder) as ledger:
        return [AwaitedModel(*row) for row in ledger.rows(query, Hold.MODEL)]


def read_summary(folder: Path) -> Summary:
    with opened(folder) as ledger, ledger.snapshot() as db:
        totals = db.execute("SELECT count(*), total(n_instances), total(n_bytes), total(receiving) FROM series")
        return Summary(
            dict(db.execute("SELECT state, count(*) FROM jobs GROUP BY state").fetchall()),
            dict(db.execute("SELECT destination, count(*) FROM owed GROUP BY destination").fetchall()),
            *map(int, totals.fetchone()),
        )


def _newest(folder: Path, query: str, limit: int | None) -> list[sqlite3.Row]:
    with opened(folder) as ledger:
        return ledger.rows(query, _NO_LIMIT if limit is None else limit)[::-1]


def _status(
    folder: Path, job: sqlite3.Row, inputs: list[InputStatus], deliveries: list[DeliveryStatus], is_disputed: bool
) -> JobStatus:
    state, reason = JobState(job["state"]), job["reason"]
    awaited, held_for = json.loads(job["awaited"]), json.loads(job["held_for"])
    progress = ProgressFile(attempt_folder(folder, job["attempt"])).read() if state is JobState.RUNNING else None
    if progress:
        reason = "{}: {} of {}".format(*progress)
    elif awaited:
        reason = f"{reason} {job['fetch_note']}".strip()
    elif is_disputed and not all(one.delivered or one.withdrawn for one in deliveries):
        reason = f"Nothing is sent until `jobs choose` settles the conflicting copies in its series. {reason}".strip()
    if Hold.ORIENTATION in held_for:  # The ledger counts a destination as served when there is nothing to send it.
        deliveries = [replace(one, delivered=False) for one in deliveries]
    is_all_out = state is JobState.DONE and {one.delivered for one in deliveries if not one.withdrawn} == {True}
    can = {
        "retry": state not in (JobState.QUEUED, JobState.RUNNING, JobState.SUPERSEDED) and not job["replaced_by"],
        "cancel": state not in WITHDRAWN and not is_all_out,
        "release": bool({Hold.QA, Hold.ORIENTATION, Hold.BEDS} & {*held_for})
        or (state is JobState.HELD and job["verdict"] == "fail" and not held_for),
        "choose": is_disputed and state is not JobState.SUPERSEDED,
    }
    return JobStatus(
        **{name: job[name] for name in ("id", "plugin", "verdict", "key", "route", "model", "n_attempts")},
        state=state,
        reason=reason,
        folder=job["folder"] and os.path.join(folder, job["folder"]),  # noqa: PTH118 (a Path takes ten times as long)
        created=_iso(job["created"]),
        updated=_iso(job["updated"]),
        inputs=inputs,
        deliveries=deliveries,
        held_for=held_for,
        awaited=awaited,
        progress=progress,
        replaces=job["replaces"],
        replaced_by=job["replaced_by"],
        can=[action for action, applies in can.items() if applies],
    )


def _iso(timestamp: str) -> str:
    return timestamp.replace(" ", "T") + "Z"
