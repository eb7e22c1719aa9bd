"""What a Dask worker does: it hands a job to a job process of its own, and watches that."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, LifoQueue
from typing import TYPE_CHECKING, Any

import sparsepet_clinical
from sparsepet_clinical.pipeline.failure import STOPPED, Failure, failure_of
from sparsepet_clinical.pipeline.job_process import Bounds, JobProcess

if TYPE_CHECKING:
    from distributed import Worker

Answer = tuple[str, Failure | None]
"""The address of the worker that took an errand, if one is known to have, and how it ended."""
CLAIM_NAME = "worker"
"""A file in the errand's folder. The client makes it empty, and the worker that starts the job writes its address."""
LOST = Failure("Its worker was lost while it ran.", is_crash=True)

_IDLE: LifoQueue[JobProcess] = LifoQueue()


@dataclass(frozen=True, repr=False)
class Errand:
    """One try at a job. `folder` is its own. Like a parcel, it has no repr."""

    task: Callable[[], Failure | None]
    bounds: Bounds
    folder: Path


def introduce(dask_worker: Any = None, dask_scheduler: Any = None) -> tuple[str, list[str]]:
    """This software's version, and where the server that Dask passes in listens, which its address does not tell."""
    listeners = (dask_worker or dask_scheduler).listeners
    return sparsepet_clinical.__version__, [listener.listen_address for listener in listeners]


def run_errand(errand: Errand) -> Answer:
    """It raises nothing, because Dask would show the error on its dashboard and in its logs."""
    from distributed import get_worker

    worker = get_worker()
    try:
        return worker.address, _run(errand, worker)
    except Exception as error:
        return worker.address, failure_of(error)


def _run(errand: Errand, worker: "Worker") -> Failure | None:
    task = worker.state.tasks[worker.get_current_task()]
    try:
        with (errand.folder / CLAIM_NAME).open("r+", encoding="utf-8") as claim:
            if claim.read():  # Dask runs a lost worker's task again, but the client counts the attempts.
                return LOST
            claim.write(worker.address)
    except OSError as error:
        if failure_of(error).is_out_of_room:
            raise
        reason = "cannot write to the folder for results: it needs shared storage, at the same path, as the same user"
        return Failure(reason, is_refusal=True)

    def is_wanted() -> bool:
        """Dask cannot stop a running task. It marks one that its client has dropped, or whose client has gone."""
        return task.state == "executing" and worker.status.name not in ("closing", "closed")

    try:
        process = _IDLE.get_nowait()
    except Empty:
        process = JobProcess()
    try:
        process.revive()
        failure = process.run(errand.task, errand.bounds, is_wanted)
        is_broken = process.cannot_start
        process.keep_warm()
    finally:
        _IDLE.put(process)
    if not is_wanted():
        shutil.rmtree(errand.folder, ignore_errors=True)
        return STOPPED
    return Failure("cannot start a process for jobs: run `doctor` there", is_refusal=True) if is_broken else failure
