"""The images of one subject, as they were scanned."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sparsepet_clinical.api import Volume

MR_CHANNELS = ("t1", "fa", "md")


@dataclass(frozen=True, eq=False)
class Study:
    """`mr` holds any of `MR_CHANNELS`, each on a grid of its own."""

    low: Volume
    mr: Mapping[str, Volume] = field(default_factory=dict)
