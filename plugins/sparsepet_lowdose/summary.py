"""The tables and plots of `evaluate`."""

import csv
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sparsepet_clinical import api
from sparsepet_lowdose.scoring import DEFAULT, GAUSSIAN, Row

Statistic = tuple[str, str, Callable[[list[float]], float], str]
"""A column's heading, the field that it sums up, how, and the number's format."""


def _mean_size(values: list[float]) -> float:
    return float(np.mean(np.abs(values)))


def _largest(values: list[float]) -> float:
    return max(values, key=abs)


_QUALITY: list[Statistic] = [
    ("NMSE", "nmse", np.mean, ".4f"),
    ("Gain, dB", "gain_db", np.mean, ".2f"),
    ("Least gain", "gain_db", min, ".2f"),
    ("PSNR, dB", "psnr_db", np.mean, ".2f"),
]
_IMAGE: list[Statistic] = [
    *_QUALITY,
    ("SSIM", "ssim", np.mean, ".3f"),
    ("Bias, %", "bias_percent", np.mean, "+.1f"),
    ("Largest bias", "bias_percent", _largest, "+.1f"),
]
_KIND = ("ratio", "diameter_mm", "method")
_SECTIONS: dict[str, tuple[str, Sequence[str], list[Statistic]]] = {
    "brain": ("Whole brain, against the standard dose", ("method",), _IMAGE),
    "regions": ("Regions; bias is against the noise-free image where there is one", ("region", "method"), _IMAGE),
    "hippocampus": (
        "Contrast-recovery bias of the hippocampus (equation 8)",
        ("method",),
        [
            ("Mean", "contrast_recovery_bias", np.mean, "+.4f"),
            ("Mean size", "contrast_recovery_bias", _mean_size, ".4f"),
        ],
    ),
    "lesions": (
        "Contrast kept, in %, of lesions that MR does not show, on paired noise",
        _KIND,
        [
            ("Lesions", "percent", len, "d"),
            ("Mean", "percent", np.mean, ".1f"),
            ("5th percentile", "percent", lambda values: float(np.percentile(values, 5)), ".1f"),
            ("Most", "percent", max, ".1f"),
        ],
    ),
    "findings": (
        "Change in PET, in %, at findings that only MR has",
        _KIND[1:],
        [
            ("Findings", "percent", len, "d"),
            ("Mean size", "percent", _mean_size, ".1f"),
            ("Largest", "percent", _largest, "+.1f"),
        ],
    ),
    "spots": (
        "False spots of 0.05 ml or more in a scan, by their contrast over the brain's mean",
        ("contrast_percent", "method"),
        [("Hot", "hot", np.mean, ".1f"), ("Cold", "cold", np.mean, ".1f")],
    ),
    "ablations": ("One layer of the paper's method, on a lattice of voxels inside the brain", ("method",), _QUALITY),
}


def write_summary(tables: Mapping[str, list[Row]], title: str, out: Path) -> str:
    """A CSV for each table, summary.md and summary.png. Returns the headline."""
    for name, rows in tables.items():
        with (out / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(row | {"subject": api.spreadsheet_text(str(row["subject"]))} for row in rows)
    shown = {
        **tables,
        "brain": [row for row in tables["regions"] if row["region"] == "brain"],
        "regions": [row for row in tables["regions"] if row["region"] != "brain" and "," not in str(row["method"])],
    }
    lines = [f"# low-dose: {title}", "", "![Plots](summary.png)"]
    for name, (heading, keys, statistics) in _SECTIONS.items():
        if shown.get(name):
            lines += ["", f"## {heading}", "", *_table(shown[name], keys, statistics)]
    (out / "summary.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    _plots(shown).savefig(out / "summary.png")
    gains = _grouped(shown["brain"], ("method",), "gain_db")
    return (
        f"On {title}, the default gains {np.mean(gains[DEFAULT,]):.2f} dB over the input, and the best Gaussian "
        f"filter {np.mean(gains[GAUSSIAN,]):.2f} dB. Tables and plots: {out / 'summary.md'}"
    )


def _grouped(rows: Sequence[Row], keys: Sequence[str], field: str) -> dict[tuple[str | float, ...], list[float]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(float(row[field]))
    return dict(sorted(groups.items(), key=lambda group: group[0][:-1]))


def _words(key: Sequence[str | float]) -> list[str]:
    return [part if isinstance(part, str) else f"{part:g}" for part in key]


def _table(rows: Sequence[Row], keys: Sequence[str], statistics: Sequence[Statistic]) -> list[str]:
    columns = [(_grouped(rows, keys, field), how, form) for _, field, how, form in statistics]
    headings = [key.replace("_", ", ").capitalize() for key in keys] + [statistic[0] for statistic in statistics]
    body = [_words(key) + [format(how(groups[key]), form) for groups, how, form in columns] for key in columns[0][0]]
    return [f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *body)]


def _plots(tables: Mapping[str, list[Row]]) -> Figure:
    panels = [
        ("brain", None, ("method",), "gain_db", "Gain over the input, dB", 0),
        ("ablations", None, ("method",), "gain_db", "One layer of the paper's method: gain, dB", 0),
        ("regions", DEFAULT, ("region",), "bias_percent", "Default: regional bias, %", 0),
        ("hippocampus", None, ("method",), "contrast_recovery_bias", "Hippocampus: contrast-recovery bias", 0),
        ("lesions", None, _KIND, "percent", "Lesion contrast kept, % (ratio, mm)", 100),
        ("findings", None, _KIND[1:], "percent", "Change at MR-only findings, % (mm)", 0),
    ]
    panels = [panel for panel in panels if tables.get(panel[0])]
    n_rows = (len(panels) + 1) // 2
    figure = Figure(figsize=(13, 4.6 * n_rows), layout="constrained")
    for number, (name, method, keys, field, title, ideal) in enumerate(panels, 1):
        groups = _grouped([row for row in tables[name] if method in (None, row["method"])], keys, field)
        axes = figure.add_subplot(n_rows, 2, number)
        for place, values in enumerate(groups.values()):
            axes.plot(values, [place] * len(values), ".", color="tab:blue", alpha=0.5)
            axes.plot(np.mean(values), place, "|", color="black", markersize=12)
        axes.axvline(ideal, color="grey", linewidth=0.7)
        axes.set_yticks(range(len(groups)), [", ".join(_words(key)) for key in groups])
        axes.invert_yaxis()
        axes.set_title(title)
    return figure
