"""Reading and writing DICOM

A real whole-body PET, in the page cache. Both readers go from a folder's name to scaled voxels in order. Times are
medians of 11 runs, or of 3 for scans, whose files are copies of its slices.
"""

import os
import sys
import tempfile
import tracemalloc
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from benchmarks.measure import Row, median_seconds, report
from sparsepet_clinical.dicom.provenance import Label, Provenance
from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.dicom.scan import scan
from sparsepet_clinical.dicom.write_pet import write_pet

N_REPEATS = 11
N_FILES = (2_000, 20_000)
N_SLICES_A_SERIES = 250


def compare_readers(folder: Path, scratch: Path) -> None:
    def ours() -> np.ndarray:
        return read_volume(scan([folder], scratch).series[0]).values

    def theirs() -> np.ndarray:
        return sitk.GetArrayFromImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))))

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-6)
    [header] = scan([folder], scratch).series
    volume, label = read_volume(header), Label("image", "Copy", "Copy")
    provenance = Provenance(key="benchmark", plugin="benchmark", plugin_version="1")
    write = partial(write_pet, scratch / "written", volume, header, label, provenance)
    own_s, peer_s, write_s = median_seconds([ours, theirs, write], N_REPEATS)
    report(Row(f"Reading {len(header.files)} slices", own_s, peer="SimpleITK", peer_seconds=peer_s))
    report(Row("Writing them as a derived series", write_s))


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
    for n_files in N_FILES:
        chosen = folders[: n_files // N_SLICES_A_SERIES]
        [seconds] = median_seconds([partial(scan, chosen, scratch)], 3)
        tracemalloc.start()
        files = [path for header in scan(chosen, scratch).series for path in header.files]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        report(Row(f"Scanning {len(files):,} files", seconds, note=f"It allocates at most {peak / 1e6:.1f} MB"))


def main() -> None:
    data = os.environ.get("SPARSEPET_TEST_DATA") or sys.exit("Set SPARSEPET_TEST_DATA to the public test data.")
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        [header] = scan([Path(data, "pet/sarcoma/STS_001_wholebody_bqml.zip")], scratch).series
        compare_readers(header.files[0].parent, scratch)
        time_scans(make_archive(header.files, scratch / "archive"), scratch)


if __name__ == "__main__":
    main()
