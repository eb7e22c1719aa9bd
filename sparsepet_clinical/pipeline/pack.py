"""Wrapping one scan's raw files as a container series."""

import tempfile
from pathlib import Path

from pydicom import Dataset

from sparsepet_clinical.dicom.raw_pack import write_container
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.gather import gather
from sparsepet_clinical.pipeline.raw_identity import identity_like, with_patient_id, with_position
from sparsepet_clinical.plugin.contract import Progress, no_progress
from sparsepet_clinical.raw.detect import read_scan_info


def pack(
    source: Path,
    out: Path,
    *,
    like: Path | None = None,
    patient_id: str | None = None,
    progress: Progress = no_progress,
) -> list[Path]:
    """Write the container of the one scan in the file, folder or zip `source`, and return its files."""
    with tempfile.TemporaryDirectory() as name:
        found = gather([source], Path(name))
        raw_sets = [header for header in found.series if not header.series_uid]
        if not raw_sets:
            cause = found.unreadable[0].reason if found.unreadable else "Expected Interfile or list-mode files."
            raise InputError(f"{source} holds no raw PET data. {cause}")
        if len(raw_sets) > 1:
            raise InputError(f"{source} holds {len(raw_sets)} scans. Name the header file or folder of one.")
        [raw_set] = raw_sets
        if raw_set.problem:
            raise InputError(raw_set.problem)
        identity = with_patient_id(identity_like(like, Path(name)) if like else Dataset(), patient_id)
        info = with_position(read_scan_info(raw_set.files), identity)
        return write_container(raw_set.files, out, identity, info, progress)
