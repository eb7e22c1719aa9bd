"""The node's worker on a cluster. The node's folder is not shared, so each job's files are copied to one that is."""

import shutil
from collections.abc import Callable
from pathlib import Path

from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.pipeline.cluster.dispatch import Cluster
from sparsepet_clinical.pipeline.cluster.parcel import Parcel, with_paths
from sparsepet_clinical.pipeline.failure import Failure
from sparsepet_clinical.pipeline.job import Job
from sparsepet_clinical.pipeline.job_process import Bounds
from sparsepet_clinical.plugin.contract import Progress
from sparsepet_clinical.plugin.discovery import Installed
from sparsepet_clinical.plugin.settings import validate_settings
from sparsepet_clinical.staging import scratch_folder


class ClusterWorker:
    """It keeps nothing of a job, so all of the node's runners share one."""

    def __init__(self, config: NodeConfig, node_folder: Path, installed: Installed) -> None:
        settings = config.cluster.at(node_folder)
        assert config.scheduler and settings.shared
        self._shared, self._installed = settings.shared.resolve(), installed
        self._bounds = Bounds(config.job_limit_s, config.job_memory_mb)
        with scratch_folder(self._shared):  # A wrong path shows now, and what a killed node left is removed.
            pass
        self.cluster = Cluster(config.scheduler, settings)

    def run(self, job: Job, out: Path, progress: Progress, is_wanted: Callable[[], bool]) -> Failure | None:
        """Run the job into `out`, unless `is_wanted` turns false first."""
        plugin = self._installed.named(job.plugin)
        progress("Copying to shared storage", 0, 1)
        with scratch_folder(self._shared) as scratch:
            inputs, start = scratch / "inputs", scratch / "start"
            copied = with_paths(job, lambda path: _copy(path, inputs / path.name))
            for path in plugin.depends_on(validate_settings(plugin.run.settings, job.settings, plugin.name)):
                if not path.is_absolute() and ".." not in path.parts:  # It lies in the node's folder.
                    _copy(path, start / path)
            parcel = Parcel.pack(copied, plugin.version, start)
            return self.cluster.run(parcel, scratch, out, self._bounds, progress, is_wanted)

    def keep_warm(self) -> None:
        """Each Dask worker sees to its own processes."""

    def close(self) -> None:
        self.cluster.close()


def _copy(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)  # Another setting may have named a file in it.
    else:
        shutil.copyfile(source, target)
    return target
