"""Filling in what version 1 of the ledger did not know, from the spool and the jobs' folders."""

import json
import sqlite3

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.node.folder import spooled_path
from sparsepet_clinical.node.ledger import Database
from sparsepet_clinical.node.receipts import write_receipts
from sparsepet_clinical.node.results import let_out, record_result
from sparsepet_clinical.qa.record import read_record


def complete_migrated(db: Database) -> None:
    """Does nothing once it has been done."""
    for job in db.execute("SELECT * FROM jobs WHERE folder NOT NULL AND outgoing IS NULL").fetchall():
        _complete(db, job)
    query = "SELECT series, sha256 FROM series CROSS JOIN instances ON series = id WHERE NOT n_bytes"
    for series, sha256 in db.execute(query).fetchall():
        if (path := spooled_path(db.folder, sha256)).exists():
            db.execute("UPDATE series SET n_bytes = n_bytes + ? WHERE id = ?", (path.stat().st_size, series))


def _complete(db: Database, job: sqlite3.Row) -> None:
    """What has been delivered stays so. A learned image that is still owed now waits for `accept`."""
    try:
        record = read_record(db.folder / job["folder"])
    except InputError:  # Its folder was cleared out by hand. A delivery that is still owed will say so.
        db.execute("UPDATE jobs SET outgoing = json_object('lost', 1) WHERE id = ?", (job["id"],))
        db.execute("UPDATE deliveries SET sent = json_array('lost') WHERE job = ? AND delivered", (job["id"],))
        return
    passed = [one.series_uid for one in record.series if not one.held]
    db.execute("UPDATE deliveries SET sent = ? WHERE job = ? AND delivered", (json.dumps(passed), job["id"]))
    is_owed = db.execute("SELECT 1 FROM owed WHERE job = ?", (job["id"],)).fetchone()
    record_result(db, job["id"], job["folder"], record)
    let_out(db, job["id"], record, already_out=() if is_owed else passed)
    write_receipts(db, job["primary_series"])
