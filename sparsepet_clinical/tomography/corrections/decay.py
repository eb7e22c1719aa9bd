"""From the counts of a frame to the decays a second at a reference time."""

import math
from datetime import datetime

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.scan_info import ScanInfo


def unknown_for_decay(info: ScanInfo) -> list[str]:
    """What `rate_per_count` needs and `info` lacks."""
    needed = {
        "start": info.start,
        "duration": info.duration_s,
        "half-life": info.half_life_s,
        "branching fraction": info.branching_fraction,
    }
    return [name for name, value in needed.items() if not value]


def decay_factor(info: ScanInfo, reference: datetime) -> float:
    """The activity at `reference` over the mean activity during the frame."""
    if not (info.start and info.duration_s and info.half_life_s):
        raise _lacking(info)
    rate = math.log(2) / info.half_life_s
    n_lifetimes = rate * (info.start - reference).total_seconds()
    if abs(n_lifetimes) > 20:
        raise InputError(f"The scan began {n_lifetimes / math.log(2):.0f} half-lives from its decay reference.")
    return math.exp(n_lifetimes) * rate * info.duration_s / -math.expm1(-rate * info.duration_s)


def rate_per_count(info: ScanInfo, reference: datetime) -> float:
    """What an image is multiplied by to be proportional to the activity at `reference`, whatever its frame."""
    if not (info.duration_s and info.branching_fraction):
        raise _lacking(info)
    return decay_factor(info, reference) / (info.duration_s * info.branching_fraction * info.kept_fraction)


def _lacking(info: ScanInfo) -> InputError:
    return InputError(
        f"Decay cannot be corrected: the raw data does not give its {', '.join(unknown_for_decay(info))}."
    )
