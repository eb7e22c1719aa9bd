"""`convert`: one series as NIfTI."""

import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sparsepet_clinical.cli.kinds import KindOption, parse_kinds
from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.errors import InputError


class Map(StrEnum):
    FA = "fa"
    MD = "md"


def convert(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A DICOM folder, file or zip.")],
    out: Annotated[Path, typer.Argument(metavar="OUT.nii.gz", help="The NIfTI file to write.")],
    suv: Annotated[bool, typer.Option("--suv", help="Write PET as body-weight SUV.")] = False,
    map_: Annotated[
        Map | None,
        typer.Option("--map", case_sensitive=False, help="A scanner's map, or one fitted to DWI. MD is in mm²/s."),
    ] = None,
    series: Annotated[
        str | None, typer.Option(metavar="NUMBER|UID", help="Which series, where INPUT holds several.")
    ] = None,
    kind: KindOption = None,
) -> None:
    """Write one PET or MR series as NIfTI, as the plugins see it."""
    from sparsepet_clinical.dicom.one_series import MAX_LISTED, read_one
    from sparsepet_clinical.dicom.scan import scan
    from sparsepet_clinical.imaging.nifti import write_nifti

    if suv and map_:
        raise InputError("--suv is for PET and --map for diffusion MR. Give one of them.")
    with tempfile.TemporaryDirectory(prefix="sparsepet-") as scratch:
        found = scan([source], Path(scratch), overrides=parse_kinds(kind))
        wanted = SeriesKind(map_) if map_ else None
        _, volume = read_one(found, source, suv=suv, kind=wanted, number=series, option="--series")
    write_nifti(volume, out)
    for unreadable in found.unreadable[:MAX_LISTED]:
        typer.echo(f"Passed over: {unreadable.reason}", err=True)
    shape = " x ".join(map(str, volume.values.shape[::-1]))
    spacing = " x ".join(f"{mm:.3g}" for mm in volume.spacing_mm[::-1])
    typer.echo(f"Wrote {out}: {shape} voxels of {spacing} mm. Units: {volume.units}.")
