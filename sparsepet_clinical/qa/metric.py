"""A measured number with the limits that judge it."""

from dataclasses import asdict, dataclass


@dataclass(frozen=True, kw_only=True)
class Limits:
    """None means no limit on that side."""

    fail_below: float | None = None
    warn_below: float | None = None
    warn_above: float | None = None
    fail_above: float | None = None

    def __str__(self) -> str:
        stated = ((name, value) for name, value in asdict(self).items() if value is not None)
        return ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in stated)


@dataclass(frozen=True)
class Metric:
    """`meaning` is one sentence for a physicist. A value that is not finite fails."""

    name: str
    value: float
    unit: str
    meaning: str
    limits: Limits = Limits()
