"""`sparsify`: remove detectors, counts or time from a scan, or split it in two."""

from pathlib import Path
from typing import Annotated

import typer

from sparsepet_clinical.cli.options import OutOption


def sparsify(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="One raw scan's folder, file or zip.")],
    out: OutOption,
    layout: Annotated[
        str | None,
        typer.Option(help="The crystals to keep. By default chessboard:1x1, or full with --keep-fraction or --window."),
    ] = None,
    keep_fraction: Annotated[float | None, typer.Option(help="The share of the counts to keep, at random.")] = None,
    window: Annotated[
        str | None, typer.Option(metavar="START:STOP", help="The seconds of a list to keep, such as 0:150.")
    ] = None,
    rest: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the other events here, to make a training pair.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the random choice of counts.")] = 0,
) -> None:
    """Remove detectors, counts or time from a full scan, and record what was done."""
    from sparsepet_clinical.cli.progress import progress_bars
    from sparsepet_clinical.pipeline.sparsify import sparsify as sparsify_scan
    from sparsepet_clinical.raw.cut import parse_window
    from sparsepet_clinical.raw.sparsify import Thinning

    thinning = Thinning(
        layout=layout or ("chessboard:1x1" if keep_fraction is None and window is None else "full"),
        keep_fraction=1 if keep_fraction is None else keep_fraction,
        window_s=None if window is None else parse_window(window),
        seed=seed,
    )
    with progress_bars() as progress:
        n_read, n_kept, *others = sparsify_scan(source, out, thinning, rest=rest, progress=progress)
    typer.echo(f"Kept {n_kept:,.0f} of {n_read:,.0f} events with the layout {thinning.layout}, in {out}")
    for n_events in others:
        typer.echo(f"Kept {n_events:,.0f} others, in {rest}")
