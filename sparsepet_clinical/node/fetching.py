"""Asking the PACS for the series that a waiting job lacks."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.network.peer import Destination
from sparsepet_clinical.network.query import FoundSeries, QueryClient
from sparsepet_clinical.node.backoff import Backoff
from sparsepet_clinical.node.clients import requestor_for
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.ledger import Event, Ledger
from sparsepet_clinical.node.spool import Spool
from sparsepet_clinical.node.states import request_replan
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.pipeline.match import unsuitable
from sparsepet_clinical.plugin.contract import Role, Scope
from sparsepet_clinical.plugin.discovery import Installed

_MAPS = (SeriesKind.ATTENUATION_MAP, SeriesKind.HARDWARE_MAP)
_MODALITIES = {
    "MR": (SeriesKind.T1, SeriesKind.FA, SeriesKind.MD, SeriesKind.DWI, *_MAPS, SeriesKind.OTHER),
    "PT": (SeriesKind.PET, SeriesKind.PET_UNCORRECTED, SeriesKind.RAW_EMISSION, SeriesKind.NORM, *_MAPS),
    "CT": (SeriesKind.CT, SeriesKind.OTHER),
}

_WANTING = """
    SELECT jobs.id, n_fetches FROM jobs JOIN series ON series.id = primary_series
    WHERE state = 'waiting' AND awaited != '[]' AND NOT receiving
"""


class Fetcher:
    """Asks as soon as a job waits for a role, and ever less often for as long as it does."""

    def __init__(
        self,
        config: NodeConfig,
        installed: Installed,
        ledger: Ledger,
        spool: Spool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._installed, self._ledger, self._spool = installed, ledger, spool
        self._clients = {pacs: requestor_for(QueryClient, ledger.folder, config, pacs) for pacs in config.fetch_from}
        self._backoff = Backoff(config.retry_s, clock)

    def step(self) -> float | None:
        return self._backoff.take_turn(self._ledger.rows(_WANTING), self._fetch_for)

    def interrupt(self) -> None:
        for client in self._clients.values():
            client.hang_up()

    def _fetch_for(self, number: int) -> None:
        [job] = self._ledger.rows(
            "SELECT jobs.*, header FROM jobs JOIN series ON series.id = primary_series WHERE jobs.id = ?", number
        )
        primary, plugin = self._spool.load_header(job["header"]), self._installed.plugins.get(job["plugin"])
        awaited = [role for role in (plugin.roles[1:] if plugin else ()) if role.name in json.loads(job["awaited"])]
        roles = [role for role in awaited if role.scope is Scope.STUDY]
        notes = {pacs: self._fetch(pacs, number, primary, roles) for pacs in self._clients if roles}
        with self._ledger.transaction() as db:
            note = " ".join(text for text, _ in notes.values())
            query = "UPDATE jobs SET n_fetches = n_fetches + 1, fetch_note = ? WHERE id = ? RETURNING n_fetches = 1"
            [is_first] = db.execute(query, (note, number)).fetchone()  # `jobs retry` may have reset the count.
            if is_first:
                request_replan(db, job["primary_series"])
            if note != job["fetch_note"] or is_first:
                level = max((level for _, level in notes.values()), default=logging.INFO)
                db.note(Event("was looked up", number, detail=note, level=level))

    def _fetch(self, pacs: Destination, job: int, primary: SeriesHeader, roles: Sequence[Role]) -> tuple[str, int]:
        """What came of it, and how loudly to log that. One series that will not come holds up no other."""
        try:
            found = self._clients[pacs].find_series(primary.patient, primary.study_uid)
        except Exception as error:
            return f"Nothing could be fetched: {explain(error)}", logging.WARNING
        wanted = [one for one in found if _may_fill(one, primary, roles) and self._is_lacking(primary, one)]
        failures = []
        for one in wanted:
            try:
                self._move(pacs, job, primary.study_uid, one)
            except Exception as error:
                failures.append(f"Series {one.series_uid} could not be fetched: {explain(error)}")
        if failures:
            return failures[0], logging.WARNING
        return f"{pacs} {f'sent {len(wanted)}' if wanted else 'has no further'} series that may serve.", logging.INFO

    def _is_lacking(self, primary: SeriesHeader, one: FoundSeries) -> bool:
        uids = (primary.study_uid, one.series_uid)
        query = "SELECT 1 FROM fetched WHERE study_uid = ? AND series_uid = ? AND n_listed = ?"
        if one.series_uid == primary.series_uid or self._ledger.rows(query, *uids, one.n_instances or 0):
            return False
        query = "SELECT n_instances, n_expected FROM series WHERE study_uid = ? AND series_uid = ?"
        counts = self._ledger.rows(query, *uids)
        return not any(n_held >= (one.n_instances or n_expected or float("inf")) for n_held, n_expected in counts)

    def _move(self, pacs: Destination, job: int, study_uid: str, one: FoundSeries) -> None:
        uids = (study_uid, one.series_uid)
        with self._ledger.transaction() as db:
            if not db.execute("SELECT 1 FROM series WHERE study_uid = ? AND series_uid = ?", uids).fetchone():
                db.execute("INSERT OR REPLACE INTO fetched VALUES (?, ?, ?, NULL)", (*uids, pacs.ae_title))
        self._clients[pacs].move_series(*uids)
        with self._ledger.transaction() as db:
            db.execute(
                "INSERT INTO fetched VALUES (?, ?, '', ?) ON CONFLICT DO UPDATE SET n_listed = excluded.n_listed",
                (*uids, one.n_instances or 0),
            )
            db.note(Event("fetched", job, str(pacs), f"series {one.series_uid}"))


def _may_fill(found: FoundSeries, primary: SeriesHeader, roles: Sequence[Role]) -> bool:
    """A query does not tell a series' kind, so each role is asked about every kind that the modality has."""
    for kind in _MODALITIES.get(found.modality, (SeriesKind.OTHER,)):
        guess = replace(primary, kind=kind, modality=found.modality, description=found.description)
        with suppress(Exception):  # Planning reports a faulty objection.
            if any(not unsuitable(role, guess) for role in roles):
                return True
    return False
