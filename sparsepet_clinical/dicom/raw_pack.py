"""Writing raw files as a container series."""

import hashlib
import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path

from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, RawDataStorage

from sparsepet_clinical import __version__
from sparsepet_clinical.dicom.identity import carry_over, copy_identity
from sparsepet_clinical.dicom.instance import read_instance
from sparsepet_clinical.dicom.raw_archive import write_archive
from sparsepet_clinical.dicom.raw_container import ChunkInfo, add_chunk, take_payload
from sparsepet_clinical.dicom.raw_contents import RawContents
from sparsepet_clinical.dicom.times import UNKNOWN_TIME, format_date, format_time
from sparsepet_clinical.dicom.uids import derived_uid
from sparsepet_clinical.dicom.vendor_identity import OF_THE_SCAN
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.staging import scratch_folder, sync
from sparsepet_clinical.tomography.scan_info import ScanInfo

CHUNK_BYTES = 32_000_000


def write_container(
    files: Sequence[Path],
    folder: Path,
    identity: Dataset,
    scan: ScanInfo,
    progress: Callable[[str, int, int], None],
    *,
    contents: RawContents | None = None,
    chunk_bytes: int = CHUNK_BYTES,
) -> list[Path]:
    """Write the series into `folder`. The UIDs follow from the contents, so packing twice makes one series."""
    with scratch_folder(folder) as scratch:
        archive_path = scratch / "archive"
        write_archive(files, archive_path, progress)
        n_chunks = math.ceil(archive_path.stat().st_size / chunk_bytes)
        staged = []
        with archive_path.open("rb") as archive:
            archive_sha256 = hashlib.file_digest(archive, "sha256").hexdigest()
            series = _series_dataset(identity, scan, contents, archive_sha256, chunk_bytes)
            _check_packed_once(folder, archive_sha256, series.SeriesInstanceUID)
            archive.seek(0)
            for index in range(1, n_chunks + 1):
                payload = archive.read(chunk_bytes)
                info = ChunkInfo(
                    index=index,
                    n_chunks=n_chunks,
                    n_bytes=len(payload),
                    sha256=hashlib.sha256(payload).hexdigest(),
                    archive_sha256=archive_sha256,
                    contents=contents,
                )
                staged.append(scratch / f"raw-{series.SeriesInstanceUID[-10:]}-{index:05d}.dcm")
                _write_instance(staged[-1], series, info, payload)
                progress("Writing chunks", index, n_chunks)
        written = [path.replace(folder / path.name) for path in staged]
    sync(folder)
    return written


def _check_packed_once(folder: Path, archive_sha256: str, series_uid: str) -> None:
    """Sending a folder that also holds the scan under a mistyped ID would file it under two patients."""
    for path in folder.glob("raw-*.dcm"):
        other = read_instance(path)
        if other.chunk and other.chunk.archive_sha256 == archive_sha256 and other.series_uid != series_uid:
            raise InputError(
                f"{folder} already holds this scan as another series, perhaps of another patient. "
                f"Remove {path.name.rpartition('-')[0]}-*.dcm, or choose another folder."
            )


def _series_dataset(
    identity: Dataset, scan: ScanInfo, contents: RawContents | None, archive_sha256: str, chunk_bytes: int
) -> Dataset:
    dataset = copy_identity(identity)
    dataset.SeriesNumber = dataset.Laterality = dataset.Manufacturer = dataset.AcquisitionContextSequence = None
    carry_over(identity, dataset, OF_THE_SCAN[1:])
    if "FrameOfReferenceUID" in dataset:
        dataset.PositionReferenceIndicator = None
    dataset.SOPClassUID = RawDataStorage
    dataset.Modality = "PT"
    dataset.SeriesDescription = "Raw PET data"
    dataset.SoftwareVersions = f"sparsepet-clinical {__version__}"
    start = scan.start or UNKNOWN_TIME
    dataset.ContentDate, dataset.ContentTime = format_date(start), format_time(start)
    if scan.start:
        dataset.SeriesDate, dataset.SeriesTime = dataset.ContentDate, dataset.ContentTime
    if scan.position:
        dataset.PatientPosition = scan.position.value
    if scan.simulated or identity.get("SyntheticData") == "YES":
        dataset.SyntheticData = "YES"
    if not dataset.get("StudyInstanceUID"):
        dataset.StudyInstanceUID = derived_uid("container study", archive_sha256, identity.to_json())
        if scan.start:
            dataset.StudyDate, dataset.StudyTime = dataset.ContentDate, dataset.ContentTime
    scan_key = [contents.scan_key] if contents and contents.scan_key else []
    dataset.SeriesInstanceUID = derived_uid("container", archive_sha256, str(chunk_bytes), dataset.to_json(), *scan_key)
    return dataset


def _write_instance(path: Path, series: Dataset, info: ChunkInfo, payload: bytes) -> None:
    dataset = deepcopy(series)
    dataset.SOPInstanceUID = derived_uid(series.SeriesInstanceUID, str(info.index))
    dataset.InstanceNumber = info.index
    add_chunk(dataset, info, payload)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)
    take_payload(dataset, info)
    sync(path)
