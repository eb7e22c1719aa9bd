"""Running a batch's jobs, here or on a cluster. Either way their outcomes come in the batch's order."""

import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.cases import Case
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.pipeline.job import Job
from sparsepet_clinical.pipeline.layout import read_finished
from sparsepet_clinical.pipeline.outcome import Outcome
from sparsepet_clinical.plugin.contract import Plugin, Progress, no_progress
from sparsepet_clinical.staging import sync

if TYPE_CHECKING:
    from sparsepet_clinical.pipeline.cluster.dispatch import Cluster

_Run = Callable[[Plugin, Job, Path, Progress], object]
"""Makes the job's folder in the given one, or raises."""

_N_ATTEMPTS = 3
_N_SPARE = 2
"""Jobs in hand beyond the cluster's slots, whose inputs are hashed while the others run."""
_MOST_AT_ONCE = 256
_MOST_AHEAD = 1024
"""How many outcomes may wait in memory for a slow job before them."""
_SHOW_S = 0.25


@dataclass(frozen=True)
class Execution:
    """`scratch` is a `scratch_folder` in `out`."""

    cases: Sequence[Case]
    job_of: Callable[[Case], Job]
    out: Path
    scratch: Path

    def here(self, progress: Progress) -> Generator[Outcome, None, None]:
        """One after another, in this process."""
        for number, case in enumerate(self.cases, 1):
            prefix = f"[{number}/{len(self.cases)}] " if len(self.cases) > 1 else ""
            yield self._outcome(case, _run_here, _prefixed(progress, prefix))

    def on(self, cluster: "Cluster", progress: Progress) -> Generator[Outcome, None, None]:
        """As many at once as the cluster has room for. Closing the iterator stops those that are running."""
        is_over, waiting = threading.Event(), deque(self.cases)
        run = _runner_on(cluster, self.scratch, lambda: not is_over.is_set())
        in_order: deque[Future[Outcome]] = deque()
        running: set[Future[Outcome]] = set()
        with ThreadPoolExecutor(_MOST_AT_ONCE) as threads:
            try:
                while waiting or in_order:
                    while waiting and len(running) < cluster.n_slots + _N_SPARE and len(in_order) < _MOST_AHEAD:
                        in_order.append(threads.submit(self._outcome, waiting.popleft(), run, no_progress))
                        running.add(in_order[-1])
                    stage = "Waiting for the cluster" if cluster.problem else "Running on the cluster"
                    progress(stage, len(self.cases) - len(waiting) - len(running), len(self.cases))
                    running = wait(running, _SHOW_S, FIRST_COMPLETED).not_done
                    while in_order and in_order[0].done():
                        yield in_order.popleft().result()
            finally:
                is_over.set()

    def _outcome(self, case: Case, run: _Run, progress: Progress) -> Outcome:
        outcome = Outcome(case.source, error=case.error, labels=case.labels)
        if case.plugin is None:
            return outcome
        outcome = replace(outcome, plugin=case.plugin.name)
        if case.inputs is None:
            return outcome
        try:
            progress("Hashing inputs", 0, 1)
            job = self.job_of(case)
            folder = self.out / job.name
            is_new = not folder.exists() and self._make(case.plugin, job, run, progress)
            return replace(outcome, folder=folder, record=read_finished(folder), skipped=not is_new)
        except Exception as error:  # Whatever a plugin raises, the other studies go on.
            return replace(outcome, error=explain(error))

    def _make(self, plugin: Plugin, job: Job, run: _Run, progress: Progress) -> bool:
        """False if another process finished it first. It works apart, since tidying `out` means listing all of it."""
        apart = Path(tempfile.mkdtemp(dir=self.scratch))
        try:
            run(plugin, job, apart, progress)
            try:
                (apart / job.name).rename(self.out / job.name)
            except OSError:
                if not (self.out / job.name).exists():
                    raise
                return False
        finally:
            shutil.rmtree(apart, ignore_errors=True)
        sync(self.out)
        return True


def _run_here(plugin: Plugin, job: Job, out: Path, progress: Progress) -> None:
    # A batch that is finished, or runs elsewhere, needs none of it.
    from sparsepet_clinical.pipeline.run import run_job

    run_job(job, out, progress)


def _runner_on(cluster: "Cluster", scratch: Path, is_wanted: Callable[[], bool]) -> _Run:
    from sparsepet_clinical.pipeline.cluster.parcel import Parcel
    from sparsepet_clinical.pipeline.job_process import Bounds

    start, scratch, bounds = Path.cwd(), scratch.resolve(), Bounds(float("inf"), None)

    def run(plugin: Plugin, job: Job, out: Path, progress: Progress) -> None:
        parcel = Parcel.pack(job, plugin.version, start)
        for _ in range(_N_ATTEMPTS):
            if not (failure := cluster.run(parcel, scratch, out, bounds, progress, is_wanted)):
                return
            if not failure.is_crash:
                raise InputError(failure.reason)
        raise InputError(f"{failure and failure.reason} It was tried {_N_ATTEMPTS} times.")

    return run


def _prefixed(progress: Progress, prefix: str) -> Progress:
    return lambda stage, done, total: progress(prefix + stage, done, total)
