"""The QA summary as one picture, for a PACS viewer that shows no structured report.

It goes out while the result is held, so it shows none of the result's voxels.
"""

import textwrap
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from sparsepet_clinical.qa import wording
from sparsepet_clinical.qa.panels import Panel, Panels
from sparsepet_clinical.qa.pictures import SIDE_PX, VIEWS
from sparsepet_clinical.qa.record import QaRecord

_MARGIN, _GAP = 28, 12
_WIDTH = 2 * _MARGIN + 4 * SIDE_PX + 3 * _GAP
_MAX_HEIGHT = 3400
_MAX_REASONS, _MAX_NOTES, _MAX_FLAGGED, _MAX_PASSED, _MAX_LINES = 6, 4, 12, 45, 3
_COLOURS = {"pass": "#1d7a3c", "warn": "#9a6200", "fail": "#b3261e"}
_INK, _QUIET, _TICK, _PAPER = "#f2f2f2", "#b4b4b4", "#5fd07f", "#101010"
_COLUMNS = (_MARGIN + 84, 450, 660)


def draw_summary(record: QaRecord, panels: Panels) -> Image.Image:
    """Light on dark, as a reading room is. What does not fit is counted, and is in the structured report."""
    sheet = _Sheet()
    sheet.pen.rectangle((0, 0, _WIDTH, 84), _COLOURS[record.verdict])
    sheet.cell(f"QA {record.verdict.upper()}", _MARGIN, 330, 48, bold=True, y=12)
    sheet.cell(f"{record.result.description} ({record.plugin})", 330, _WIDTH, 24, y=30)
    sheet.y = 98
    sheet.paragraph(wording.status(record), 22, bold=True)
    for reasons, most, colour in ((record.reasons, _MAX_REASONS, _INK), (record.notes, _MAX_NOTES, _QUIET)):
        for reason in reasons[:most]:
            sheet.paragraph(f"• {reason}", 19, colour)
        sheet.more(len(reasons) - most)
    if panels.measured:
        _draw_panel(sheet, panels.measured)
    sheet.y += _GAP
    _draw_metrics(sheet, record)
    sheet.y += _GAP
    for text in (record.blind_spots, " ".join(wording.cautions(record)), f"Made by {wording.makers(record)}."):
        sheet.paragraph(text, 15, _QUIET)
    return sheet.picture.crop((0, 0, _WIDTH, sheet.y + _GAP))


class _Sheet:
    """A page that is filled from the top. `y` is where the next line goes."""

    def __init__(self) -> None:
        self.picture = Image.new("RGB", (_WIDTH, _MAX_HEIGHT), _PAPER)
        self.pen = ImageDraw.Draw(self.picture)
        self.y = 0

    def cell(
        self, text: str, left: int, right: int, size: int, colour: str = _INK, *, bold: bool = False, y: int = 0
    ) -> None:
        font, text = _font(size, bold), " ".join(text.split())[:200]
        while font.getlength(text) > right - left - _GAP:
            text = text[:-2] + "…"
        self.pen.text((left, y or self.y), text, colour, font)

    def paragraph(self, text: str, size: int, colour: str = _INK, *, bold: bool = False) -> None:
        n_characters = int((_WIDTH - 2 * _MARGIN) / (size * (0.62 if bold else 0.55)))
        for line in textwrap.wrap(text, n_characters, max_lines=_MAX_LINES, placeholder=" …"):
            self.cell(line, _MARGIN, _WIDTH, size, colour, bold=bold)
            self.y += round(1.3 * size)
        self.y += 5

    def more(self, n_left_out: int) -> None:
        if n_left_out > 0:
            self.paragraph(f"And {n_left_out} more, in the structured report.", 15, _QUIET)


def _draw_metrics(sheet: _Sheet, record: QaRecord) -> None:
    """A line for each that did not pass, and the rest in three columns, so that the sheet fits a viewport."""
    flagged = [metric for metric in wording.ranked(record) if metric.verdict != "pass"][:_MAX_FLAGGED]
    for metric in flagged:
        sheet.pen.rounded_rectangle((_MARGIN, sheet.y, _MARGIN + 68, sheet.y + 21), 4, _COLOURS[metric.verdict])
        sheet.cell(metric.verdict.upper(), _MARGIN + 8, _COLUMNS[0] + _GAP, 15, bold=True, y=sheet.y + 2)
        sheet.cell(metric.name, _COLUMNS[0], _COLUMNS[1], 18)
        sheet.cell(wording.value_text(metric), _COLUMNS[1], _COLUMNS[2], 18, bold=True)
        sheet.cell(wording.limits_text(metric), _COLUMNS[2], _WIDTH, 15, _QUIET, y=sheet.y + 2)
        sheet.y += 25
        sheet.paragraph(metric.meaning, 15, _QUIET)
    rest = [metric for metric in wording.ranked(record) if metric.verdict == "pass"][:_MAX_PASSED]
    n_rows, width = -(-len(rest) // 3), (_WIDTH - 2 * _MARGIN) // 3
    for index, metric in enumerate(rest):
        left, y = _MARGIN + index // n_rows * width, sheet.y + 6 + index % n_rows * 21
        sheet.cell("✓" * wording.is_judged(metric), left, left + 40, 15, _TICK, y=y)
        sheet.cell(metric.name, left + 18, left + 215, 14, _QUIET, y=y)
        sheet.cell(wording.value_text(metric), left + 207, left + width + _GAP, 14, y=y)
    sheet.y += 6 + n_rows * 21
    sheet.more(len(record.metrics) - len(flagged) - len(rest))


def _draw_panel(sheet: _Sheet, panel: Panel) -> None:
    sheet.y += _GAP
    key = ": blue for uptake removed and red for uptake added, on the measured image" * (len(panel.colours) > 2)
    sheet.paragraph(panel.title, 19, bold=True)
    sheet.paragraph(f"{panel.caption}{key}.", 15, _QUIET)
    top, height = sheet.y + 22, max(picture.height for picture in panel.pictures)
    for index, (view, picture) in enumerate(zip(VIEWS, panel.pictures, strict=True)):
        left = _MARGIN + index * (SIDE_PX + _GAP)
        sheet.cell(f"{view.title}  ← {view.left}  ↑ {view.top}", left, left + SIDE_PX, 15, _QUIET)
        sheet.pen.rectangle((left, top, left + SIDE_PX - 1, top + height - 1), "white")
        sheet.picture.paste(picture, (left + (SIDE_PX - picture.width) // 2, top + (height - picture.height) // 2))
    sheet.y = top + height


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    """Matplotlib's own font, found without the cost of importing it."""
    package = find_spec("matplotlib")
    assert package is not None and package.origin is not None
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    path = Path(package.origin).with_name("mpl-data") / "fonts/ttf" / name
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
