"""Which of a finished job's series may leave the node, and who is owed them."""

import json
from collections.abc import Collection, Iterable

from sparsepet_clinical.node import states
from sparsepet_clinical.node.ledger import NODE, Database
from sparsepet_clinical.node.states import Hold, JobState
from sparsepet_clinical.pipeline.layout import series_files
from sparsepet_clinical.qa.record import QaRecord


def record_result(db: Database, job: int, folder: str, record: QaRecord) -> None:
    db.execute(
        "UPDATE jobs SET key = ?, folder = ?, verdict = ?, model = ?, result_uid = ? WHERE id = ?",
        (record.key, folder, record.verdict, record.model and record.model.sha256, record.result.series_uid, job),
    )


def owe(db: Database, job: int, destinations: Iterable[object]) -> None:
    """Record that the job's series are to go to each destination that does not have them yet."""
    db.executemany(
        "INSERT INTO deliveries (job, destination) VALUES (?, ?) ON CONFLICT DO UPDATE SET withdrawn = 0, reason = ''",
        [(job, str(destination)) for destination in destinations],
    )


def is_accepted(db: Database, plugin: str, sha256: str) -> bool:
    query = "SELECT 1 FROM accepted_models WHERE plugin = ? AND sha256 = ?"
    return bool(db.execute(query, (plugin, sha256)).fetchone())


def let_out(db: Database, job: int, record: QaRecord, *, actor: str = NODE, already_out: Collection[str] = ()) -> None:
    """Make the job done or held, and owe its destinations what QA and the site's acceptances let out.

    `already_out` are the UIDs of series for which it is too late to wait for acceptance.
    """
    is_free = not record.model or is_accepted(db, record.plugin, record.model.sha256)
    unaccepted = [one for one in record.series if one.from_model and not (is_free or one.series_uid in already_out)]
    row = db.job(job)
    counted = json.loads(row["outgoing"] or "{}")
    # The reports stay too, because they show the image.
    is_unverified = record.orientation == "unverified" and not record.release
    outgoing = {
        one.series_uid: counted.get(one.series_uid) or len(series_files(db.folder / row["folder"], one))
        for one in record.series
        if not (one.held or is_unverified or one in unaccepted)
    }
    reasons, holds = list(record.reasons), []
    if is_unverified:
        holds.append(Hold.ORIENTATION)
        reasons.insert(0, "Nothing is sent until `jobs release`.")
    if any(one.held for one in record.series):
        holds.append(Hold.QA)
    elif record.release:
        reasons.insert(0, f"Released by {record.release.operator}.")
    if record.model and unaccepted:
        holds.append(Hold.MODEL)
        how = f"`accept DIR {record.plugin}`"
        reasons.append(f"The learned image is held until the site accepts model {record.model.sha256[:12]} with {how}.")
    db.execute("UPDATE jobs SET outgoing = ? WHERE id = ?", (json.dumps(outgoing), job))
    update_delivered(db, job)
    state = JobState.HELD if holds else JobState.DONE
    states.move(db, job, state, " ".join(reasons), actor=actor, held_for=json.dumps(holds))


def update_delivered(db: Database, job: int) -> None:
    """A delivery is complete while its destination has all that the job lets out."""
    db.execute(
        "UPDATE deliveries SET delivered = NOT EXISTS ("
        " SELECT one.key FROM jobs, json_each(outgoing) AS one"
        " WHERE jobs.id = job EXCEPT SELECT value FROM json_each(sent))"
        " WHERE job = ?",
        (job,),
    )
