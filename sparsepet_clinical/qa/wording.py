"""What every report says in the same words."""

from sparsepet_clinical.qa.metric import Limits
from sparsepet_clinical.qa.record import MetricEntry, QaRecord
from sparsepet_clinical.qa.verdict import Verdict, quantity

BLIND_SPOTS = (
    "QA compares the result with the measured data, so it cannot see what is wrong with both: a wrong norm, "
    "attenuation map (mu-map) or calibration. A change too small to stand out from the noise also goes unseen."
)
UNVERIFIED = (
    "The orientation is unverified: the image may be mirrored, turned or shifted, so it has a frame of reference of "
    "its own."
)
UNCALIBRATED = f"{UNVERIFIED} Commission the scanner with `calibrate`, and give that record as the setting calibration."


def status(record: QaRecord) -> str:
    """What the verdict means for the reader."""
    if released := record.release:
        return f"Released by {released.operator} at {released.time:%Y-%m-%d %H:%M} UTC. Reason: {released.reason}"
    is_unverified = record.orientation == "unverified"
    if record.verdict is Verdict.FAIL:
        fallbacks = (f' "{i.description}" is not held.' for i in record.images if i.purpose == "fallback")
        return "The result is held, unless an operator releases it." + "".join(() if is_unverified else fallbacks)
    if is_unverified:
        return "The image may be mirrored or shifted. Read the warnings before you use the result."
    if record.verdict is Verdict.WARN:
        return "Read the warnings before you use the result."
    if any(map(is_judged, record.metrics)):
        return "Every check is within its limits."
    return "No metric has a limit, so nothing was checked."


def meaning_of(reason: str, record: QaRecord) -> str:
    """That of the metric which `reason` is about, if any."""
    return next((metric.meaning for metric in record.metrics if reason.startswith(f"{metric.name} ")), "")


def cautions(record: QaRecord) -> list[str]:
    """What holds whatever the verdict."""
    said = [record.notice]
    if record.model and record.model.trained_on_simulation:
        said.append("The model was trained on simulation.")
    if not record.identified:
        said.append("The input named no patient.")
    if record.replaces:
        said.append(f"This result replaces series {record.replaces}.")
    return said


def makers(record: QaRecord) -> str:
    model = f", model {record.model.name} (SHA-256 {record.model.sha256})" if record.model else ""
    return f"{record.plugin} {record.plugin_version} in sparsepet-clinical {record.software_version}{model}"


def is_judged(metric: MetricEntry) -> bool:
    """One without limits only informs, and is not shown as having passed."""
    return metric.limits != Limits() or metric.verdict is not Verdict.PASS


def ranked(record: QaRecord) -> list[MetricEntry]:
    """The worst first, and those that only inform last."""
    return sorted(record.metrics, key=lambda metric: (-list(Verdict).index(metric.verdict), not is_judged(metric)))


def value_text(metric: MetricEntry) -> str:
    return "not measured" if metric.value is None else quantity(metric.value, metric.unit)


def limits_text(metric: MetricEntry) -> str:
    """As `warn outside -2 to 2, fail above 5`."""
    limits, parts = metric.limits, []
    for name, low, high in (
        ("warn", limits.warn_below, limits.warn_above),
        ("fail", limits.fail_below, limits.fail_above),
    ):
        if low is not None and high is not None:
            parts.append(f"{name} outside {quantity(low)} to {quantity(high)}")
        elif low is not None:
            parts.append(f"{name} below {quantity(low)}")
        elif high is not None:
            parts.append(f"{name} above {quantity(high)}")
    return ", ".join(parts) + (f"{'' if parts else 'none'} (set by the site)" if metric.limits_by_site else "")
