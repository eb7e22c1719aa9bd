"""What became of one input of a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sparsepet_clinical.qa.record import QaRecord


@dataclass(frozen=True)
class Outcome:
    """Either `folder` and `record`, or `error`, the one-line cause."""

    source: str
    folder: Path | None = None
    record: QaRecord | None = None
    skipped: bool = False
    error: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    """From a manifest: `case`, and the user's further columns."""
    plugin: str = ""
