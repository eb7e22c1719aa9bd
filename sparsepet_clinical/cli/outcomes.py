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
    from sparsepet_clinical.qa.wording import is_judged, status, value_text

    if metrics:
        print_table((f"  {m.name}", value_text(m), m.verdict if is_judged(m) else "") for m in record.metrics)
    if record.release:
        print(f"  {status(record)}")
    for reason in record.reasons:
        print(f"  {reason}")
    for side in ("before", "after"):
        if scores := getattr(record.reference, side, None):
            psnr = "infinite" if scores.psnr_db is None else f"{scores.psnr_db:.2f} dB"
            print(f"  Against the reference, {side}: SSIM {scores.ssim:.4f}, PSNR {psnr}")
    for image in record.images:
        print(f"  {'Held' if image.held else image.purpose.capitalize()}: {folder / image.folder}")
    print(f"  Report: {folder / 'report.html'}", flush=True)
