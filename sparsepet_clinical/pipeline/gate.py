"""Checking a plugin's result against the contract and against its metrics' limits."""

from collections.abc import Sequence

import numpy as np

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.layout import is_reserved
from sparsepet_clinical.plugin.contract import PLAIN_NAME
from sparsepet_clinical.plugin.result import Purpose, Result
from sparsepet_clinical.qa.verdict import Verdict, judge, worst


def gate(result: Result, warnings: Sequence[str]) -> tuple[Verdict, tuple[str, ...]]:
    """The verdict and its reasons, worst first. `warnings` are the pipeline's own."""
    findings = [judge(metric) for metric in result.metrics]
    findings += [(Verdict.WARN, warning) for warning in (*warnings, *result.warnings)]
    findings.sort(key=lambda finding: finding[0] is not Verdict.FAIL)
    return worst(verdict for verdict, _ in findings), tuple(reason for _, reason in findings if reason)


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
        if not np.isfinite(image.volume.values).all():
            return f"{image.name} has voxels that are not finite"
    return None
