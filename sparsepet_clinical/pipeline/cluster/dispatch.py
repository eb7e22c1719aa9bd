"""Seeing one job through on a cluster: finding it a worker, following it, and fetching its result."""

import errno
import logging
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from sparsepet_clinical.pipeline.cluster.connection import Connection, Roster
from sparsepet_clinical.pipeline.cluster.errand import CLAIM_NAME, LOST, Answer, Errand
from sparsepet_clinical.pipeline.cluster.parcel import Parcel
from sparsepet_clinical.pipeline.cluster.settings import ClusterSettings, scheduler_address
from sparsepet_clinical.pipeline.failure import STOPPED, Failure
from sparsepet_clinical.pipeline.job_process import START_S, Bounds
from sparsepet_clinical.pipeline.progress_file import ProgressFile
from sparsepet_clinical.plugin.contract import Progress
from sparsepet_clinical.staging import staged_folder

_LOG = logging.getLogger(__name__)

_WATCH_S = 0.1
_RESTART_S = 60
"""After the cluster was upset, a job that the remaining workers refuse waits this long for the others."""
_LET_GO_S = 3
_MOST_NAMED = 4


class Cluster:
    """Any number of threads may run jobs through it."""

    def __init__(self, address: str, settings: ClusterSettings) -> None:
        self._address, self._settings = scheduler_address(address, settings), settings
        self._connection = Connection(self._address, settings)
        self._logged: dict[str, float] = {}
        self._logging = threading.Lock()

    def close(self) -> None:
        self._connection.close()

    def first_fault(self) -> str:
        """Wait for the first try at the scheduler, and say why it failed, if it did."""
        self._connection.has_looked.wait()
        return self._connection.roster.fault

    @property
    def problem(self) -> str:
        """Why no job can run at present, if none can."""
        roster = self._connection.roster
        return "" if _able(roster, {}) else self._why_none(roster, {})

    @property
    def n_slots(self) -> int:
        """The most jobs that can run at once."""
        return sum(member.n_threads for member in self._connection.roster.members.values() if not member.objection)

    def run(
        self,
        parcel: Parcel,
        scratch: Path,
        out: Path,
        bounds: Bounds,
        progress: Progress,
        is_wanted: Callable[[], bool],
    ) -> Failure | None:
        """Run the job into `out`, unless `is_wanted` turns false first. `scratch` is a shared `scratch_folder`.

        A scheduler that goes away only delays it. The loss of its worker is a crash, which the caller counts.
        """
        if (memory_mb := self._settings.memory_mb) and memory_mb < (bounds.memory_mb or float("inf")):
            bounds = replace(bounds, memory_mb=memory_mb, memory_name="the cluster setting memory_mb")
        refusals: dict[str, str] = {}
        while is_wanted():
            if not self._connection.has_looked.wait(_WATCH_S):
                continue
            roster = self._connection.roster
            self._log_obstacles(roster, refusals)
            if not _able(roster, refusals):
                patience_s = min(self._settings.wait_s, _RESTART_S if roster.members else float("inf"))
                if time.monotonic() > roster.upset_at + patience_s:
                    return Failure(self._why_none(roster, refusals))
                progress(f"Waiting. {self._why_none(roster, refusals).rstrip('.')}", 0, 1)
                time.sleep(_WATCH_S)
                continue
            folder = scratch / f"{parcel.job.name}-{uuid.uuid4().hex[:12]}"
            folder.mkdir()
            try:
                errand = Errand(partial(parcel.run, folder), bounds, folder)
                worker, failure = self._follow(errand, roster, refusals, progress, is_wanted)
                if not failure:
                    _move(folder / parcel.job.name, out / parcel.job.name)
                    return None
            finally:
                shutil.rmtree(folder, ignore_errors=True)
            if failure.is_refusal:
                refusals[worker] = failure.reason
            elif failure.is_blameless or (failure == LOST and self._ends_soon(roster.session)):
                time.sleep(_WATCH_S)
            else:
                return failure
        return STOPPED

    def _follow(
        self,
        errand: Errand,
        roster: Roster,
        refusals: Mapping[str, str],
        progress: Progress,
        is_wanted: Callable[[], bool],
    ) -> Answer:
        """A blameless failure asks for another try."""
        able, claim = _able(roster, refusals), errand.folder / CLAIM_NAME
        claim.touch()
        worker, deadline = "", float("inf")
        future = self._connection.send(errand, errand.folder.name, able)
        try:
            while not wait([future], _WATCH_S).done:
                now = self._connection.roster
                if not worker and (worker := _claimant(claim)):
                    deadline = time.monotonic() + errand.bounds.time_s + 2 * START_S
                if not is_wanted() or now.session != roster.session or (not worker and _able(now, refusals) != able):
                    return worker, STOPPED
                if worker and (worker not in now.members or time.monotonic() > deadline):
                    return worker, LOST
                stage = "Starting on a worker" if worker else "Waiting for a free worker"
                progress(*(ProgressFile(errand.folder).read() or (stage, 0, 1)))
            return future.result()
        finally:
            if future.cancel() and (worker := _claimant(claim)):
                self._await_release(worker, claim)

    def _ends_soon(self, session: str | None) -> bool:
        """A scheduler that is shut down sends its workers away first, and that is no crash of theirs."""
        deadline = time.monotonic() + _LET_GO_S
        while self._connection.roster.session == session and time.monotonic() < deadline:
            time.sleep(_WATCH_S)
        return self._connection.roster.session != session

    def _await_release(self, worker: str, claim: Path) -> None:
        """A worker that is told to stop ends the job, and then removes its folder."""
        deadline = time.monotonic() + _LET_GO_S
        while worker in self._connection.roster.members and claim.exists() and time.monotonic() < deadline:
            time.sleep(_WATCH_S / 2)

    def _why_none(self, roster: Roster, refusals: Mapping[str, str]) -> str:
        if not roster.members:
            return roster.fault or f"The scheduler at {self._address} has no workers that it can reach."
        named = [f"{one.name} {one.objection or refusals[address]}" for address, one in roster.members.items()]
        more = f"; and {len(named) - _MOST_NAMED} more" * (len(named) > _MOST_NAMED)
        return f"No worker can take the job: {'; '.join(named[:_MOST_NAMED])}{more}."

    def _log_obstacles(self, roster: Roster, refusals: Mapping[str, str]) -> None:
        """Each once. A worker that refuses might go unnoticed while the others do its share."""
        lines = [
            f"The worker {member.name} is passed over: it {reason}."
            for address, member in roster.members.items()
            if (reason := member.objection or refusals.get(address))
        ]
        outage = [] if roster.members else [(f"Jobs wait. {self._why_none(roster, refusals)}", roster.upset_at)]
        with self._logging:
            for line, since in [*((line, 0.0) for line in lines), *outage]:
                if self._logged.get(line) != since:
                    self._logged[line] = since
                    _LOG.warning("%s", line)


def _able(roster: Roster, refusals: Collection[str]) -> set[str]:
    return {address for address, member in roster.members.items() if not member.objection and address not in refusals}


def _claimant(claim: Path) -> str:
    with suppress(OSError):
        return claim.read_text(encoding="utf-8")
    return ""


def _move(made: Path, final: Path) -> None:
    """`final` appears whole and synced, from another filesystem too."""
    try:
        made.rename(final)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with staged_folder(final) as staged:
            for path in sorted(made.rglob("*")):  # `copytree` would hide a full disk in an error of its own.
                copy = staged / path.relative_to(made)
                copy.mkdir() if path.is_dir() else shutil.copyfile(path, copy)
