"""Entering the jobs that the disk knows of and the ledger does not, so that none is run a second time."""

import json
import logging
from pathlib import Path

from sparsepet_clinical.dicom.instance import read_instance
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.node import states
from sparsepet_clinical.node.catalogue import digests_in_use
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.folder import JOBS_FOLDER, spooled_path
from sparsepet_clinical.node.ledger import Database
from sparsepet_clinical.node.receipts import Receipt, read_receipts
from sparsepet_clinical.node.results import let_out, owe, record_result, update_delivered
from sparsepet_clinical.node.routes import destinations_of, route_of
from sparsepet_clinical.node.states import WITHDRAWN, JobState
from sparsepet_clinical.pipeline.digest import combine
from sparsepet_clinical.pipeline.layout import series_files
from sparsepet_clinical.qa.record import RECORD_NAME, InputEntry, QaRecord, read_record

_LOG = logging.getLogger(__name__)


def restore_jobs(db: Database, config: NodeConfig) -> None:
    """From receipts, and failing those from the results' own records."""
    query = "SELECT fingerprint, plugin, called, folder, signature FROM jobs JOIN series ON series.id = primary_series"
    rows = db.execute(f"{query} WHERE folder NOT NULL OR state = 'cancelled'")
    known = {(*row[:3], row["folder"] or row["signature"]) for row in rows}
    for receipt in list(read_receipts(db.folder)):
        primary = next(iter(receipt.inputs.values()))
        if (primary, receipt.plugin, receipt.called, receipt.folder or receipt.signature) not in known:
            _restore(db, receipt)

    claimed = {name for [name] in db.execute("SELECT folder FROM jobs UNION SELECT folder FROM attempts")}
    folders = (path.parent for path in (db.folder / JOBS_FOLDER).glob(f"*/{RECORD_NAME}"))
    unclaimed = [folder for folder in folders if f"{JOBS_FOLDER}/{folder.name}" not in claimed]
    for folder in sorted(unclaimed, key=lambda folder: folder.stat().st_mtime_ns):
        try:
            _restore(db, _receipt_for(db, folder), config)
        except InputError as error:
            _LOG.warning("%s/%s belongs to no job, and is left alone: %s", JOBS_FOLDER, folder.name, error)


def _restore(db: Database, receipt: Receipt, config: NodeConfig | None = None) -> None:
    """With `config`, the receipt does not know who was owed the result, and the job's route says."""
    query = "SELECT id FROM series WHERE fingerprint = ?"
    series = {role: db.execute(query, (key,)).fetchone() for role, key in receipt.inputs.items()}
    if not (primary := next(iter(series.values()))):
        return
    columns = {name: getattr(receipt, name) for name in ("plugin", "called", "signature", "folder")}
    try:
        record = read_record(db.folder / receipt.folder) if receipt.folder else None
    except InputError:  # The job is entered all the same, since its result may well have gone out.
        record = None
    state = JobState(receipt.state)
    # Until its record says otherwise, a destination is owed whatever another has had. 0 is an unknown count.
    outgoing = json.dumps({uid: 0 for sent in receipt.sent.values() for uid in sent} or {"lost": 0})
    job = states.create(db, state, receipt.reason, primary_series=primary["id"], outgoing=outgoing, **columns)
    inputs = [(job, role, row["id"]) for role, row in series.items() if row]
    db.executemany("INSERT INTO job_inputs VALUES (?, ?, ?, '')", inputs)
    for destination, sent in receipt.sent.items():
        db.execute(
            "INSERT INTO deliveries (job, destination, sent, n_attempts, withdrawn) VALUES (?, ?, ?, 1, ?)",
            (job, destination, json.dumps(sent), state in WITHDRAWN),
        )
    update_delivered(db, job)
    if config:
        owe(db, job, destinations_of(config, route_of(db, config, db.job(job))))
    if record and receipt.folder:
        record_result(db, job, receipt.folder, record)
        if state not in WITHDRAWN:
            everywhere = set.intersection(*map(set, receipt.sent.values())) if receipt.sent else set()
            let_out(db, job, record, already_out=everywhere)
    states.request_replan(db, primary["id"])


def _receipt_for(db: Database, folder: Path) -> Receipt:
    record = read_record(folder)
    return Receipt(
        plugin=record.plugin,
        called="",
        state=JobState.HELD,
        reason="Its result was found on the disk.",
        signature=json.dumps({role: entry.sha256 for role, entry in record.inputs.items()}),
        folder=f"{JOBS_FOLDER}/{folder.name}",
        inputs={role: _fingerprint(db, entry, folder, record) for role, entry in record.inputs.items()},
        sent={},
    )


def _fingerprint(db: Database, entry: InputEntry, folder: Path, record: QaRecord) -> str:
    """The series with the very content that the job had, or else the same patient's under its UIDs."""
    query = "SELECT id, fingerprint FROM series WHERE study_uid = ? AND series_uid = ?"
    rows = db.execute(query, (entry.study_uid, entry.series_uid)).fetchall()
    digests = {fingerprint: digests_in_use(db, series) for series, fingerprint in rows}
    for fingerprint, own in digests.items():
        if combine(own) == entry.sha256:
            return fingerprint
    patients = {read_instance(path).patient for one in record.series for path in series_files(folder, one)[:1]}
    for fingerprint, own in digests.items():
        if read_instance(spooled_path(db.folder, own[0])).patient in patients:
            return fingerprint
    raise InputError("the spool does not hold its series.")
