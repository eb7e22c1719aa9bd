"""Deciding when a series is complete, and when a study's jobs are due."""

import logging
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.scan import describe_series
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.ledger import Ledger
from sparsepet_clinical.node.planning import is_scanner_wide, plan_study
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.plugin.contract import Plugin

_LOG = logging.getLogger(__name__)

_SHORT_OF_COUNT_S = 1
"""A series that is short of its count makes a waiting job this soon, which shows what is missing."""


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
        self._clock = clock
        self._last_growth: dict[int, tuple[int, float]] = {}
        """For each series being received, its number of objects and when that was first seen."""
        self._optional_due: dict[str, float] = {}
        """For each study that was active lately, when its jobs stop waiting for optional series."""
        for study_uid in self._pending_studies():
            self._optional_due[study_uid] = clock() + config.optional_wait_s

    def step(self) -> float | None:
        """Do what is due, and return the seconds until more is."""
        now, deadlines, busy_studies = self._clock(), [], set()
        for series in self._ledger.rows("SELECT * FROM series WHERE receiving"):
            due = self._settles_at(series, now)
            if due > now or not self._settle(series):
                deadlines.append(due)
                busy_studies.add(series["study_uid"])
        for study_uid, due in list(self._optional_due.items()):
            if due > now:
                deadlines.append(due)
            elif study_uid not in busy_studies:
                with self._ledger.transaction() as db:
                    plan_study(db, self._spool, self._plugins, study_uid, wait_for_optional=False)
                del self._optional_due[study_uid]
        return max(0, min(deadlines) - self._clock()) if deadlines else None

    def _settles_at(self, series: sqlite3.Row, now: float) -> float:
        n_objects = series["n_instances"] + series["n_conflicts"]
        n_seen, since = self._last_growth.get(series["id"], (0, now))
        if n_seen != n_objects:
            since = now
            self._last_growth[series["id"]] = n_objects, now
            self._optional_due[series["study_uid"]] = now + self._config.optional_wait_s
        if series["n_instances"] > (series["n_expected"] or 0):  # No count, or that of one bed.
            return since + self._config.quiet_s
        return now if series["n_instances"] == series["n_expected"] else since + _SHORT_OF_COUNT_S

    def _settle(self, series: sqlite3.Row) -> bool:
        """Record the header and the jobs that follow from it together, so that a crash loses neither.

        False if another object came meanwhile.
        """
        header = self._describe(series)
        scanner_wide = is_scanner_wide(header, self._plugins)
        studies = {series["study_uid"], *(self._pending_studies() if scanner_wide else ())}
        with self._ledger.transaction() as db:
            unchanged = db.execute(
                "UPDATE series SET receiving = 0, header = ?, scanner_wide = ?"
                " WHERE id = ? AND n_instances = ? AND n_conflicts = ?",
                (
                    self._spool.dump_header(header),
                    scanner_wide,
                    series["id"],
                    series["n_instances"],
                    series["n_conflicts"],
                ),
            ).rowcount
            if not unchanged:
                return False
            for study_uid in studies:
                wait = study_uid in self._optional_due
                plan_study(db, self._spool, self._plugins, study_uid, wait_for_optional=wait)
        del self._last_growth[series["id"]]
        _LOG.info("Received series %s (%s, %d objects)", series["series_uid"], header.kind, len(header.files))
        return True

    def _describe(self, series: sqlite3.Row) -> SeriesHeader:
        files = self._spool.files(series["id"])
        try:
            header = describe_series(files, overrides=self._config.series_kinds)
        except Exception as error:  # One odd series must not hold up all that come after it.
            return SeriesHeader(
                kind=SeriesKind.OTHER,
                files=tuple(files),
                modality=series["modality"],
                study_uid=series["study_uid"],
                series_uid=series["series_uid"],
                problem=explain(error),
            )
        if series["n_conflicts"]:
            problem = "Different objects came under one instance UID. Both are kept; send the series under new UIDs."
            return replace(header, problem=problem)
        if not header.problem and len(files) < (series["n_expected"] or 0):
            return replace(header, problem=f"Only {len(files)} of {series['n_expected']} instances have come.")
        return header

    def _pending_studies(self) -> list[str]:
        rows = self._ledger.rows(
            "SELECT DISTINCT study_uid FROM jobs JOIN series ON series.id = primary_series WHERE state = 'waiting'"
        )
        return [row["study_uid"] for row in rows]
