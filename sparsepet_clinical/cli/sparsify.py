"""`sparsify`: remove detectors or counts from a full scan."""

from pathlib import Path
from typing import Annotated

import typer

from sparsepet_clinical.cli.options import OutOption


def sparsify(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A raw scan's folder or header.")],
    out: OutOption,
    layout: Annotated[
        str | None,
        typer.Option(help="The crystals to keep. [default: chessboard:1x1, or full with --keep-fraction]"),
    ] = None,
    keep_fraction: Annotated[float | None, typer.Option(help="The share of the counts to keep, at random.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the random choice of counts.")] = 0,
) -> None:
    """Remove detectors or counts from a full scan, and record what was done."""
    from sparsepet_clinical.raw.read import scan_files
    from sparsepet_clinical.raw.sparsify import sparsify_files
    from sparsepet_clinical.staging import staged_folder

    layout = layout or ("chessboard:1x1" if keep_fraction is None else "full")
    files = scan_files(source)
    with staged_folder(out) as folder:
        before, after = sparsify_files(files, folder, layout, 1 if keep_fraction is None else keep_fraction, seed)
    typer.echo(f"Kept {after:,.0f} of {before:,.0f} events with the layout {layout}, in {out}")
