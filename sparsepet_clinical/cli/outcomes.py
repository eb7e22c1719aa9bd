"""How finished jobs are shown, and the exit status that they give."""

import re
import sys
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sparsepet_clinical.qa.record import QaRecord

EXIT_ERROR = 1
EXIT_HELD = 3

_MOST_ROWS_WRAPPED = 200
"""Wrapping takes a millisecond or two a row."""
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_table(rows: Iterable[Iterable[object]], *headings: str) -> None:
    """Print the cells as plain text. A row stays on one line, but for a short table on a terminal."""
    cells = [[_CONTROL.sub(" ", "" if cell is None else str(cell)) for cell in row] for row in rows]
    if sys.stdout.isatty() and len(cells) <= _MOST_ROWS_WRAPPED:
        _print_wrapped(cells, headings)
        return
    lines = [list(headings)] * bool(headings) + cells
    widths = [max(map(len, column)) for column in zip_longest(*lines, fillvalue="")]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _print_wrapped(cells: list[list[str]], headings: tuple[str, ...]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=bool(headings), pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)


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
