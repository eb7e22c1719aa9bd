"""`summary.md`, with its tables and plots, and the text that the command prints."""

from collections.abc import Sequence
from pathlib import Path

from sparsepet_sinogram.evaluation import tables
from sparsepet_sinogram.evaluation.level import Level
from sparsepet_sinogram.evaluation.plots import plots

SUMMARY_NAME = "summary.md"


def write_summary(levels: Sequence[Level], title: str, out: Path, *, with_plots: bool) -> None:
    lines = [f"# {title}", "", "All scans are simulated. Count levels are the prompts that a full ring would record."]
    for level in levels:
        lines += ["", f"## {_heading(level)}", *(line for note in _notes(level) for line in ("", note))]
        judged = level.judged
        for heading, table in {
            "Means; n counts the scans, lesions, planes or slices": tables.means(level),
            "Fifth percentiles": tables.fifth_percentiles(level),
            f"{judged.capitalize()} minus each method, paired by scan, with 95 % intervals": tables.differences(level),
            f"The paper's tests of {judged}, which take planes and pixels as independent": tables.paper_tests(level),
            "By anatomy": tables.by_anatomy(level),
        }.items():
            if len(table) > 1:
                rows = (table[0], ["---"] * len(table[0]), *table[1:])
                lines += ["", f"### {heading}", "", *(f"| {' | '.join(row)} |" for row in rows)]
        for name, figure in plots(level) if with_plots else ():
            figure.savefig(out / f"{level.name}-{name}.png")
            lines += ["", f"![{name}]({level.name}-{name}.png)"]
    (out / SUMMARY_NAME).write_text("\n".join(lines) + "\n", encoding="utf-8")
    (out / "scores.csv").write_text(tables.scores_csv(levels), encoding="utf-8", newline="")
    (out / "differences.csv").write_text(tables.differences_csv(levels), encoding="utf-8", newline="")


def printed(level: Level) -> str:
    """The means, in columns."""
    table = tables.means(level)
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    rows = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in table]
    return "\n".join([f"{_heading(level)}: means", *rows, *_notes(level)])


def _heading(level: Level) -> str:
    return f"{level.name} prompts, {len(level.records)} simulated scan(s)"


def _notes(level: Level) -> list[str]:
    """Those of the first scan that has any."""
    return next(([f"Scan {each.scan}: {note}" for note in each.notes] for each in level.records if each.notes), [])
