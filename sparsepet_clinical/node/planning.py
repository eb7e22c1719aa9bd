"""Keeping the ledger's jobs in step with what a study's series match."""

import json
import logging
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.node.ledger import JobState
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.pipeline.match import Match, match, unsuitable
from sparsepet_clinical.plugin.contract import Plugin, Scope

_LOG = logging.getLogger(__name__)

_PENDING = (JobState.WAITING, JobState.QUEUED)


def plan_study(
    db: sqlite3.Connection, spool: Spool, plugins: Sequence[Plugin], study_uid: str, *, wait_for_optional: bool
) -> None:
    """Give each primary series one job. It follows its study until it starts; a later change makes another."""
    rows = db.execute(
        "SELECT * FROM series WHERE study_uid = ? AND header NOT NULL"
        " UNION SELECT * FROM series WHERE scanner_wide ORDER BY id",
        (study_uid,),
    )
    series = {spool.load_header(row["header"]): row for row in rows}
    for plugin in plugins:
        try:
            matches = [one for one in match(plugin, list(series)) if one.primary.study_uid == study_uid]
        except Exception as error:  # A plugin's faulty objection must not hold up the other plugins.
            _LOG.error("Matching for %s raised %s in study %s", plugin.name, type(error).__name__, study_uid)
            continue
        current = [_plan_job(db, plugin, one, series, wait_for_optional) for one in matches]
        db.execute(
            "UPDATE jobs SET state = 'superseded', reason = '', updated = CURRENT_TIMESTAMP"
            " WHERE state IN ('waiting', 'queued') AND plugin = ? AND id NOT IN (SELECT value FROM json_each(?))"
            " AND primary_series IN (SELECT id FROM series WHERE study_uid = ?)",
            (plugin.name, json.dumps(current), study_uid),
        )


def is_scanner_wide(header: SeriesHeader, plugins: Sequence[Plugin]) -> bool:
    """Whether the jobs of other studies may take this series."""
    for role in (role for plugin in plugins for role in plugin.roles if role.scope is Scope.SCANNER):
        with suppress(Exception):  # `plan_study` reports a faulty objection.
            if not unsuitable(role, header):
                return True
    return False


def _plan_job(
    db: sqlite3.Connection,
    plugin: Plugin,
    one: Match,
    series: Mapping[SeriesHeader, sqlite3.Row],
    wait_for_optional: bool,
) -> int:
    """The ID of the job that stands for this match."""
    primary, inputs = series[one.primary], {role: series[header] for role, header in one.inputs.items()}
    signature = json.dumps(
        {role: [series[header]["id"], len(header.files), header.problem] for role, header in one.inputs.items()}
    )
    jobs = db.execute(
        "SELECT * FROM jobs WHERE primary_series = ? AND plugin = ? AND state != 'superseded'",
        (primary["id"], plugin.name),
    ).fetchall()
    if started := [job for job in jobs if job["state"] not in _PENDING and job["signature"] == signature]:
        return started[0]["id"]
    pending = next((job for job in jobs if job["state"] in _PENDING), None)
    if pending and pending["state"] == JobState.QUEUED and pending["signature"] == signature:
        wait_for_optional = False  # It has had its wait.
    state, reason = _state_of(one, wait_for_optional, conflicting=bool(primary["n_conflicts"]))
    values = (signature, state, reason, json.dumps(one.warnings))
    if pending:
        job_id = pending["id"]
        db.execute(
            "UPDATE jobs SET signature = ?, state = ?, reason = ?, warnings = ?, updated = CURRENT_TIMESTAMP"
            " WHERE id = ?",
            (*values, job_id),
        )
        db.execute("DELETE FROM job_inputs WHERE job = ?", (job_id,))
    else:
        [job_id] = db.execute(
            "INSERT INTO jobs (signature, state, reason, warnings, plugin, primary_series)"
            " VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
            (*values, plugin.name, primary["id"]),
        ).fetchone()
    db.executemany(
        "INSERT INTO job_inputs VALUES (?, ?, ?, ?)",
        [(job_id, role, row["id"], row["header"]) for role, row in inputs.items()],
    )
    if not pending or pending["state"] != state:
        _LOG.info("Job %d (%s) has the state %s", job_id, plugin.name, state)
    return job_id


def _state_of(one: Match, wait_for_optional: bool, *, conflicting: bool) -> tuple[JobState, str]:
    if one.blocked:
        is_whole = len(one.primary.files) >= (one.primary.n_expected or float("inf"))
        is_hopeless = conflicting or (is_whole and one.primary.problem)
        return JobState.FAILED if is_hopeless else JobState.WAITING, one.blocked
    if one.unfilled and wait_for_optional:
        return JobState.WAITING, f"Waiting a while for optional series: {', '.join(one.unfilled)}."
    return JobState.QUEUED, ""
