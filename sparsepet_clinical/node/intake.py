"""Deciding when a series is complete, and when a study's jobs are due."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.scan import describe_series
from sparsepet_clinical.node.catalogue import digests_in_use
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.ledger import Database, Event, Ledger
from sparsepet_clinical.node.planning import Planner
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.node.untaken import is_scanner_wide, why_untaken
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.plugin.contract import Plugin
from sparsepet_clinical.raw.series import described_alone

_SHORT_OF_COUNT_S = 1
"""A series that is short of its count, or has conflicts, makes a waiting job this soon, which shows why."""

_PENDING_STUDIES = """
    SELECT DISTINCT study_uid FROM jobs JOIN series ON series.id = primary_series WHERE state IN ('waiting', 'queued')
"""
_STUDIES_USING = """
    SELECT study_uid FROM job_inputs JOIN jobs ON jobs.id = job JOIN series ON series.id = primary_series
    WHERE series = ? AND (state IN ('running', 'held') OR EXISTS (SELECT 1 FROM owed WHERE owed.job = jobs.id))
"""
# A norm that comes late redoes the scans that ran without one, or failed, and leaves all other results alone.
_STUDIES_LACKING_NORM = """
    SELECT study_uid FROM jobs JOIN series ON series.id = primary_series
    WHERE state IN ('running', 'held', 'done', 'failed') AND instr(json_extract(header, '$.needs'), 'norm') AND (
        state = 'failed' OR NOT EXISTS (
            SELECT 1 FROM job_inputs JOIN series AS own ON own.id = series WHERE job = jobs.id AND own.scanner_wide))
    AND NOT EXISTS (SELECT 1 FROM jobs AS later WHERE later.id > jobs.id
        AND (later.primary_series, later.plugin, later.called) = (jobs.primary_series, jobs.plugin, jobs.called))
"""


class Intake:
    """Turns received series into jobs. Waits run on a monotonic clock, and begin again after a restart."""

    def __init__(
        self,
        config: NodeConfig,
        plugins: Sequence[Plugin],
        ledger: Ledger,
        spool: Spool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._config, self._plugins, self._ledger, self._spool = config, plugins, ledger, spool
        self._planner, self._clock = Planner(config, plugins, spool), clock
        self._last_change: dict[int, tuple[int, float]] = {}
        """For each series being received, its revision and when that was first seen."""
        self._optional_due = {uid: clock() + config.optional_wait_s for [uid] in ledger.rows(_PENDING_STUDIES)}
        """For each study that was active lately, when its jobs stop waiting for optional series."""
        self._has_caught_up = False

    def step(self) -> float | None:
        """Do what is due, and return the seconds until more is. A fault in one study is raised after the others."""
        if not self._has_caught_up:
            self._catch_up()
        now, deadlines, busy_studies = self._clock(), [], set()
        faults: list[Exception] = []
        query = "SELECT id, study_uid, revision, n_instances, n_expected, n_conflicts FROM series WHERE receiving"
        complete = defaultdict(list)
        for series in self._ledger.rows(query):
            if (due := self._settles_at(series, now)) > now:
                deadlines.append(due)
                busy_studies.add(series["study_uid"])
            else:
                complete[series["study_uid"]].append(series)
        for study_uid, its_series in complete.items():
            with _kept_in(faults):
                if not self._settle(study_uid, its_series):
                    deadlines.append(now)
                    busy_studies.add(study_uid)
        for [study_uid] in self._ledger.rows("SELECT study_uid FROM replans"):
            self._optional_due.setdefault(study_uid, now)
            with _kept_in(faults), self._ledger.transaction() as db:
                db.execute("DELETE FROM replans WHERE study_uid = ?", (study_uid,))
                self._planner.plan(db, study_uid, wait_for_optional=True)
            self._ledger.on_change()  # Its jobs may now start or deliver, though none has changed its state.
        for study_uid, due in list(self._optional_due.items()):
            with _kept_in(faults):
                if due > now:
                    deadlines.append(due)
                elif study_uid not in busy_studies and not self._end_optional_wait(study_uid):
                    deadlines.append(now)
        if faults:
            raise faults[0]
        return max(0, min(deadlines) - self._clock()) if deadlines else None

    def _catch_up(self) -> None:
        """The configuration and the plugins may have changed since the last run."""
        with self._ledger.transaction() as db:
            db.execute(f"INSERT OR IGNORE INTO replans {_PENDING_STUDIES}")
            query = "SELECT id, header FROM series WHERE reason IS NULL AND header NOT NULL"
            for series, header in db.execute(query).fetchall():
                self._explain(db, series, self._spool.load_header(header))
        self._has_caught_up = True

    def _settles_at(self, series: sqlite3.Row, now: float) -> float:
        revision, since = self._last_change.get(series["id"], (None, now))
        if revision != series["revision"]:
            since = now
            self._last_change[series["id"]] = series["revision"], now
            self._optional_due[series["study_uid"]] = now + self._config.optional_wait_s
        if series["n_instances"] > (series["n_expected"] or 0):  # No count, or that of one bed.
            return since + self._config.quiet_s
        is_whole = series["n_instances"] == series["n_expected"] and not series["n_conflicts"]
        return now if is_whole else since + _SHORT_OF_COUNT_S

    def _settle(self, study_uid: str, complete: Sequence[sqlite3.Row]) -> bool:
        """Record the headers and the jobs that follow from them together, so that a crash loses neither.

        Matching sees them all at once, or a job would start with whichever came first. False if more came meanwhile.
        """
        described = [(series, self._describe(series["id"])) for series in complete]
        with self._ledger.transaction() as db:
            settled = [series["id"] for series, header in described if self._record(db, series, header)]
            if settled:
                self._planner.plan(db, study_uid, wait_for_optional=True)
        for number in settled:
            del self._last_change[number]
        return len(settled) == len(complete)

    def _record(self, db: Database, series: sqlite3.Row, header: SeriesHeader) -> bool:
        scanner_wide = is_scanner_wide(header, self._plugins)
        if not db.execute(
            "UPDATE series SET receiving = 0, header = ?, scanner_wide = ? WHERE id = ? AND revision = ?",
            (self._spool.dump_header(header), scanner_wide, series["id"], series["revision"]),
        ).rowcount:
            return False
        self._explain(db, series["id"], header)
        db.note(Event("received", detail=f"series {header.series_uid} ({header.kind}, {len(header.files)} objects)"))
        if scanner_wide:
            studies = f"{_PENDING_STUDIES} UNION {_STUDIES_USING} UNION {_STUDIES_LACKING_NORM}"
            db.execute(f"INSERT OR IGNORE INTO replans {studies}", (series["id"],))
        return True

    def _end_optional_wait(self, study_uid: str) -> bool:
        """False if a series of the study has begun to arrive meanwhile."""
        with self._ledger.transaction() as db:
            if db.execute("SELECT 1 FROM series WHERE study_uid = ? AND receiving", (study_uid,)).fetchone():
                return False
            self._planner.plan(db, study_uid, wait_for_optional=False)
        del self._optional_due[study_uid]
        return True

    def _explain(self, db: Database, series: int, header: SeriesHeader) -> None:
        reason = why_untaken(db, self._config, self._plugins, series, header)
        db.execute("UPDATE series SET reason = ? WHERE id = ?", (reason, series))

    def _describe(self, number: int) -> SeriesHeader:
        with self._ledger.snapshot() as db:
            series = db.execute("SELECT * FROM series WHERE id = ?", (number,)).fetchone()
            digests = digests_in_use(db, number)
        files = tuple(map(self._spool.path, digests))
        try:
            header = described_alone(describe_series(files, overrides=self._config.series_kinds))
        except Exception as error:  # One odd series must not hold up all that come after it.
            known = {name: series[name] for name in ("modality", "study_uid", "series_uid")}
            return SeriesHeader(kind=SeriesKind.OTHER, files=files, problem=explain(error), **known)
        if not header.problem and len(files) < (series["n_expected"] or 0):
            return replace(header, problem=f"Only {len(files)} of {series['n_expected']} instances have come.")
        return header


@contextmanager
def _kept_in(faults: list[Exception]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        faults.append(error)
