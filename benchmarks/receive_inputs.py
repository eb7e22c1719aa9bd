"""What `benchmarks.receive` sends and spools. Each use gets UIDs of its own, so nothing is a duplicate."""

import hashlib
import io
import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count, islice
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.uid import UID, ExplicitVRLittleEndian, RawDataStorage

from sparsepet_clinical.dicom.instance import read_instance
from sparsepet_clinical.network.encoding import encode, file_header
from sparsepet_clinical.node.catalogue import Catalogue
from sparsepet_clinical.node.ledger import Ledger
from sparsepet_clinical.node.spool import Arrival, Spool
from sparsepet_clinical.staging import sync

_ROOTS = (f"2.25.{number}" for number in count(10**8))
_PLACEHOLDER = next(_ROOTS)


class Slices:
    """A real series, whose study, series and instance UIDs are the only things changed."""

    def __init__(self, archive_path: Path) -> None:
        with zipfile.ZipFile(archive_path) as archive:
            datasets = [dcmread(io.BytesIO(archive.read(name))) for name in archive.namelist()]
        self._files = [_with_placeholders(dataset, index) for index, dataset in enumerate(datasets)]

    def write(self, folder: Path) -> list[Path]:
        folder.mkdir(exist_ok=True)
        root, paths = next(_ROOTS), [folder / str(index) for index in range(len(self._files))]
        for path, data in zip(paths, self._files, strict=True):
            path.write_bytes(data.replace(_PLACEHOLDER.encode(), root.encode()))
        for path in paths:
            sync(path)
        return paths


class LargeObject:
    """Raw data of random bytes."""

    def __init__(self, path: Path, n_bytes: int) -> None:
        self._path, self._n_bytes = path, n_bytes
        path.write_bytes(b"".join([*_raw_head(_PLACEHOLDER, 0, n_bytes), os.urandom(n_bytes)]))

    def write(self) -> list[Path]:
        with self._path.open("r+b") as file:
            file.writelines(_raw_head(next(_ROOTS), 0, self._n_bytes))
        sync(self._path)
        return [self._path]


def write_raw_series(folder: Path, n_objects: int, n_bytes: int) -> list[Path]:
    """Raw data of zeros, in sparse files."""
    root, paths = next(_ROOTS), [folder / f"raw-{n_objects}-{index}" for index in range(n_objects)]
    for index, path in enumerate(paths):
        with path.open("wb") as file:
            file.writelines(_raw_head(root, index, n_bytes))
            file.truncate(file.tell() + n_bytes)
    return paths


def fill_ledger(folder: Path, like: Path, n_series: int, n_instances: int) -> None:
    """Enter instances as the listener does. Their files are empty, which is quick to make and to delete."""
    folder.mkdir()
    model, now = read_instance(like), datetime.now(UTC)
    with closing(Ledger(folder)) as ledger, ledger.transaction() as db:
        catalogue = Catalogue(ledger)
        spool = Spool(folder, catalogue)
        for root in islice(_ROOTS, n_series):
            for index in range(n_instances):
                uid = f"{root}.3.{index}"
                instance = replace(model, study_uid=f"{root}.1", series_uid=f"{root}.2", sop_instance_uid=uid)
                sha256 = hashlib.sha256(uid.encode()).hexdigest()
                spool.path(sha256).touch()
                catalogue.record(db, Arrival(sha256, instance, "A@h", "NODE", now, 0, spool.path(sha256)), None)


def _raw_head(root: str, index: int, n_bytes: int) -> Iterator[bytes]:
    """The file meta, and the data set up to the value of its last element, which is private as the vendors' are."""
    instance_uid = f"{root}.3.{index}"
    uids = {"SOPInstanceUID": instance_uid, "StudyInstanceUID": f"{root}.1", "SeriesInstanceUID": f"{root}.2"}
    fields = {"SOPClassUID": RawDataStorage, "Modality": "PT", "PatientID": root, **uids}
    bulk = struct.pack("<HH2sH4sHH2s2xL", 0x7FE1, 0x10, b"LO", 4, b"BULK", 0x7FE1, 0x1010, b"OB", n_bytes)
    yield file_header(RawDataStorage, instance_uid, ExplicitVRLittleEndian)
    yield encode(fields, explicit=True) + bulk


def _with_placeholders(dataset: Dataset, index: int) -> bytes:
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = f"{_PLACEHOLDER}.1", f"{_PLACEHOLDER}.2"
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = UID(f"{_PLACEHOLDER}.3.{index}")
    dataset.save_as(buffer := io.BytesIO())
    return buffer.getvalue()
