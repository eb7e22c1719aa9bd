"""Which of a scan's events go into one part of it."""

from dataclasses import dataclass
from pathlib import Path

from sparsepet_clinical.tomography.layout import Layout


@dataclass(frozen=True)
class Cut:
    """Each event draws one number from 0 to 1, so parts whose `draws` or windows do not overlap share no event."""

    folder: Path
    window_s: tuple[float, float] | None = None
    draws: tuple[float, float] = (0.0, 1.0)
    layout: Layout | None = None

    @property
    def share(self) -> float:
        return self.draws[1] - self.draws[0]
