"""Output that appears whole and synced to disk, or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sparsepet_clinical.errors import InputError

_PREFIX = ".partial-"


def sync(path: Path) -> None:
    """Flush a file's contents, or a folder's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """An empty, private folder under `parent`, removed on exit. What killed processes left is removed too."""
    parent.mkdir(parents=True, exist_ok=True)
    for lock in parent.glob(f"{_PREFIX}*/lock"):
        # "files" is made under the lock, so without it the owner may be about to take the lock.
        if lock.with_name("files").exists():
            with suppress(Timeout, OSError), FileLock(lock, blocking=False):
                shutil.rmtree(lock.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as name, FileLock(Path(name, "lock")):
        folder = Path(name, "files")
        folder.mkdir()
        yield folder


@contextmanager
def staged_folder(final: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `final` if the block succeeds. `final` must be absent or empty."""
    if final.exists() and (not final.is_dir() or any(final.iterdir())):
        raise InputError(f"{final} exists and is not an empty folder. Choose a new one, so that nothing is lost.")
    final = final.resolve()
    with scratch_folder(final.parent) as folder:
        yield folder
        for path in [*folder.rglob("*"), folder]:
            sync(path)
        folder.rename(final)
        sync(final.parent)
