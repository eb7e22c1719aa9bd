"""Applying limits to metrics."""

import math
from collections.abc import Iterable
from dataclasses import astuple
from enum import StrEnum

from sparsepet_clinical.qa.metric import Metric


class Verdict(StrEnum):
    """From best to worst."""

    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"


def quantity(value: float, unit: str = "") -> str:
    """A number as the reports show it."""
    return f"{value:{',.0f' if 1e4 <= abs(value) < 1e12 else '.4g'}} {unit}".rstrip()


def judge(metric: Metric) -> tuple[Verdict, str | None]:
    """The metric's verdict and, unless it passes, a sentence that says why. A value on a limit is within it."""
    if not math.isfinite(metric.value):
        return Verdict.FAIL, f"{metric.name} could not be measured."
    limits = metric.limits
    if any(limit is not None and math.isnan(limit) for limit in astuple(limits)):
        return Verdict.FAIL, f"A limit of {metric.name} is not a number."
    found = f"{metric.name} is {quantity(metric.value, metric.unit)}"
    for verdict, low, high in (
        (Verdict.FAIL, limits.fail_below, limits.fail_above),
        (Verdict.WARN, limits.warn_below, limits.warn_above),
    ):
        if low is not None and metric.value < low:
            return verdict, f"{found}, below the {verdict} limit of {quantity(low)}."
        if high is not None and metric.value > high:
            return verdict, f"{found}, above the {verdict} limit of {quantity(high)}."
    return Verdict.PASS, None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """`PASS` if there are none."""
    return max(verdicts, key=list(Verdict).index, default=Verdict.PASS)
