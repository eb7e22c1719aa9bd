"""Which of a scan's events go into each part of it."""

import math
from dataclasses import dataclass

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.layout import Layout


@dataclass(frozen=True)
class Cut:
    """Each event draws one number from 0 to 1, so parts whose `draws` or windows do not overlap share no event."""

    window_s: tuple[float, float] | None = None
    draws: tuple[float, float] = (0.0, 1.0)
    layout: Layout | None = None

    @property
    def share(self) -> float:
        return self.draws[1] - self.draws[0]

    def rest(self, duration_s: float) -> "Cut":
        """The other events of its window, or if it has them all, the other time. Every crystal is kept."""
        if self.share < 1:
            return Cut(self.window_s, (self.draws[1], 1.0))
        start_s, stop_s = self.window_s or (0, duration_s)
        if start_s > 0 and stop_s < duration_s:
            raise InputError(
                f"The rest of the window {start_s:g}:{stop_s:g} s would be in two pieces. Let the window begin at 0 "
                f"or end at {duration_s:g}, or use --keep-fraction."
            )
        if start_s <= 0 and stop_s >= duration_s:
            raise InputError("Nothing is left for --rest. Give --keep-fraction below 1, or a shorter --window.")
        return Cut((0, start_s) if start_s else (stop_s, duration_s))


def parse_window(text: str) -> tuple[float, float]:
    """`START:STOP` in seconds. Without a STOP it ends at infinity."""
    try:
        start, stop = text.split(":")
        start_s, stop_s = float(start.strip() or 0), float(stop.strip() or math.inf)
    except ValueError:
        start_s = stop_s = 0
    if not 0 <= start_s < stop_s:
        raise InputError(f"The window {text[:40]!r} must be START:STOP in seconds, such as 0:150, 150: or 7.5:60.")
    return start_s, stop_s
