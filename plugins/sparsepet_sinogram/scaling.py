"""Bringing a scan's bed positions to one scale and one decay reference: Bq/ml, where the calibration allows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from sparsepet_clinical import api
from sparsepet_clinical.plugin import SliceTime


@dataclass(frozen=True)
class Scaling:
    """`factors` has what each bed's image is multiplied by. Decay is corrected only where there is a `reference`."""

    factors: list[float]
    units: api.Units = api.Units.PROPORTIONAL_COUNTS
    reference: datetime | None = None
    warnings: tuple[str, ...] = ()

    def time_of(self, bed: api.ScanInfo) -> SliceTime | None:
        if not (bed.start and bed.duration_s):
            return None
        return SliceTime(bed.start, bed.duration_s, api.decay_factor(bed, self.reference) if self.reference else None)


def clock_fault(beds: Sequence[api.ScanInfo]) -> str | None:
    """Why the beds' start times cannot be those of their frames, as when each states the study's."""
    if len({bed.in_utc for bed in beds}) > 1:
        return "Some beds give their start in UTC and others in local time, so none is trusted."
    frames = sorted((bed.start, bed.duration_s or 0) for bed in beds if bed.start)
    if any((later - start).total_seconds() <= duration_s / 2 for (start, duration_s), (later, _) in pairwise(frames)):
        return "By their headers two beds were counted at once, so no bed's start is trusted."
    return None


def scaling(beds: Sequence[api.ScanInfo], calibration_factor: float | None) -> Scaling:
    """A single bed without a calibration stays as it was reconstructed."""
    if calibration_factor is None and len(beds) == 1:
        return Scaling([1.0])
    if calibration_factor is None:  # The branching fraction is then a constant that changes nothing.
        beds = [replace(bed, branching_fraction=bed.branching_fraction or 1.0) for bed in beds]
    unknown = list(dict.fromkeys(name for bed in beds for name in api.unknown_for_decay(bed)))
    if unknown:
        timed = "duration" not in unknown
        factors = [1 / (bed.kept_fraction * ((timed and bed.duration_s) or 1)) for bed in beds]
        warning = f"The beds are not corrected for decay between them: the data lacks their {', '.join(unknown)}."
        return Scaling(factors, warnings=(warning,))
    reference = min(bed.start for bed in beds if bed.start)
    units = api.Units.BQ_PER_ML if calibration_factor else api.Units.PROPORTIONAL_COUNTS
    return Scaling([(calibration_factor or 1) * api.rate_per_count(bed, reference) for bed in beds], units, reference)
