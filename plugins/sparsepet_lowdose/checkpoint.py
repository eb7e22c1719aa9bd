"""The finished steps of a long run, kept so that a rerun goes on where it stopped."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_lowdose.cohort import Subject
from sparsepet_lowdose.settings import NAME


class Checkpoint:
    """A private folder in `out` that belongs to one purpose and one cohort, told by its files' sizes and dates."""

    def __init__(self, out: Path, subjects: Sequence[Subject], purpose: str) -> None:
        self.folder = folder = out / "checkpoint"
        if out.exists() and not folder.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out} is not an empty folder. Choose a new one.")
        files = [
            (name, file.name, file.stat().st_size, file.stat().st_mtime_ns)
            for subject in subjects
            for name, path in subject.paths.items()
            for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        ]
        record = {
            "format_version": 1,
            "plugin": NAME,
            "work": hashlib.sha256(repr((purpose, files)).encode()).hexdigest(),
        }
        path = folder / "checkpoint.json"
        if path.exists() and path.read_text(encoding="utf-8") != json.dumps(record):
            raise InputError(f"{folder} holds work on another cohort or with other settings. Delete it to start again.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(json.dumps(record), encoding="utf-8")

    def step(self, name: str, work: Callable[[], Mapping[str, Any]]) -> dict[str, NDArray[Any]]:
        """The arrays that `work` returns, computed only if no earlier run has."""
        path = self.folder / f"{name}.npz"
        if not path.exists():
            with api.staged_file(path) as draft:
                np.savez(draft, **work())
        with np.load(path) as arrays:
            return dict(arrays)
