"""`process`: run jobs on files."""

import sys
from contextlib import closing
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import typer

from sparsepet_clinical.cli.kinds import KindOption, parse_kinds
from sparsepet_clinical.cli.options import OutOption, SetOption, parse_assignments


def process(
    out: OutOption,
    inputs: Annotated[list[Path] | None, typer.Argument(metavar="INPUT...", help="Folders, files and zips.")] = None,
    plugin: Annotated[str | None, typer.Option(metavar="NAME", help="Run this plugin only.")] = None,
    assignments: SetOption = None,
    kind: KindOption = None,
    limits: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The site's QA limits: TOML with [qa.PLUGIN] tables.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A true image to score against: DICOM PET or NIfTI.")
    ] = None,
    manifest: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="In place of INPUT: the columns case, pet, mr, reference and region:NAME."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run the jobs on this Dask cluster, which must share INPUT and DIR."),
    ] = None,
    cluster: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="certificate, key, ca, memory_mb, gpu or wait_s. May be repeated."),
    ] = None,
) -> None:
    """Process DICOM series and raw PET files.

    Each job gets a folder under DIR, and is skipped if it has one already. DIR/batch.csv lists them all. The exit
    status is 0 if all jobs succeeded, 3 if a result was held, and 1 after an error.
    """
    if not inputs and not manifest:
        raise typer.BadParameter("Give INPUT or --manifest.")

    from sparsepet_clinical.cli.outcomes import EXIT_ERROR, EXIT_HELD, print_record
    from sparsepet_clinical.cli.progress import progress_bars
    from sparsepet_clinical.pipeline.batch import Batch, process_each
    from sparsepet_clinical.pipeline.table import TABLE_NAME

    batch = Batch(
        paths=inputs or [],
        out=out,
        plugin=plugin,
        settings=parse_assignments(assignments),
        kinds=parse_kinds(kind),
        limits=limits,
        reference=reference,
        manifest=manifest,
        scheduler=scheduler,
        cluster=parse_assignments(cluster, "--cluster"),
    )
    if isinstance(sys.stdout, TextIOWrapper):  # A label that the terminal cannot show must not end the batch.
        sys.stdout.reconfigure(errors="backslashreplace")
    failed = held = False
    with progress_bars() as progress, closing(process_each(batch, progress)) as outcomes:
        for outcome in outcomes:
            title = f"Case {outcome.labels['case']!r}" if outcome.labels else outcome.source
            if outcome.record is None or outcome.folder is None:
                failed = True
                print(f"Error: {title}: {outcome.error}", file=sys.stderr)
                continue
            held |= outcome.record.result.held
            skipped = " (skipped: finished earlier)" if outcome.skipped else ""
            print(f"{title}: {outcome.record.plugin}, QA {outcome.record.verdict}{skipped}")
            print_record(outcome.folder, outcome.record)
    print(f"Table: {out / TABLE_NAME}")
    if held:
        print("To use a held result all the same: sparsepet-clinical release JOB_FOLDER --reason TEXT")
    raise typer.Exit(EXIT_ERROR if failed else EXIT_HELD if held else 0)
