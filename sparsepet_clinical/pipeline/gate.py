"""Checking a plugin's result against the contract and against its metrics' limits."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.layout import is_reserved
from sparsepet_clinical.plugin.contract import PLAIN_NAME, Plugin
from sparsepet_clinical.plugin.result import Purpose, Result
from sparsepet_clinical.qa.limits import SiteLimits, contradiction
from sparsepet_clinical.qa.record import MetricEntry
from sparsepet_clinical.qa.verdict import Verdict, judge, worst


@dataclass(frozen=True)
class Judgement:
    """`reasons` are why the verdict is not `pass`, worst first. `metrics` carry the limits that were applied."""

    verdict: Verdict
    reasons: tuple[str, ...]
    metrics: tuple[MetricEntry, ...]


def gate(result: Result, warnings: Sequence[str], limits: SiteLimits, declared: Collection[str] = ()) -> Judgement:
    """`warnings` are the pipeline's own, and `declared` the names of the metrics that the plugin says it has."""
    metrics = [
        replace(m, limits=limits[m.name].applied_to(m.limits)) if m.name in limits else m for m in result.metrics
    ]
    findings = [judge(metric) for metric in metrics]
    for metric in metrics:
        if metric.name in limits and (clash := contradiction(metric.limits)):
            findings.append((Verdict.WARN, f"The site's limits on {metric.name} contradict the plugin's: {clash}."))
    returned = [metric.name for metric in metrics]
    for name in (name for name in sorted(limits) if name not in returned):
        if name in declared:
            findings.append((Verdict.WARN, f"The site limits {name}, which this job does not measure."))
        else:
            findings.append((Verdict.FAIL, f"The site limits {name}, which was not measured. {_known(name, returned)}"))
    findings += [(Verdict.WARN, warning) for warning in (*warnings, *result.warnings)]
    findings.sort(key=lambda finding: finding[0] is not Verdict.FAIL)
    return Judgement(
        worst(verdict for verdict, _ in findings),
        tuple(reason for _, reason in findings if reason),
        tuple(MetricEntry.of(metric, by_site=metric.name in limits) for metric in metrics),
    )


def check_limits(plugin: Plugin, limits: SiteLimits) -> None:
    """Refuse a limit on a metric that the plugin lacks. If it lists none, the gate fails each job for it."""
    for name in limits:
        if plugin.metric_names and name not in plugin.metric_names:
            raise InputError(f"qa.{plugin.name}: {name} is not a metric. {_known(name, plugin.metric_names)}")


def _known(name: str, names: Sequence[str]) -> str:
    close = get_close_matches(name, names, n=1)
    return f"Is {close[0]} meant?" if close else f"Known: {', '.join(names) or 'none'}."


def check_contract(plugin: str, result: Result) -> None:
    """Refuse a result that could not be published truthfully."""
    if breach := _breach(result):
        raise InputError(f"The plugin {plugin} broke its contract: {breach}.")


def _breach(result: Result) -> str | None:
    if sum(image.purpose is Purpose.RESULT for image in result.images) != 1:
        return "exactly one image must be the result"
    if len({image.name for image in result.images}) < len(result.images):
        return "two images have one name"
    for image in result.images:
        if not PLAIN_NAME.fullmatch(image.name):
            return "an image's name must be lower-case letters, digits and hyphens"
        if image.purpose is not Purpose.RESULT and is_reserved(image.name):
            return f"the name {image.name} is reserved"
        if image.learned and image.purpose is Purpose.FALLBACK:
            return f"the fallback {image.name} was made by a model"
        if image.learned and result.model is None:
            return f"{image.name} is learned, but the result names no model"
        if image.times and len(image.times) != len(image.volume.values):
            return f"{image.name} has {len(image.volume.values)} slices, but times for {len(image.times)}"
        if not np.isfinite(image.volume.values).all():
            return f"{image.name} has voxels that are not finite"
    if (found := result.significance) and not (found.threshold > 0 and found.scores.values.ndim == 3):
        return "a significance map needs three axes and a positive threshold"
    return None
