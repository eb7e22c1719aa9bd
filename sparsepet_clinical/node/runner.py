"""Running queued jobs, one at a time, in a worker process."""

import json
import logging
import multiprocessing
import sqlite3
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, Future
from pathlib import Path

from pebble import ProcessExpired, ProcessPool

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.node import worker
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.delivery import owe
from sparsepet_clinical.node.ledger import JobState, Ledger
from sparsepet_clinical.node.progress import ProgressFile
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.pipeline.failure import explain, without_identity
from sparsepet_clinical.pipeline.job import make_job
from sparsepet_clinical.plugin.contract import Settings
from sparsepet_clinical.plugin.discovery import Installed
from sparsepet_clinical.qa.record import QaRecord
from sparsepet_clinical.qa.verdict import Verdict

_LOG = logging.getLogger(__name__)

JOBS_FOLDER = "jobs"
MAX_ATTEMPTS = 3

_CLAIM = """
    UPDATE jobs SET state = 'running', reason = '', n_attempts = n_attempts + 1, updated = CURRENT_TIMESTAMP
    WHERE id = (
        SELECT min(id) FROM jobs WHERE state = 'queued' AND NOT EXISTS (
            SELECT 1 FROM job_inputs JOIN series ON series.id = series WHERE job = jobs.id AND receiving))
    RETURNING *
"""


class Runner:
    """Owns the worker, which stays warm between jobs and is replaced when it dies or overruns."""

    def __init__(
        self,
        folder: Path,
        config: NodeConfig,
        installed: Installed,
        settings: Mapping[str, Settings],
        ledger: Ledger,
        spool: Spool,
    ) -> None:
        self._config, self._installed, self._settings = config, installed, settings
        self._ledger, self._spool = ledger, spool
        self._out, self._progress = folder / JOBS_FOLDER, ProgressFile(folder)
        self._out.mkdir(mode=0o700, exist_ok=True)
        self._future: Future[QaRecord | str] | None = None
        self._pool = self._start_pool()

    def run_next(self) -> bool:
        """Run the oldest job that is ready. False if there is none."""
        # Only this thread runs jobs, so one that is marked as running was cut off by a crash or a fault.
        for row in self._ledger.rows("SELECT * FROM jobs WHERE state = 'running'"):
            self._interrupted(row, "The node stopped while it ran")
        claimed = self._ledger.rows(_CLAIM)
        if not claimed:
            return False
        [row] = claimed
        _LOG.info("Job %d (%s) is running", row["id"], row["plugin"])
        rows = self._ledger.rows("SELECT role, header FROM job_inputs WHERE job = ? ORDER BY rowid", row["id"])
        inputs = {role: self._spool.load_header(header) for role, header in rows}
        try:
            name, outcome = self._run(row, inputs)
        except CancelledError:
            self._ledger.rows("UPDATE jobs SET state = 'queued', n_attempts = n_attempts - 1 WHERE id = ?", row["id"])
        except TimeoutError:
            self._fail(row, f"It ran for longer than job_limit_s, {self._config.job_limit_s:g} s, and was stopped.")
        except ProcessExpired as error:
            self._interrupted(row, f"Its worker died with code {error.exitcode}, perhaps for lack of memory")
        except Exception as error:
            self._fail(row, explain(error), list(inputs.values()))
        else:
            if isinstance(outcome, str):
                self._fail(row, outcome, list(inputs.values()))
            else:
                self._finish(row, name, outcome)
        return True

    def interrupt(self) -> None:
        """Stop the running job. It goes back to the queue, and the attempt does not count."""
        if self._future:
            self._future.cancel()

    def close(self) -> None:
        self._pool.stop()
        self._pool.join()

    def _start_pool(self) -> ProcessPool:
        pool = ProcessPool(1, initializer=worker.prepare, context=multiprocessing.get_context("spawn"))
        _ = pool.active  # Asking starts the worker.
        return pool

    def _run(self, row: sqlite3.Row, inputs: Mapping[str, SeriesHeader]) -> tuple[str, QaRecord | str]:
        plugin = self._installed.named(row["plugin"])
        warnings = tuple(json.loads(row["warnings"]))
        job = make_job(plugin, self._settings[plugin.name], inputs, warnings, self._spool.digest)
        if not self._pool.active:  # Pebble gives up on a pool whose worker died at an awkward moment.
            self.close()
            self._pool = self._start_pool()
        self._progress.clear()
        arguments = (job, self._out, self._progress)
        self._future = self._pool.schedule(worker.work, arguments, timeout=self._config.job_limit_s)
        return job.name, self._future.result()

    def _finish(self, row: sqlite3.Row, name: str, record: QaRecord) -> None:
        state = JobState.HELD if record.verdict is Verdict.FAIL else JobState.DONE
        destinations = self._config.send_to if any(not image.held for image in record.images) else ()
        with self._ledger.transaction() as db:
            db.execute(
                "UPDATE jobs SET state = ?, reason = ?, key = ?, folder = ?, verdict = ?,"
                " updated = CURRENT_TIMESTAMP WHERE id = ?",
                (state, " ".join(record.reasons), record.key, f"{JOBS_FOLDER}/{name}", record.verdict, row["id"]),
            )
            owe(db, row["id"], destinations)
        _LOG.info("Job %d (%s) is %s, with the verdict %s", row["id"], row["plugin"], state, record.verdict)

    def _interrupted(self, row: sqlite3.Row, cause: str) -> None:
        if row["n_attempts"] >= MAX_ATTEMPTS:
            self._fail(row, f"{cause}; it was tried {MAX_ATTEMPTS} times.")
        else:
            self._set_state(row, JobState.QUEUED, f"{cause}.")
            _LOG.warning("Job %d (%s) is queued again. %s.", row["id"], row["plugin"], cause)

    def _fail(self, row: sqlite3.Row, reason: str, inputs: Sequence[SeriesHeader] = ()) -> None:
        reason = without_identity(reason, (header.patient for header in inputs))
        self._set_state(row, JobState.FAILED, reason)
        _LOG.error("Job %d (%s) failed: %s", row["id"], row["plugin"], reason)

    def _set_state(self, row: sqlite3.Row, state: JobState, reason: str) -> None:
        query = "UPDATE jobs SET state = ?, reason = ?, updated = CURRENT_TIMESTAMP WHERE id = ?"
        self._ledger.rows(query, state, reason, row["id"])
