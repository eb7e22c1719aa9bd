"""The summary's tables, as rows of text, and its CSV files."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from sparsepet_sinogram.evaluation.level import Level
from sparsepet_sinogram.evaluation.methods import FULL_RING
from sparsepet_sinogram.evaluation.similarity import DOMAINS
from sparsepet_sinogram.evaluation.statistics import correlation, fisher_test, mann_whitney
from sparsepet_sinogram.evaluation.truth import CONTRAST

Table = list[list[str]]
"""The headings, and then the rows."""


def _number(value: float, measure: str, sign: str = "") -> str:
    return format(value, sign + (".2f" if "spots" in measure else ".4f" if measure == "bias" else ".3f"))


def _statistic(level: Level, measures: Iterable[str], how: Callable[[list[float]], float]) -> Table:
    table = [["", "n", *level.methods]]
    for measure in measures:
        columns = [level.values(method, measure) for method in level.methods]
        cells = [_number(how(values), measure) if values else "" for values in columns]
        table.append([measure, str(max(map(len, columns))), *cells])
    return table


def means(level: Level) -> Table:
    return _statistic(level, level.measures, np.mean)


def fifth_percentiles(level: Level) -> Table:
    measures = [measure for measure in level.measures if CONTRAST in measure]
    return _statistic(level, measures, lambda values: float(np.percentile(values, 5)))


def differences(level: Level) -> Table:
    rows: dict[str, dict[str, str]] = {}
    for measure, other, n_scans, mean, low, high in level.differences():
        interval = "" if math.isnan(low) else f" ({_number(low, measure, '+')} to {_number(high, measure, '+')})"
        rows.setdefault(measure, {"scans": str(n_scans)})[other] = _number(mean, measure, "+") + interval
    columns = ["scans", *level.others]
    return [["", *columns], *([measure, *(row.get(key, "") for key in columns)] for measure, row in rows.items())]


def paper_tests(level: Level) -> Table:
    table = [["", "against", "test", "statistic", "p"]]

    def add(measure: str, other: str, test: str, statistic: str, p: float) -> None:
        table.append([measure, other, test, statistic, "< 0.001" if p < 0.001 else f"{p:.3f}"])

    for domain in DOMAINS:
        scans = level.pixels(domain)
        for other in level.others:
            for measure in (f"{domain} SSIM", f"{domain} MAE"):
                if (first := level.values(level.judged, measure)) and (second := level.values(other, measure)):
                    u, p = mann_whitney(first, second)
                    add(measure, other, "Mann-Whitney", f"U = {u:.0f} of {len(first) * len(second)}", p)
            if scans and {level.judged, other} <= scans[0].keys() - {FULL_RING}:
                original, *found = (
                    np.concatenate([s[name] for s in scans]) for name in (FULL_RING, level.judged, other)
                )
                ours, theirs = (correlation(each, original) for each in found)
                z, p = fisher_test(ours, theirs, len(original))
                add(f"{domain} correlation", other, "Fisher's Z", f"r = {ours:.4f} and {theirs:.4f}, z = {z:.1f}", p)
    return table


def by_anatomy(level: Level) -> Table:
    measures = [name for name in level.measures if name.startswith(("NRMSE", "bias", "false", "lesion"))]
    table = [["anatomy", "scans", "method", *measures]]
    for anatomy in dict.fromkeys(record.anatomy for record in level.records):
        part = Level(level.out, [record for record in level.records if record.anatomy == anatomy])
        _, _, *columns = zip(*_statistic(part, measures, np.mean), strict=True)
        table += [[anatomy, str(len(part.records)), *column] for column in columns]
    return table


def scores_csv(levels: Sequence[Level]) -> str:
    rows = (
        [record.scan, method, measure, f"{value:.5f}", f"{record.prompts:.0f}", record.anatomy]
        for level in levels
        for record in level.records
        for method, measures in record.scores.items()
        for measure, values in measures.items()
        for value in values
    )
    return _csv(["scan", "method", "measure", "value", "prompts", "anatomy"], rows)


def differences_csv(levels: Sequence[Level]) -> str:
    rows = (
        [f"{level.records[0].prompts:.0f}", measure, level.judged, other, n_scans]
        + ["" if math.isnan(value) else f"{value:.5f}" for value in interval]
        for level in levels
        for measure, other, n_scans, *interval in level.differences()
    )
    return _csv(["prompts", "measure", "method", "minus", "scans", "mean", "low", "high"], rows)


def _csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([headings, *rows])
    return text.getvalue()
