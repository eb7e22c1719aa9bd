"""A job packed for another machine, and the checks that it gets there before it runs."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Self

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.child import run_in
from sparsepet_clinical.pipeline.failure import Failure
from sparsepet_clinical.pipeline.job import Job, code_sha256
from sparsepet_clinical.pipeline.progress_file import ProgressFile
from sparsepet_clinical.plugin.discovery import find_plugin
from sparsepet_clinical.plugin.settings import validate_settings


@dataclass(frozen=True, repr=False)
class Parcel:
    """It has no repr, because Dask logs a task's arguments, and paths and headers name patients."""

    job: Job
    plugin_version: str
    start: Path
    """Where the settings' relative paths start."""
    stamps: dict[Path, tuple[int, int]]
    """Each input's size and time. They tell a shared file from another that has the same path."""

    @classmethod
    def pack(cls, job: Job, plugin_version: str, start: Path) -> Self:
        stamps = {}

        def stamp(path: Path) -> Path:
            path = path.parent.resolve() / path.name  # Raw files refer to each other by name, so a link keeps its own.
            stamps[path] = _stamp(path)
            return path

        return cls(with_paths(job, stamp), plugin_version, start, stamps)

    def run(self, folder: Path) -> Failure | None:
        """Call it in a job process, whose working folder and umask it sets. The result goes into `folder`."""
        os.chdir(self.start if os.access(self.start, os.X_OK) else folder)
        os.umask(0o777 & ~stat.S_IMODE(folder.stat().st_mode))  # That of the client, who made the folder.
        try:
            if objection := self._objection():
                return Failure(objection, is_refusal=True)
            run_in(folder / "temporary", self.job, folder, ProgressFile(folder))
        finally:
            os.chdir("/")
        return None

    def _objection(self) -> str | None:
        name = self.job.plugin
        try:
            plugin = find_plugin(name)
            if plugin.version != self.plugin_version:
                return f"has version {plugin.version} of {name}, not {self.plugin_version}"
            settings = validate_settings(plugin.run.settings, self.job.settings, name)
            if code_sha256(plugin, settings) != self.job.code_sha256:
                return f"has another model for {name}, or another file that its settings name"
        except (InputError, OSError) as error:
            return f"cannot run {name} ({str(error).rstrip('.')})"
        if not all(os.access(path, os.R_OK) and _stamp(path) == stamp for path, stamp in self.stamps.items()):
            return "does not see the job's inputs as they are here, so put them on shared storage"
        return None


def with_paths(value: Any, change: Callable[[Path], Path]) -> Any:
    """A copy of a job, or of a part of one, with each path changed."""
    if isinstance(value, Path):
        return change(value)
    if isinstance(value, tuple):
        return tuple(with_paths(item, change) for item in value)
    if isinstance(value, dict):
        return {key: with_paths(item, change) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{one.name: with_paths(getattr(value, one.name), change) for one in fields(value)})
    return value


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, int(status.st_mtime)
