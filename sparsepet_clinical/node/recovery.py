"""Bringing the ledger into line with the disk at start. A lost ledger is only the extreme case."""

import logging
import shutil
import sqlite3

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.node import attempts
from sparsepet_clinical.node.catalogue import Catalogue
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.delivery import redirect_unlisted
from sparsepet_clinical.node.folder import JOBS_FOLDER
from sparsepet_clinical.node.ledger import Database, Event, Ledger
from sparsepet_clinical.node.migrated import complete_migrated
from sparsepet_clinical.node.restore import restore_jobs
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.pipeline.failure import Failure
from sparsepet_clinical.qa.record import read_record
from sparsepet_clinical.staging import PARTIAL_PREFIX

_LOG = logging.getLogger(__name__)

_BATCH = 1000


def reconcile(config: NodeConfig, ledger: Ledger, spool: Spool) -> None:
    """Call it before anything else runs. If it is cut short, the next call finishes."""
    jobs = ledger.folder / JOBS_FOLDER
    jobs.mkdir(mode=0o700, exist_ok=True)
    for unfinished in (path for parent in (jobs, ledger.folder) for path in parent.glob(f"{PARTIAL_PREFIX}*/")):
        shutil.rmtree(unfinished, ignore_errors=True)
    _reconcile_spool(ledger, spool)
    with ledger.transaction() as db:
        complete_migrated(db)
        for job in db.execute("SELECT * FROM jobs WHERE state = 'running'").fetchall():
            _end_attempt(db, config, job)
        restore_jobs(db, config)
        redirect_unlisted(db, config)


def _reconcile_spool(ledger: Ledger, spool: Spool) -> None:
    on_disk, listed = spool.digests(), {sha256 for [sha256] in ledger.rows("SELECT sha256 FROM instances")}
    if n_lost := len(listed - on_disk):
        _LOG.error("%d objects are missing from spool/. Restore them, or send their series again.", n_lost)
    unlisted = sorted(on_disk - listed, key=lambda sha256: spool.path(sha256).stat().st_mtime_ns)
    if unlisted:
        _LOG.warning("%d objects in spool/ are not in the ledger, and are being entered", len(unlisted))
    catalogue = Catalogue(ledger)
    for start in range(0, len(unlisted), _BATCH):
        with ledger.transaction() as db:
            for sha256 in unlisted[start : start + _BATCH]:
                try:
                    catalogue.record(db, spool.describe(sha256), None)
                except InputError:
                    _LOG.error("spool/%s is damaged, and is left out", spool.path(sha256).name)
            db.note(Event("recovered", detail=f"{len(unlisted[start : start + _BATCH])} objects from the spool"))


def _end_attempt(db: Database, config: NodeConfig, job: sqlite3.Row) -> None:
    """The node was killed while the job ran, perhaps just after it had published."""
    [folder] = db.execute("SELECT folder FROM attempts WHERE id = ?", (job["attempt"],)).fetchone() or [None]
    try:
        record = read_record(db.folder / folder) if folder else None
    except InputError:
        record = None
    if record:
        attempts.succeed(db, config, job, folder, record)
    else:
        attempts.fail(db, config, job, Failure("The node stopped while it ran.", is_crash=True))
