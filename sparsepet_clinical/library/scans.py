"""A raw scan as arrays, however it is wrapped."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.gather import gather
from sparsepet_clinical.pipeline.load_raw import load_acquisition
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.raw import read
from sparsepet_clinical.raw.own_norm import with_own_norm
from sparsepet_clinical.tomography.acquisition import Acquisition


def read_acquisition(source: Path | str | Sequence[Path], window_s: tuple[float, float] | None = None) -> Acquisition:
    """The one bed that a folder, zip, file or list of files holds, or a window of its list in seconds.

    Zips and containers are opened only if no scan lies unpacked, since a scan's own zip often lies beside it.
    """
    if isinstance(source, Path | str) and not _is_unpacked(Path(source)):
        with tempfile.TemporaryDirectory(prefix="sparsepet-") as scratch:
            found = gather([Path(source)], Path(scratch))
            scans = [header for header in found.series if header.kind is SeriesKind.RAW_EMISSION]
            if len(scans) > 1:
                raise InputError(f"{source} holds {len(scans)} raw scans or beds. Name the header or folder of one.")
            if scans:
                return load_acquisition(with_own_norm(scans[0], found.series), Path(scratch), no_progress, window_s)
    return read.read_acquisition(source, window_s)


def _is_unpacked(path: Path) -> bool:
    return path.exists() and any(header.kind is SeriesKind.RAW_EMISSION for header in read.raw_series_at(path))
