"""Running queued jobs, one after another, in one worker."""

import json
import shutil
import sqlite3
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.settings import MB
from sparsepet_clinical.node import attempts
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.folder import JOBS_FOLDER, attempt_folder
from sparsepet_clinical.node.ledger import Ledger
from sparsepet_clinical.node.routes import route_of, settings_of
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.pipeline.failure import Failure, failure_of, without_identity
from sparsepet_clinical.pipeline.job import Job, make_job
from sparsepet_clinical.pipeline.layout import read_finished
from sparsepet_clinical.pipeline.progress_file import ProgressFile
from sparsepet_clinical.plugin.contract import Progress
from sparsepet_clinical.plugin.discovery import Installed
from sparsepet_clinical.qa.record import read_record
from sparsepet_clinical.staging import sync

_Outcome = str | Failure
"""The folder under which a result is to be published, or why there is none."""
_DISK_WAS_FULL = Failure("The disk was full. It runs again when there is room.", is_blameless=True)
_LEAST_ROOM_MB = 10


class Worker(Protocol):
    """Runs a job into `out`, on this machine or on a cluster, unless `is_wanted` turns false first."""

    def run(self, job: Job, out: Path, progress: Progress, is_wanted: Callable[[], bool]) -> Failure | None: ...

    def keep_warm(self) -> None: ...


class Runner:
    """The worker writes into its attempt's own folder. Only this class publishes, and only a current attempt."""

    def __init__(self, config: NodeConfig, installed: Installed, ledger: Ledger, spool: Spool, worker: Worker) -> None:
        self._config, self._installed, self._ledger, self._spool = config, installed, ledger, spool
        self._folder, self._worker = ledger.folder, worker
        self._in_hand: tuple[sqlite3.Row, _Outcome] | None = None
        """An outcome stays here until the ledger has it, which a full disk may delay."""
        self._is_draining = self._is_interrupted = self._awaits_room = False

    def step(self) -> float | None:
        """Run the oldest job that is ready. None if there is none."""
        if not self._in_hand:
            if self._is_draining:
                return None
            self._worker.keep_warm()
            if self._awaits_room and self._is_disk_full():
                return self._config.retry_s
            self._awaits_room = False
            if not self._ledger.rows(attempts.NEXT_JOB):
                return None
            with self._ledger.transaction() as db:
                job = attempts.begin_next(db)
            if not job:
                return None
            self._in_hand = job, self._attempt(job)
        self._conclude(*self._in_hand)
        self._in_hand = None
        return 0

    def drain(self) -> None:
        """Start no further job."""
        self._is_draining = True

    def interrupt(self) -> None:
        """Stop the running job. It goes back to the queue, and the attempt does not count."""
        self._is_draining = self._is_interrupted = True

    def _attempt(self, row: sqlite3.Row) -> _Outcome:
        patients = []
        try:
            with self._ledger.snapshot() as db:
                query = "SELECT role, header FROM job_inputs WHERE job = ? ORDER BY rowid"
                inputs = {role: self._spool.load_header(text) for role, text in db.execute(query, (row["id"],))}
                replaces = db.job(row["replaces"])["result_uid"] if row["replaces"] else ""
                route = route_of(db, self._config, row)
            patients = [header.patient for header in inputs.values()]
            plugin = self._installed.named(row["plugin"])
            if not route:
                raise InputError("No route fits its series any more.")
            job = make_job(
                plugin,
                settings_of(self._config, plugin, route),
                inputs,
                tuple(json.loads(row["warnings"])),
                self._spool.digest,
                limits=self._config.qa.get(plugin.name),
                replaces=replaces,
            )
            out, folder = attempt_folder(self._folder, row["attempt"]), f"{JOBS_FOLDER}/{job.name}"
            if (self._folder / folder).exists():
                read_finished(self._folder / folder)
                return folder
            out.mkdir(mode=0o700, exist_ok=True)
            if not (failure := self._worker.run(job, out, ProgressFile(out), lambda: self._is_wanted(row))):
                read_finished(out / job.name)
                return folder
        except Exception as error:
            failure = failure_of(error)
        return replace(failure, reason=without_identity(failure.reason, patients))

    def _is_wanted(self, job: sqlite3.Row) -> bool:
        with self._ledger.snapshot() as db:
            return not self._is_interrupted and attempts.is_current(db, job)

    def _is_disk_full(self) -> bool:
        """Whether something else has eaten into the reserve. If not, a job that runs out of room is too large."""
        return shutil.disk_usage(self._folder).free / MB < max(self._config.limits.reserve_mb / 2, _LEAST_ROOM_MB)

    def _conclude(self, job: sqlite3.Row, outcome: _Outcome) -> None:
        out = attempt_folder(self._folder, job["attempt"])
        if isinstance(outcome, Failure):
            shutil.rmtree(out, ignore_errors=True)  # First, because the ledger may need the room.
            self._awaits_room |= outcome.is_out_of_room and self._is_disk_full()
            with self._ledger.transaction() as db:
                if attempts.is_current(db, job):
                    attempts.fail(db, self._config, job, _DISK_WAS_FULL if self._awaits_room else outcome)
            return
        with self._ledger.transaction() as db:  # After a crash, this says whose the folder is.
            db.execute("UPDATE attempts SET folder = ? WHERE id = ?", (outcome, job["attempt"]))
        with self._ledger.transaction() as db:
            if attempts.is_current(db, job):
                if not (final := self._folder / outcome).exists():  # Another route's job may have the same key.
                    (out / final.name).rename(final)
                sync(final.parent)
                attempts.succeed(db, self._config, job, outcome, read_record(final))
        shutil.rmtree(out, ignore_errors=True)
