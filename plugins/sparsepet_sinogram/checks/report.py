"""What the checks of a bed position found, and how several beds' findings become one job's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from PIL.Image import Image

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Metric, Significance

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass
class Report:
    metrics: list[Metric] = field(default_factory=list)
    figures: dict[str, "Image | Figure"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    significance: Significance | None = None
    """Its scores are in the scanner's axes."""


def merged(reports: Sequence[Report]) -> Report:
    """Each metric is that of its worst bed, and what concerns only some beds says which. Significance is left out."""
    if len(reports) == 1:
        return replace(reports[0], significance=None)
    worst: dict[str, Metric] = {}
    for number, report in enumerate(reports, 1):
        for metric in report.metrics:
            if metric.name not in worst or _badness(metric) > _badness(worst[metric.name]):
                worst[metric.name] = replace(metric, meaning=f"{metric.meaning} This is the worst bed's: {number}.")
    return Report(
        list(worst.values()),
        {f"{title}, bed {n}": each for n, report in enumerate(reports, 1) for title, each in report.figures.items()},
        _by_bed([report.notes for report in reports]),
        _by_bed([report.warnings for report in reports]),
    )


def _badness(metric: Metric) -> tuple[int, float]:
    """Limits can differ from bed to bed, so the verdict comes before the value."""
    limits = metric.limits
    more_is_better = limits.warn_below is not None and limits.warn_above is None
    return list(api.Verdict).index(api.judge(metric)[0]), -metric.value if more_is_better else abs(metric.value)


def _by_bed(texts: Sequence[Sequence[str]]) -> list[str]:
    lines = []
    for text in dict.fromkeys(text for own in texts for text in own):
        beds = [str(number) for number, own in enumerate(texts, 1) if text in own]
        lines.append(text if len(beds) == len(texts) else f"Bed{'s' * (len(beds) > 1)} {', '.join(beds)}: {text}")
    return lines
