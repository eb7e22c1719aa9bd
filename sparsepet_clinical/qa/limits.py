"""A site's changes to the limits that a plugin gives its metrics."""

import math
from dataclasses import asdict, replace
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from sparsepet_clinical.qa.metric import Limits


def _number_or_none(value: object) -> object:
    if value is None or value == "none":
        return value
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError('a limit is a finite number without quotes, or "none"')
    return float(value)


_Side = Annotated[float | Literal["none"] | None, BeforeValidator(_number_or_none)]


class LimitChange(BaseModel):
    """A side that is left out keeps the plugin's limit, and "none" removes it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    fail_below: _Side = None
    warn_below: _Side = None
    warn_above: _Side = None
    fail_above: _Side = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.sides:
            raise ValueError(f"give at least one of {', '.join(type(self).model_fields)}")
        if clash := contradiction(self.applied_to(Limits())):
            raise ValueError(clash)
        return self

    @property
    def sides(self) -> dict[str, float | None]:
        """Those that it changes."""
        return {side: None if value == "none" else value for side, value in self if value is not None}

    def applied_to(self, default: Limits) -> Limits:
        """A default warn limit that a tighter fail limit has overtaken is dropped."""
        limits = replace(default, **self.sides)
        for warn, fail, sign in (("warn_below", "fail_below", -1), ("warn_above", "fail_above", 1)):
            warning, failing = getattr(limits, warn), self.sides.get(fail)
            if warn not in self.sides and None not in (warning, failing) and sign * (warning - failing) > 0:
                limits = replace(limits, **{warn: None})
        return limits


SiteLimits = dict[str, LimitChange]
"""One plugin's, by the metric's name."""


def contradiction(limits: Limits) -> str | None:
    """The first two limits that are out of order, in words."""
    stated = [(side, value) for side, value in asdict(limits).items() if value is not None]
    for (low_side, low), (high_side, high) in combinations(stated, 2):
        if low > high:
            return f"{low_side} ({low:g}) must not exceed {high_side} ({high:g})"
    return None
