"""A job's inputs are one mapping, in which a role's further beds stand as `emission.2`, `emission.3` and so on."""

from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from typing import TypeVar

T = TypeVar("T")


def in_slots(role: str, series: Sequence[T]) -> dict[str, T]:
    return {_slot(role, n): one for n, one in enumerate(series, 1)}


def filling(role: str, inputs: Mapping[str, T]) -> list[T]:
    """All that fills the role, the earliest first."""
    return [inputs[slot] for slot in takewhile(inputs.__contains__, (_slot(role, n) for n in count(1)))]


def _slot(role: str, n: int) -> str:
    return role if n == 1 else f"{role}.{n}"
