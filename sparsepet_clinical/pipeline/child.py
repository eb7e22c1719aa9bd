"""What a job process runs: it loads the plugins once, and then does the tasks that its owner sends."""

import ctypes
import gc
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.failure import Failure, failure_of
from sparsepet_clinical.pipeline.job import Job
from sparsepet_clinical.plugin.contract import Hook, Progress
from sparsepet_clinical.plugin.discovery import discover

_OOM_SCORE = "500"


def serve_tasks(channel: int, lifeline: int, preloads: bool) -> None:
    """Say None when ready, and answer each task with None or a `Failure`. The numbers are file descriptors."""
    _prepare(lifeline)
    _load(preloads)
    owner = Connection(channel)
    owner.send(None)
    while True:
        answer = _try(owner.recv())
        _give_memory_back()
        owner.send(answer)


def run_in(temporary: Path, job: Job, out: Path, progress: Progress) -> None:
    """Temporary files may hold patients' data, and a killed process cannot remove them. So its owner says where."""
    from sparsepet_clinical.pipeline.run import run_job  # The node itself imports this module, and stays light.

    temporary.mkdir(exist_ok=True)
    os.environ["TMPDIR"] = tempfile.tempdir = str(temporary)
    run_job(job, out, progress)


def _prepare(lifeline: int) -> None:
    """Tie this process to its owner's life."""
    for number in (signal.SIGINT, signal.SIGTERM):  # A service manager signals us too, but the node drains.
        signal.signal(number, lambda received, frame: None)
    os.umask(0o077)
    threading.Thread(target=_exit_with_owner, args=(lifeline,), daemon=True).start()
    with suppress(OSError):  # If memory runs out before the owner notices, Linux is to end this process first.
        Path("/proc/self/oom_score_adj").write_text(_OOM_SCORE, encoding="ascii")


def _load(with_plugins: bool) -> None:
    """Import what jobs need before the first comes."""
    hooks = [plugin.run for plugin in discover().plugins.values()] if with_plugins else []
    for hook in (Hook("sparsepet_clinical.pipeline.run:run_job"), *hooks):
        with suppress(InputError):  # The job that needs it will report the cause.
            hook.load()
    gc.freeze()  # Or each collection would walk through all of torch.


def _try(task: Callable[[], Failure | None]) -> Failure | None:
    try:
        return task()
    except Exception as error:
        return failure_of(error)


def _give_memory_back() -> None:
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps what was freed until it is asked.
        trim(0)


def _exit_with_owner(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    channel, lifeline, preloads = map(int, sys.argv[1:])
    for descriptor in (channel, lifeline):
        os.set_inheritable(descriptor, False)
    serve_tasks(channel, lifeline, bool(preloads))
