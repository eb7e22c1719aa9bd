"""`process`: run jobs on files."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sparsepet_clinical.cli.kinds import KindOption, parse_kinds
from sparsepet_clinical.cli.options import OutOption, SetOption, parse_assignments


def process(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT", help="Folders, files and zips.")],
    out: OutOption,
    plugin: Annotated[str | None, typer.Option(metavar="NAME", help="Run this plugin only.")] = None,
    assignments: SetOption = None,
    kind: KindOption = None,
) -> None:
    """Process DICOM series and raw PET files.

    Each job gets a folder under DIR, and is skipped if it has one already. The exit status is 0 if all jobs
    succeeded, 3 if a result was held, and 1 after an error.
    """
    from sparsepet_clinical.cli.outcomes import EXIT_ERROR, EXIT_HELD, print_record
    from sparsepet_clinical.cli.progress import progress_bars
    from sparsepet_clinical.pipeline.batch import process_each

    failed = held = False
    with progress_bars() as progress:
        for outcome in process_each(inputs, out, plugin, parse_assignments(assignments), parse_kinds(kind), progress):
            if outcome.record is None or outcome.folder is None:
                failed = True
                print(f"Error: {outcome.source}: {outcome.error}", file=sys.stderr)
                continue
            held |= outcome.record.verdict == "fail"
            skipped = " (skipped: finished earlier)" if outcome.skipped else ""
            print(f"{outcome.source}: {outcome.record.plugin}, QA {outcome.record.verdict}{skipped}")
            print_record(outcome.folder, outcome.record)
    raise typer.Exit(EXIT_ERROR if failed else EXIT_HELD if held else 0)
