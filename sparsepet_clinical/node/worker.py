"""What runs in the worker process."""

import multiprocessing
import os
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from sparsepet_clinical.node.progress import ProgressFile
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.pipeline.job import Job
from sparsepet_clinical.plugin.discovery import discover
from sparsepet_clinical.qa.record import QaRecord


def prepare() -> None:
    """Tie this process to the node's life, and import the plugins before the first job needs them."""
    os.umask(0o077)
    warnings.simplefilter("ignore")  # A library's warning may quote a header, and stderr is the node's log.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    for target in ("sparsepet_clinical.pipeline.run:run_job", *(p.run.target for p in discover().plugins.values())):
        with suppress(Exception):  # The job that needs it will report the cause.
            resolve_name(target)


def work(job: Job, out: Path, progress: ProgressFile) -> QaRecord | str:
    """The job's record, or the one-line cause of its failure. Not every exception survives pickling."""
    from sparsepet_clinical.pipeline.run import run_job  # The node itself imports this module, and stays light.

    try:
        return run_job(job, out, progress).record
    except Exception as error:
        return explain(error)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
