"""How finished jobs are shown, and the exit status that they give."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from sparsepet_clinical.qa.record import QaRecord

EXIT_ERROR = 1
EXIT_HELD = 3


def print_table(rows: Iterable[Iterable[object]], *headings: str) -> None:
    """Print the cells as plain text. Where stdout is no terminal, a row stays on one line."""
    table = Table(box=None, show_header=bool(headings), pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    console = Console()
    if console.is_terminal:
        console.print(table)
        return
    console = Console(width=10_000)
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        print(line.rstrip())


def print_record(folder: Path, record: "QaRecord", *, metrics: bool = False) -> None:
    """The lines under a job's heading: why it did not pass, and where its report is."""
    if metrics:
        print_table(
            (f"  {m.name}", "not measured" if m.value is None else f"{m.value:.4g} {m.unit}", m.verdict)
            for m in record.metrics
        )
    for reason in record.reasons:
        print(f"  {reason}")
    for image in record.images:
        print(f"  {'Held' if image.held else image.purpose.capitalize()}: {folder / image.folder}")
    print(f"  Report: {folder / 'report.html'}", flush=True)
