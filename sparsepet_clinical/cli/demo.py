"""`demo`: the whole path, on simulated data."""

from pathlib import Path
from typing import Annotated

import typer

from sparsepet_clinical.cli.options import OutOption


def demo(
    out: OutOption = Path("demo-output"),
    full: Annotated[bool, typer.Option("--full", help="Use the scanner's whole geometry, which takes longer.")] = False,
    plugin: Annotated[str | None, typer.Option(metavar="NAME", help="Show this plugin only.")] = None,
) -> None:
    """Send simulated studies through a node on this machine.

    Needs no data and no network.
    """
    from sparsepet_clinical.cli.outcomes import EXIT_HELD, print_record
    from sparsepet_clinical.cli.progress import progress_bars
    from sparsepet_clinical.demo.round_trip import run_demo

    held = False
    with progress_bars() as progress:
        for trip in run_demo(out, plugin, full, progress):
            held |= trip.record.verdict == "fail"
            print(f"{trip.record.plugin} on a simulated study: QA {trip.record.verdict}")
            print(f"  DICOM objects sent to the node: {trip.n_sent}; received by the stand-in PACS: {trip.n_received}")
            if trip.n_before_acceptance is not None:
                print(f"  {trip.n_before_acceptance} came at once, while the node held the learned image for `accept`.")
            print_record(trip.folder, trip.record, metrics=True)
    raise typer.Exit(EXIT_HELD if held else 0)
