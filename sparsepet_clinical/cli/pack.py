"""`pack`: wrap raw files as DICOM."""

from pathlib import Path
from typing import Annotated

import typer

from sparsepet_clinical.cli.options import OutOption


def pack(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="One scan's folder, main file or zip.")],
    out: OutOption,
    like: Annotated[
        Path | None, typer.Option(metavar="DICOM", help="Take the patient, study and position from this.")
    ] = None,
    patient_id: Annotated[str | None, typer.Option(metavar="ID", help="The patient, where there is no DICOM.")] = None,
) -> None:
    """Wrap a scan's raw files, with its beds, norm and maps, as DICOM that can be sent."""
    from sparsepet_clinical.cli.progress import progress_bars
    from sparsepet_clinical.pipeline.pack import pack as pack_scan

    with progress_bars() as progress:
        files = pack_scan(source, out, like=like, patient_id=patient_id, progress=progress)
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    print(f"Wrote {len(files)} DICOM file{'s' * (len(files) > 1)} ({megabytes:,.1f} MB) to {out}.")
