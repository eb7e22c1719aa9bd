"""Choosing the files that `send` sends."""

from pathlib import Path

from sparsepet_clinical.dicom.scan import scan
from sparsepet_clinical.dicom.vendor_object import read_wrapper
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.layout import is_held_back
from sparsepet_clinical.raw.wrapped import check_travels


def outgoing_files(path: Path, scratch: Path) -> tuple[list[Path], int]:
    """The DICOM under `path`, and how many series were left out because QA held them."""
    found = scan([path], scratch)
    if found.unreadable:
        raise InputError(f"Nothing was sent: {found.unreadable[0].reason}")
    sent = [header for header in found.series if not is_held_back(header, [path])]
    for file in (file for header in sent if header.is_wrapped for file in header.files):
        if wrapper := read_wrapper(file):
            check_travels(file, wrapper)
    return [file for header in sent for file in header.files], len(found.series) - len(sent)
