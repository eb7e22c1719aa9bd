"""A measured number with the limits that judge it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Limits:
    """None means no limit on that side."""

    fail_below: float | None = None
    warn_below: float | None = None
    warn_above: float | None = None
    fail_above: float | None = None


@dataclass(frozen=True)
class Metric:
    """`meaning` is one sentence for a physicist. A value that is not finite fails."""

    name: str
    value: float
    unit: str
    meaning: str
    limits: Limits = Limits()
