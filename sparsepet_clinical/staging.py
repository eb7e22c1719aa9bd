"""Output that appears whole and synced to disk, or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sparsepet_clinical.errors import InputError

PARTIAL_PREFIX = ".partial-"
"""Begins the name of whatever is unfinished, which is never an input."""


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
    # "files" is made under the lock, so without it the owner may be about to take the lock.
    for files in parent.glob(f"{PARTIAL_PREFIX}*/files"):
        lock = files.with_name("lock")  # If it is missing, a worker wrote here after the owner had left.
        with suppress(Timeout, OSError), FileLock(lock, blocking=False) if lock.exists() else nullcontext():
            shutil.rmtree(files.parent)
    try:
        parent.mkdir(parents=True, exist_ok=True)
        temporary = tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=parent)
    except OSError as error:
        raise InputError(f"{parent} cannot be used as a folder to write in: {error.strerror}.") from None
    with temporary as name, FileLock(Path(name, "lock")):
        folder = Path(name, "files")
        folder.mkdir()
        yield folder


@contextmanager
def staged_file(final: Path) -> Iterator[Path]:
    """A path to write, with the suffix of `final`, which it replaces if the block succeeds. For one writer."""
    draft = final.with_name(PARTIAL_PREFIX + final.name)
    try:
        yield draft
        sync(draft)
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def staged_folder(final: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `final` if the block succeeds. `final` must be absent or empty.

    One that exists is kept and the entries are moved into it, since it may be a working folder or a mount point.
    """
    exists = final.exists()
    if exists and not (final.is_dir() and all(path.name.startswith(PARTIAL_PREFIX) for path in final.iterdir())):
        raise InputError(f"{final} exists and is not an empty folder. Choose a new one, so that nothing is lost.")
    final = final.resolve()
    home = final if exists else final.parent
    with scratch_folder(home) as folder:
        yield folder
        for path in [*folder.rglob("*"), folder]:
            sync(path)
        if exists:
            for path in list(folder.iterdir()):
                path.rename(final / path.name)
        else:
            folder.rename(final)
        sync(home)
