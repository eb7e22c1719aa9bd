"""Reading DICOM beside SimpleITK, and how scanning grows with the number of files.

Run as `python -m benchmarks.read_dicom`, with SPARSEPET_TEST_DATA naming the public test data.
"""

import os
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from sparsepet_clinical.dicom.provenance import Label, Provenance
from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.dicom.scan import scan
from sparsepet_clinical.dicom.write_pet import write_pet

N_REPEATS = 11
N_FILES = (2_500, 5_000, 10_000, 20_000)
N_SLICES_A_SERIES = 250


def median_seconds(tasks: Sequence[Callable[[], object]], n_repeats: int) -> list[float]:
    """The tasks take turns, so that a busy moment slows them alike."""
    times: list[list[float]] = [[] for _ in tasks]
    for _ in range(n_repeats):
        for task, own in zip(tasks, times, strict=True):
            start = time.perf_counter()
            task()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def compare_readers(folder: Path, scratch: Path) -> float:
    """Both go from a folder's name to scaled voxels in order."""

    def ours() -> np.ndarray:
        return read_volume(scan([folder], scratch).series[0]).values

    def theirs() -> np.ndarray:
        return sitk.GetArrayFromImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))))

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-6)
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
    [header] = scan([folder], scratch).series
    volume, label = read_volume(header), Label("image", "Copy", "Copy")
    provenance = Provenance(key="benchmark", plugin="benchmark", plugin_version="1")
    own_s, peer_s, listed_s, write_s = median_seconds(
        [
            ours,
            theirs,
            partial(sitk.ReadImage, names),
            partial(write_pet, scratch / "written", volume, header, label, provenance),
        ],
        N_REPEATS,
    )
    print(f"{len(header.files)} slices, median of {N_REPEATS}")
    print(f"  read, ours       {own_s:.3f} s")
    print(f"  read, SimpleITK  {peer_s:.3f} s  ({peer_s / own_s:.2f} times ours)")
    print(f"    given the files in order  {listed_s:.3f} s")
    print(f"  write, ours      {write_s:.3f} s")
    return peer_s / own_s


def make_archive(source: Sequence[Path], folder: Path) -> list[Path]:
    """Copies of real slices under new UIDs, a folder for each series."""
    originals = [(path.read_bytes(), pydicom.dcmread(path)) for path in source[:N_SLICES_A_SERIES]]
    folders = [folder / f"{index:03}" for index in range(max(N_FILES) // N_SLICES_A_SERIES)]
    for index, series in enumerate(folders):
        series.mkdir(parents=True)
        for number, (data, dataset) in enumerate(originals):
            for uid in (dataset.SeriesInstanceUID, dataset.SOPInstanceUID):
                data = data.replace(uid.encode(), f"{uid[:-3]}{index:03}".encode())
            (series / f"{number:03}").write_bytes(data)
    return folders


def time_scans(folders: Sequence[Path], scratch: Path) -> None:
    print("   files  seconds  ms a file  peak MB  on disk MB")
    for n_files in N_FILES:
        chosen = folders[: n_files // N_SLICES_A_SERIES]
        [seconds] = median_seconds([partial(scan, chosen, scratch)], 3)
        tracemalloc.start()
        files = [path for header in scan(chosen, scratch).series for path in header.files]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        on_disk = sum(path.stat().st_size for path in files)
        each_ms = 1000 * seconds / len(files)
        print(f"{len(files):8,} {seconds:8.2f} {each_ms:10.3f} {peak / 1e6:8.1f} {on_disk / 1e6:11.0f}")


def main() -> None:
    data = os.environ.get("SPARSEPET_TEST_DATA") or sys.exit("Set SPARSEPET_TEST_DATA to the public test data.")
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        [header] = scan([Path(data, "pet/sarcoma/STS_001_wholebody_bqml.zip")], scratch).series
        ratio = compare_readers(header.files[0].parent, scratch)
        time_scans(make_archive(header.files, scratch / "archive"), scratch)
    if ratio < 1:
        sys.exit("Reading is slower than SimpleITK's.")


if __name__ == "__main__":
    main()
