"""The outcome of one check."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sparsepet_clinical.pipeline.failure import explain


@dataclass(frozen=True)
class Finding:
    """`fail` means that something will not work, and `warn` that somebody should look."""

    level: Literal["ok", "warn", "fail"]
    subject: str
    text: str


def guarded(subject: str, check: Iterator[Finding]) -> Iterator[Finding]:
    """The check's findings. One that raises has failed, and the other checks still run."""
    try:
        yield from check
    except Exception as error:
        yield Finding("fail", subject, explain(error))
