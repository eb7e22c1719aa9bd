"""The node's folder: the names in it, who may run on it, and where it may lie."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.staging import PARTIAL_PREFIX

CONFIG_NAME = "node.toml"
LEDGER_NAME = "ledger.sqlite"
JOBS_FOLDER = "jobs"

_NETWORK_TYPES = (
    *("nfs", "cifs", "smb", "afp", "afs", "ncp", "ceph", "glusterfs", "lustre", "gpfs", "beegfs", "ocfs2", "gfs2"),
    *("9p", "vboxsf", "sshfs", "davfs", "webdav", "s3fs", "rclone", "gcsfuse", "blobfuse", "juicefs"),
)


def require_node(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give the node's folder, which holds its {CONFIG_NAME}.")
    if not (folder / CONFIG_NAME).exists():
        raise InputError(f"{folder} is not a node: it has no {CONFIG_NAME}. Make one with `init`.")


def require_owner(path: Path) -> None:
    """Root may write anywhere, but the node could not read what it wrote."""
    if os.geteuid() == 0 and (owner := path.stat().st_uid):
        raise InputError(f"{path} belongs to another user. Run this as that user, with `sudo -u '#{owner}'`.")


def spooled_path(folder: Path, sha256: str) -> Path:
    return folder / "spool" / f"{sha256}.dcm"


def attempt_folder(folder: Path, attempt: int) -> Path:
    """Where one attempt at a job works. Its name marks it as unfinished."""
    return folder / JOBS_FOLDER / f"{PARTIAL_PREFIX}attempt-{attempt}"


def worker_folder(folder: Path, pid: int) -> Path:
    """For a worker's temporary files, which may hold patients' data and which a killed worker cannot remove."""
    return folder / f"{PARTIAL_PREFIX}worker-{pid}"


@contextmanager
def sole_use(folder: Path, patience_s: float = 0.5) -> Iterator[None]:
    """Hold the folder's lock, which ends with the process. `patience_s` outlasts a look by `is_running`."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "node.lock", timeout=patience_s, mode=0o600))
        except Timeout:
            raise InputError(f"Another node is running on {folder}. Stop it first.") from None
        yield


def is_running(folder: Path) -> bool:
    try:
        with sole_use(folder, 0):
            return False
    except InputError:
        return True


def network_filesystem(folder: Path) -> str | None:
    """The type of the filesystem that holds the ledger, if it is one on which SQLite's locks cannot be trusted."""
    path = Path(os.path.realpath(folder / LEDGER_NAME))
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    # Of two mounts on one point, such as autofs and what it mounted, the later hides the earlier.
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    return kind if kind.removeprefix("fuse.").startswith(_NETWORK_TYPES) else None


def require_local(folder: Path) -> None:
    if kind := network_filesystem(folder):
        raise InputError(
            f"{folder} is on a network filesystem ({kind}), where the ledger can be corrupted. Move it to a local disk."
        )
