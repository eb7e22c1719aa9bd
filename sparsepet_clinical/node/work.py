"""What runs in the worker process."""

import errno
import multiprocessing
import os
import signal
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name

from sparsepet_clinical.node.folder import worker_folder
from sparsepet_clinical.node.logs import silence_output
from sparsepet_clinical.node.progress import ProgressFile
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.pipeline.job import Job
from sparsepet_clinical.plugin.discovery import discover

_OOM_SCORE = "500"


@dataclass(frozen=True)
class Failure:
    """Why an attempt gave no result."""

    reason: str
    is_crash: bool = False
    """Another attempt may go better, a bounded number of times."""
    is_blameless: bool = False
    """The cause lies outside the job, so the attempt does not count."""


def failure_of(error: BaseException) -> Failure:
    """Not every exception survives pickling, so the worker sends this."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
            return Failure("The disk was full. It runs again when there is room.", is_blameless=True)
        cause = cause.__cause__ or cause.__context__
    return Failure(explain(error))


def serve_jobs(node: Connection, node_folder: Path) -> None:
    """Say None when ready, and answer each job with None or a `Failure`."""
    _prepare()
    node.send(None)
    while True:
        node.send(_work(worker_folder(node_folder, os.getpid()), *node.recv()))


def _prepare() -> None:
    """Tie this process to the node's life, and import the plugins before the first job needs them."""
    os.setsid()  # Whatever a job starts can then be ended with it.
    for number in (signal.SIGINT, signal.SIGTERM):  # A service manager signals us too, but the node drains.
        signal.signal(number, lambda received, frame: None)
    os.umask(0o077)
    silence_output()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(OSError):  # If memory runs out before the node notices, Linux is to end this process first.
        Path("/proc/self/oom_score_adj").write_text(_OOM_SCORE, encoding="ascii")
    for target in ("sparsepet_clinical.pipeline.run:run_job", *(p.run.target for p in discover().plugins.values())):
        with suppress(Exception):  # The job that needs it will report the cause.
            resolve_name(target)


def _work(temporary: Path, job: Job, out: Path, progress: ProgressFile) -> Failure | None:
    try:
        from sparsepet_clinical.pipeline.run import run_job  # The node itself imports this module, and stays light.

        temporary.mkdir(exist_ok=True)
        os.environ["TMPDIR"] = tempfile.tempdir = str(temporary)
        run_job(job, out, progress)
    except Exception as error:
        return failure_of(error)
    return None


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.killpg(0, signal.SIGKILL)
