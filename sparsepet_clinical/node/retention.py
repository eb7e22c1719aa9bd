"""Removing what the node no longer needs. Ages are in its running time, to which no jump of the clock adds."""

import shutil
import time
from collections.abc import Callable

from sparsepet_clinical.node.config import Retention
from sparsepet_clinical.node.ledger import Database, Event, Ledger
from sparsepet_clinical.node.receipts import receipts_path
from sparsepet_clinical.node.spool import Spool

_DAY_S = 86_400
_TICK_S = 60
_BREATH_S = 0.05
"""Between two removals, senders get their turn at the ledger."""

# A study goes as a whole: a result that outlived its inputs could not be checked, and inputs that outlived their
# result would make it again. A scanner's series stay, and so does a study in which one of them has a job of its own.
_EXPIRED = """
    SELECT study_uid FROM series {where} GROUP BY study_uid
    HAVING max(touched_s) < (SELECT running_s FROM counters) - :keep_s AND NOT max(receiving) AND NOT min(scanner_wide)
    EXCEPT SELECT study_uid FROM series JOIN jobs ON primary_series = series.id {where} {and_} (
        scanner_wide OR state NOT IN ('done', 'superseded', 'cancelled') OR (state = 'done' AND (
            SELECT coalesce(max(NOT delivered OR commitment = 'requested'), 1) FROM deliveries
            WHERE job = jobs.id AND NOT withdrawn)))
"""
_EVERY_EXPIRED = _EXPIRED.format(where="", and_="WHERE")
_STILL_EXPIRED = _EXPIRED.format(where="WHERE study_uid = :study", and_="AND")
_SERIES = "SELECT id FROM series WHERE study_uid = :study AND NOT scanner_wide"
_JOBS = f"SELECT id FROM jobs WHERE primary_series IN ({_SERIES})"


class Sweeper:
    def __init__(
        self, retention: Retention, ledger: Ledger, spool: Spool, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._ledger, self._spool, self._clock = ledger, spool, clock
        self._keep_s, self._keep_audit_s = (
            float("inf") if days == "forever" else days * _DAY_S for days in (retention.days, retention.audit_days)
        )
        self._tick_s = min(_TICK_S, max(self._keep_s / 4, 0.1))
        self._counted_to = clock()

    def step(self) -> float:
        """Count the time that has passed, and remove one study that has had its time."""
        now = self._clock()
        passed_s = min(now - self._counted_to, 2 * self._tick_s)  # A machine that slept, or whose clock leapt.
        # A series is stamped with the last count, which is up to a tick behind.
        expiry = {"keep_s": self._keep_s + self._tick_s}
        with self._ledger.snapshot() as db:
            expired = db.execute(_EVERY_EXPIRED, expiry).fetchone()
        with self._ledger.transaction() as db:
            if expired and db.execute(_STILL_EXPIRED, expiry | {"study": expired[0]}).fetchone():
                self._remove(db, expired[0])
            db.execute("UPDATE counters SET running_s = running_s + ?", (passed_s,))
            db.execute("DELETE FROM audit WHERE time_s < (SELECT running_s FROM counters) - ?", (self._keep_audit_s,))
        self._counted_to = now
        if expired:
            self._ledger.erase_deleted()
        return _BREATH_S if expired else self._tick_s

    def _remove(self, db: Database, study_uid: str) -> None:
        """Inputs go first, so that whatever a crash leaves makes no job. The next sweep then finishes."""
        study = {"study": study_uid}
        digests = db.execute(f"SELECT sha256 FROM instances WHERE series IN ({_SERIES})", study).fetchall()
        for [sha256] in digests:
            self._spool.path(sha256).unlink(missing_ok=True)
        query = (
            f"SELECT folder FROM jobs WHERE id IN ({_JOBS}) UNION SELECT folder FROM attempts WHERE job IN ({_JOBS})"
        )
        folders = [path for [name] in db.execute(query, study) if name and (path := db.folder / name).exists()]
        for path in folders:
            shutil.rmtree(path)
        for [fingerprint] in db.execute(f"SELECT fingerprint FROM series WHERE id IN ({_SERIES})", study):
            receipts_path(db.folder, fingerprint).unlink(missing_ok=True)
        for table, condition in (
            ("deliveries", f"job IN ({_JOBS})"),
            ("job_inputs", f"job IN ({_JOBS}) OR series IN ({_SERIES})"),
            ("jobs", f"id IN ({_JOBS})"),
            ("instances", f"series IN ({_SERIES})"),
            ("series", f"id IN ({_SERIES})"),
            ("fetched", "study_uid = :study"),
        ):
            db.execute(f"DELETE FROM {table} WHERE {condition}", study)
        db.note(Event("removed", detail=f"study {study_uid}: {len(digests)} objects and {len(folders)} results"))
