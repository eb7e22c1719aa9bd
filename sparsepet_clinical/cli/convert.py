"""`convert`: one series as NIfTI."""

import tempfile
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sparsepet_clinical.cli.kinds import KindOption, parse_kinds
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.errors import InputError

if TYPE_CHECKING:
    from sparsepet_clinical.dicom.scan import Found

_MAX_LISTED = 8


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
    from sparsepet_clinical.dicom.diffusion import fit_diffusion
    from sparsepet_clinical.dicom.read import read_suv, read_volume
    from sparsepet_clinical.dicom.scan import scan
    from sparsepet_clinical.imaging.nifti import write_nifti

    if suv and map_:
        raise InputError("--suv is for PET and --map for diffusion MR. Give one of them.")
    with tempfile.TemporaryDirectory(prefix="sparsepet-") as scratch:
        found = scan([source], Path(scratch), overrides=parse_kinds(kind))
        header = _choose(found, source, suv, map_, series)
        if map_ and header.kind is SeriesKind.DWI:
            volume = getattr(fit_diffusion(header), map_)
        else:
            volume = read_suv(header) if suv else read_volume(header)
    write_nifti(volume, out)
    for unreadable in found.unreadable[:_MAX_LISTED]:
        typer.echo(f"Passed over: {unreadable.reason}", err=True)
    shape = " x ".join(map(str, volume.values.shape[::-1]))
    spacing = " x ".join(f"{mm:.3g}" for mm in volume.spacing_mm[::-1])
    typer.echo(f"Wrote {out}: {shape} voxels of {spacing} mm. Units: {volume.units}.")


def _choose(found: "Found", source: Path, suv: bool, map_: Map | None, wanted: str | None) -> SeriesHeader:
    what = "PET" if suv else f"{map_.upper()} or DWI" if map_ else "PET or MR image"
    suitable = [
        header
        for header in found.series
        if header.modality in (("PT",) if suv else ("PT", "MR"))
        and header.kind is not SeriesKind.RAW_EMISSION
        and (map_ is None or header.kind in (SeriesKind(map_), SeriesKind.DWI))
        and wanted in (None, header.series_uid, str(header.series_number))
    ]
    if suv:
        # Uncorrected PET and screen shots have no SUV, so they are no rivals to a series that may have one.
        suitable = [header for header in suitable if header.kind is SeriesKind.PET] or suitable
    if not suitable and found.unreadable:
        raise InputError(found.unreadable[0].reason)
    if not suitable:
        which = f" numbered {wanted}" if wanted else ""
        raise InputError(f"{source} holds no {what} series{which}. `inspect` lists what is there.")
    if len(suitable) > 1:
        numbers = {header.series_number for header in suitable} - {None}
        listed = ", ".join(
            f"{header.series_number if len(numbers) == len(suitable) else header.series_uid} ({header.kind})"
            + (f" {header.description!r}" if header.description else "")
            for header in suitable[:_MAX_LISTED]
        )
        raise InputError(f"{source} holds {len(suitable)} {what} series, such as {listed}. Choose one with --series.")
    return suitable[0]
