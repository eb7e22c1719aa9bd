"""A process for jobs, as its owner sees it: kept warm between jobs, watched, and replaced when it must be."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe

import psutil

from sparsepet_clinical.network.settings import MB
from sparsepet_clinical.pipeline.failure import STOPPED, Failure

START_S = 600
_WATCH_S = 0.1
_LIST_FAMILY_S = 1
"""Finding a process's children means reading the state of every process on the machine."""
_MOST_KEPT_MB = 500
"""A process whose jobs have left more than this behind, in caches or leaks, is replaced."""
_SHARE_OF_MEMORY = 0.8


@dataclass(frozen=True)
class Bounds:
    """Time runs on the monotonic clock. Memory is resident memory, with that of the processes that a job starts."""

    time_s: float
    memory_mb: float | None
    """None means most of the machine's."""
    memory_name: str = "job_memory_mb"


def usable_memory_mb() -> float:
    return _SHARE_OF_MEMORY * psutil.virtual_memory().total / MB


class JobProcess:
    """It is a new interpreter and never a fork, which torch would not survive. `on_end` tidies up after it."""

    def __init__(self, on_end: Callable[[int], None] = lambda pid: None) -> None:
        self._on_end, self._preloads = on_end, True
        self._start()

    def _start(self) -> None:
        self._ready_mb: float | None = None
        (connection, channel), (watched, lifeline) = Pipe(), Pipe(duplex=False)
        with channel, watched:
            self._process = launch((channel.fileno(), watched.fileno()), preloads=self._preloads)
        self._connection, self._lifeline = connection, lifeline

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def cannot_start(self) -> bool:
        """Whether it ended with an error of its own before it was ready, and through no plugin."""
        return self._ready_mb is None and not self._preloads and (self._process.poll() or 0) > 0

    def revive(self) -> None:
        """Replace the process if it has ended. If importing a plugin may have ended it, the next imports none early."""
        if (code := self._process.poll()) is not None:
            self._preloads &= self._ready_mb is not None or code == -signal.SIGKILL
            self.close()
            self._start()

    def keep_warm(self) -> None:
        """Replace a process that a job cost its life. One that cannot even start is left until a job needs it."""
        if self._ready_mb is not None:
            self.revive()

    def run(self, task: Callable[[], Failure | None], bounds: Bounds, is_wanted: Callable[[], bool]) -> Failure | None:
        """Call `task` there, unless `is_wanted` turns false first. `revive` goes before."""
        try:
            if self._ready_mb is None:
                self._await_answer(START_S, "the time for loading the plugins", bounds, is_wanted)
                self._ready_mb = _memory_mb(self._family())
            self._connection.send(task)
            failure = self._await_answer(bounds.time_s, "job_limit_s", bounds, is_wanted)
            if _memory_mb(self._family()) < self._ready_mb + _MOST_KEPT_MB:
                return failure
        except _StoppedError as stopped:
            failure = stopped.failure
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            cause = ", perhaps for lack of memory" * (self._process.returncode == -signal.SIGKILL)
            failure = Failure(f"Its worker died with code {self._process.returncode}{cause}.", is_crash=True)
        except BaseException:  # Left running, it would give this job's answer for the next.
            self.close()
            raise
        self.close()
        return failure

    def close(self) -> None:
        if not self._connection.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()
            self._connection.close()
            self._lifeline.close()
            self._on_end(self.pid)

    def _await_answer(
        self, limit_s: float, limit_name: str, bounds: Bounds, is_wanted: Callable[[], bool]
    ) -> Failure | None:
        limit_mb, start = bounds.memory_mb or usable_memory_mb(), time.monotonic()
        family, listed = list[psutil.Process](), -float("inf")
        while not self._connection.poll(_WATCH_S):
            if self._process.poll() is not None:  # A process that it started may be holding the pipe open.
                raise EOFError
            if not is_wanted():
                raise _StoppedError(STOPPED)
            if (now := time.monotonic()) > start + limit_s:
                raise _StoppedError(Failure(f"It ran for longer than {limit_name}, {limit_s:g} s, and was stopped."))
            if now > listed + _LIST_FAMILY_S:
                family, listed = self._family(), now
            if _memory_mb(family) > limit_mb:
                text = f"It took more memory than {bounds.memory_name}, {limit_mb:.0f} MB, and was stopped."
                raise _StoppedError(Failure(text))
        return self._connection.recv()

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            return [process, *process.children(recursive=True)]
        return []


def launch(descriptors: tuple[int, int], *, preloads: bool) -> "subprocess.Popen[bytes]":
    """It leads a group, so that whatever a job starts can be ended with it. What it prints may name a patient.

    `multiprocessing` would not do: it lets a Dask worker under a nanny start no process.
    """
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "sparsepet_clinical.pipeline.child", *map(str, (*descriptors, int(preloads)))],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=descriptors,
        start_new_session=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )


def _memory_mb(processes: list[psutil.Process]) -> float:
    """Without the pages of mapped files, which the system can drop."""
    n_bytes = 0
    for process in processes:
        with suppress(psutil.Error):
            usage = process.memory_info()
            n_bytes += usage.rss - getattr(usage, "shared", 0)
    return n_bytes / MB


class _StoppedError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure
