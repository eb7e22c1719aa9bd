"""Keeping the ledger's jobs in step with what a study's series match."""

import json
import logging
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.node import states
from sparsepet_clinical.node.config import NodeConfig, Route
from sparsepet_clinical.node.ledger import Database
from sparsepet_clinical.node.routes import Routed, route_among, routes_taken, settings_of
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.node.states import PENDING, Hold, JobState
from sparsepet_clinical.pipeline.digest import series_sha256
from sparsepet_clinical.pipeline.match import Match, match
from sparsepet_clinical.pipeline.slots import filling
from sparsepet_clinical.plugin.contract import Plugin

_LOG = logging.getLogger(__name__)

_CONFLICT = "Different objects came under one instance UID in its {} series. Choose between them with `jobs choose`."
_CHANGED = "Its series have changed, and job {} stands for them."
_NO_BED = "{} Send the rest, or run it as it is with `jobs release`."
_NO_ROUTE = "No route fits its series any more. Mend node.toml and restart the node, or cancel the job."
_NO_PLUGIN = "Its plugin is missing or faulty: see the log. Mend that and restart the node, or cancel the job."


@dataclass(frozen=True)
class _Wanted:
    """The job that a match calls for. `series` are the ledger's rows by role, the primary first."""

    plugin: str
    match: Match
    routed: Routed
    series: dict[str, sqlite3.Row]
    digests: dict[str, str]

    @property
    def conflicting_roles(self) -> list[str]:
        return [role for role, row in self.series.items() if row["n_conflicts"]]


class Planner:
    """Gives each primary series one job on each of its routes.

    A job follows its study until it starts. After that a change of its series makes a new job, and what the old
    one has yet to deliver is withdrawn.
    """

    def __init__(self, config: NodeConfig, plugins: Sequence[Plugin], spool: Spool) -> None:
        self._config, self._plugins, self._spool = config, plugins, spool

    def plan(self, db: Database, study_uid: str, *, wait_for_optional: bool) -> None:
        rows = db.execute(
            "SELECT * FROM series WHERE study_uid = ? AND header NOT NULL AND NOT scanner_wide"
            " UNION ALL SELECT * FROM series WHERE scanner_wide",
            (study_uid,),
        )
        series = {self._spool.load_header(row["header"]): row for row in sorted(rows, key=lambda row: row["id"])}
        matched, kept = set(), set()
        for plugin in self._plugins:
            try:
                matches = self._matches(plugin, list(series), study_uid)
            except Exception as error:  # A plugin's faulty objection must not hold up the other plugins.
                _LOG.error("Matching for %s raised %s in study %s", plugin.name, type(error).__name__, study_uid)
                continue
            matched.add(plugin.name)
            for one in matches:
                by_route = partial(self._match_by_route, plugin, one, list(series))
                kept.update(self._plan_match(db, plugin.name, one, by_route, series, wait_for_optional))
        jobs = db.execute(
            "SELECT jobs.* FROM series JOIN jobs ON primary_series = series.id WHERE study_uid = ?", (study_uid,)
        )
        for job in [job for job in jobs if job["id"] not in kept]:
            if job["state"] in PENDING and job["plugin"] not in matched:
                states.move(db, job["id"], JobState.WAITING, _NO_PLUGIN)
            elif job["state"] in PENDING or self._is_outdated(db, job):
                states.move(db, job["id"], JobState.SUPERSEDED, "Its series make another job, or none.")

    def _matches(
        self, plugin: Plugin, series: Sequence[SeriesHeader], study_uid: str, route: Route | None = None
    ) -> list[Match]:
        settings = route and settings_of(self._config, plugin, route)
        return [one for one in match(plugin, series, settings) if one.primary.study_uid == study_uid]

    def _match_by_route(self, plugin: Plugin, one: Match, series: Sequence[SeriesHeader], route: Route) -> Match:
        """Settings may say which roles are needed, and how old a scanner's series may be."""
        if not route.settings and not self._config.plugins.get(plugin.name):
            return one
        return next(
            own for own in self._matches(plugin, series, one.primary.study_uid, route) if own.primary is one.primary
        )

    def _plan_match(
        self,
        db: Database,
        plugin: str,
        one: Match,
        by_route: Callable[[Route], Match],
        rows: Mapping[SeriesHeader, sqlite3.Row],
        wait_for_optional: bool,
    ) -> list[int]:
        """The numbers of the jobs that stand for this match."""
        primary = rows[one.primary]["id"]
        jobs = db.execute(
            "SELECT * FROM jobs WHERE primary_series IN (SELECT value FROM json_each(?)) AND plugin = ?"
            " AND state != 'superseded' ORDER BY id",
            (json.dumps([rows[bed]["id"] for bed in one.beds]), plugin),
        ).fetchall()
        if not (taken := routes_taken(db, self._config, plugin, primary)):
            pending = [job["id"] for job in jobs if job["state"] in PENDING]
            for number in pending:  # The route may be mistyped, and a superseded job's series would expire.
                states.move(db, number, JobState.WAITING, _NO_ROUTE)
            return pending
        return [
            self._plan_line(
                db,
                self._wanted(plugin, by_route(routed.route), routed, rows),
                [job for job in jobs if route_among(taken, job["called"]) is routed],
                wait_for_optional,
            )
            for routed in taken
        ]

    def _wanted(self, plugin: str, one: Match, routed: Routed, rows: Mapping[SeriesHeader, sqlite3.Row]) -> _Wanted:
        series = {role: rows[header] for role, header in one.inputs.items()}
        digests = {role: series_sha256(header, self._spool.digest) for role, header in one.inputs.items()}
        return _Wanted(plugin, one, routed, series, digests)

    def _plan_line(self, db: Database, wanted: _Wanted, jobs: list[sqlite3.Row], wait_for_optional: bool) -> int:
        started = [job for job in jobs if job["state"] not in PENDING]
        if started and _stands(db, last := started[-1], wanted) and not self._is_outdated(db, last):
            # Jobs of the very same series are those of routes that have since become one.
            number = last["id"]
            overtaken = [job for job in started if last["folder"] and _digests_of(job) != _digests_of(last)]
        else:
            pending = next((job for job in jobs if job["state"] in PENDING), None)
            number = self._keep_pending(db, wanted, pending, wait_for_optional)
            overtaken = [] if wanted.conflicting_roles else started
        for job in overtaken:
            if states.is_unfinished(db, job):
                states.move(db, job["id"], JobState.SUPERSEDED, _CHANGED.format(number))
        return number

    def _is_outdated(self, db: Database, job: sqlite3.Row) -> bool:
        """Whether the job has more to give, and one of its own series is no longer what it took."""
        if not states.is_unfinished(db, job):
            return False
        had = _digests_of(job)
        settled = db.execute(
            "SELECT role, series.header FROM job_inputs JOIN series ON id = series"
            " WHERE job = ? AND NOT receiving AND NOT n_conflicts",
            (job["id"],),
        )
        spool = self._spool
        return any(series_sha256(spool.load_header(header), spool.digest) != had[role] for role, header in settled)

    def _keep_pending(self, db: Database, wanted: _Wanted, job: sqlite3.Row | None, wait_for_optional: bool) -> int:
        if has_waited := bool(job and job["state"] == JobState.QUEUED and _digests_of(job) == wanted.digests):
            wait_for_optional = False
        elif self._config.fetch_from and not (job and job["n_fetches"]):
            wait_for_optional = True  # The PACS has yet to be asked.
        state, reason, awaited = _state_of(wanted, wait_for_optional)
        holds = [Hold.CONFLICT] * bool(wanted.conflicting_roles)
        if (lacking := wanted.match.missing_beds) and not (has_waited or holds or wanted.match.blocked):
            state, reason, holds = JobState.WAITING, _NO_BED.format(lacking), [Hold.BEDS]
            awaited = tuple(dict.fromkeys([next(iter(wanted.series)), *wanted.match.awaited]))
        columns = {
            "signature": json.dumps(wanted.digests),
            "warnings": json.dumps(wanted.match.warnings),
            "route": wanted.routed.route.name,
            "awaited": json.dumps(awaited),
            "held_for": json.dumps(holds),
            "primary_series": next(iter(wanted.series.values()))["id"],
        }
        if job:
            number = job["id"]
            states.move(db, number, state, reason, **columns)
        else:
            line = {"plugin": wanted.plugin, "called": wanted.routed.called[0]}
            number = states.create(db, state, reason, **line, **columns)
        db.execute("DELETE FROM job_inputs WHERE job = ?", (number,))
        inputs = [(number, role, row["id"], row["header"]) for role, row in wanted.series.items()]
        db.executemany("INSERT INTO job_inputs VALUES (?, ?, ?, ?)", inputs)
        return number


def _digests_of(job: sqlite3.Row) -> dict[str, str]:
    return json.loads(job["signature"])


def _stands(db: Database, job: sqlite3.Row, wanted: _Wanted) -> bool:
    """Whether a job that has started, or was cancelled, leaves no call for another."""
    had, primary_role = _digests_of(job), next(iter(wanted.digests))
    query = "SELECT 1 FROM job_inputs JOIN series ON id = series WHERE job = ? AND series.header IS NULL"
    if db.execute(query, (job["id"],)).fetchone():
        return True  # The ledger is being rebuilt, and the match has yet to see one of the job's series.
    if job["state"] == JobState.CANCELLED:
        return had.get(primary_role) in filling(primary_role, wanted.digests)
    if wanted.conflicting_roles:
        return False
    if job["state"] == JobState.FAILED:
        return had == wanted.digests
    # A result is not replaced by one made from less, nor because another study has brought a norm, or a copy of it.
    study_uid = wanted.match.primary.study_uid
    foreign = {role for role, row in wanted.series.items() if row["study_uid"] != study_uid and role in had}
    return all(role in foreign or had.get(role) == digest for role, digest in wanted.digests.items())


def _state_of(wanted: _Wanted, wait_for_optional: bool) -> tuple[JobState, str, tuple[str, ...]]:
    """With its reason, and the roles that it waits for."""
    one = wanted.match
    if roles := wanted.conflicting_roles:
        return JobState.WAITING, _CONFLICT.format(" and ".join(roles)), ()
    if damaged := next((bed for bed in one.beds if bed.problem), None):
        is_whole = len(damaged.files) >= (damaged.n_expected or float("inf"))
        return JobState.FAILED if is_whole else JobState.WAITING, str(damaged.problem), ()
    if one.blocked:
        return JobState.WAITING, one.blocked, (*one.missing, *one.awaited)
    if one.awaited and wait_for_optional:
        names = ["further bed positions" if role == next(iter(one.inputs)) else role for role in one.awaited]
        return JobState.WAITING, f"Waiting a while for optional series: {', '.join(names)}.", one.awaited
    return JobState.QUEUED, "", ()
