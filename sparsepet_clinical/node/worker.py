"""A worker process as the node sees it: kept warm between jobs, watched, and replaced when it must be."""

import multiprocessing
import os
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from sparsepet_clinical.network.settings import MB
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.folder import worker_folder
from sparsepet_clinical.node.progress import ProgressFile
from sparsepet_clinical.node.work import Failure, serve_jobs
from sparsepet_clinical.pipeline.job import Job

_WATCH_S = 0.1
_START_S = 600
_SHARE_OF_MEMORY = 0.8


class Worker:
    """Its limits run on the monotonic clock and on resident memory, which counts the processes that a job starts."""

    def __init__(self, config: NodeConfig, node_folder: Path) -> None:
        self._node_folder, self._limit_s = node_folder, config.job_limit_s
        self._limit_mb = config.job_memory_mb or _SHARE_OF_MEMORY * psutil.virtual_memory().total / MB / config.workers
        self._is_ready = False
        self._start()

    def run(self, job: Job, out: Path, progress: ProgressFile, is_wanted: Callable[[], bool]) -> Failure | None:
        """Run the job into `out`, unless `is_wanted` turns false first."""
        if not self._process.is_alive():
            self._replace()
        try:
            if not self._is_ready:
                self._await_answer(_START_S, "the time for loading the plugins", is_wanted)
                self._is_ready = True
            self._connection.send((job, out, progress))
            return self._await_answer(self._limit_s, "job_limit_s", is_wanted)
        except _StoppedError as stopped:
            failure = stopped.failure
        except (EOFError, ConnectionError):
            self._process.join(5)
            cause = ", perhaps for lack of memory" * (self._process.exitcode == -signal.SIGKILL)
            failure = Failure(f"Its worker died with code {self._process.exitcode}{cause}.", is_crash=True)
        except BaseException:  # Left running, it would give this job's answer for the next.
            self.close()
            raise
        self.close()
        return failure

    def keep_warm(self) -> None:
        """Replace a process that a job cost its life. One that cannot even start is left until a job needs it."""
        if self._is_ready and not self._process.is_alive():
            self._replace()

    def close(self) -> None:
        if self._process.pid and not self._connection.closed:
            with suppress(ProcessLookupError, PermissionError):  # It may not lead its group yet, or any longer.
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
            self._connection.close()
            shutil.rmtree(worker_folder(self._node_folder, self._process.pid), ignore_errors=True)

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve_jobs, args=(theirs, self._node_folder), name="worker")
        with theirs:
            self._process.start()

    def _replace(self) -> None:
        self.close()
        self._is_ready = False
        self._start()

    def _await_answer(self, limit_s: float, limit_name: str, is_wanted: Callable[[], bool]) -> Failure | None:
        deadline = time.monotonic() + limit_s
        while not self._connection.poll(_WATCH_S):
            if not self._process.is_alive():  # A process that it started may be holding the pipe open.
                raise EOFError
            if not is_wanted():
                raise _StoppedError(Failure("The node was stopped while it ran.", is_blameless=True))
            if time.monotonic() > deadline:
                raise _StoppedError(Failure(f"It ran for longer than {limit_name}, {limit_s:g} s, and was stopped."))
            if self._memory_mb() > self._limit_mb:
                text = f"It took more memory than job_memory_mb, {self._limit_mb:.0f} MB, and was stopped."
                raise _StoppedError(Failure(text))
        return self._connection.recv()

    def _memory_mb(self) -> float:
        """Without the pages of mapped files, which the system can drop."""
        n_bytes = 0
        with suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            for one in (process, *process.children(recursive=True)):
                usage = one.memory_info()
                n_bytes += usage.rss - getattr(usage, "shared", 0)
        return n_bytes / MB


class _StoppedError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure
