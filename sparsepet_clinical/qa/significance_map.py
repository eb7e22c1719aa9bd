"""Where a result departs from the measured data."""

from dataclasses import dataclass

from sparsepet_clinical.imaging.volume import Volume


@dataclass(frozen=True, kw_only=True)
class Significance:
    """Signed `scores` on any grid: positive where the result has more uptake than was measured, 0 where untested.

    The reports mark those whose size is over `threshold`. They are shown only: a metric must carry them to the gate.
    """

    scores: Volume
    threshold: float
    meaning: str
