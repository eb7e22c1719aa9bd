"""What `doctor` and the status page both say of the disk."""

import shutil
from pathlib import Path

from sparsepet_clinical.network.settings import MB, Limits


def disk_problem(folder: Path, limits: Limits) -> str:
    """Why the node refuses objects, if it does."""
    if (free_mb := shutil.disk_usage(folder).free / MB) > limits.reserve_mb:
        return ""
    return f"Objects are refused: {free_mb:.0f} MB of disk are free, and limits.reserve_mb is {limits.reserve_mb:.0f}."
