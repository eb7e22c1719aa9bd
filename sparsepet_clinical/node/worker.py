"""The node's worker on its own machine."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.folder import worker_folder
from sparsepet_clinical.pipeline.child import run_in
from sparsepet_clinical.pipeline.failure import Failure
from sparsepet_clinical.pipeline.job import Job
from sparsepet_clinical.pipeline.job_process import Bounds, JobProcess, usable_memory_mb
from sparsepet_clinical.plugin.contract import Progress


class Worker:
    """A job process under the node's limits, whose temporary files stay in the node's folder."""

    def __init__(self, config: NodeConfig, node_folder: Path) -> None:
        self._node_folder = node_folder
        self._bounds = Bounds(config.job_limit_s, config.job_memory_mb or usable_memory_mb() / config.workers)
        self._process = JobProcess(lambda pid: shutil.rmtree(worker_folder(node_folder, pid), ignore_errors=True))

    def run(self, job: Job, out: Path, progress: Progress, is_wanted: Callable[[], bool]) -> Failure | None:
        """Run the job into `out`, unless `is_wanted` turns false first."""
        self._process.revive()
        temporary = worker_folder(self._node_folder, self._process.pid)
        return self._process.run(partial(run_in, temporary, job, out, progress), self._bounds, is_wanted)

    def keep_warm(self) -> None:
        self._process.keep_warm()

    def close(self) -> None:
        self._process.close()
