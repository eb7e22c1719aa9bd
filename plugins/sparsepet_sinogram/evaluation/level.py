"""The finished scans of one count level, pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsepet_sinogram.evaluation.methods import RESTORED
from sparsepet_sinogram.evaluation.record import Record, Samples, level_name
from sparsepet_sinogram.evaluation.statistics import mean_interval


@dataclass(frozen=True)
class Level:
    out: Path
    records: Sequence[Record]

    @property
    def name(self) -> str:
        return level_name(self.records[0].prompts)

    @property
    def methods(self) -> list[str]:
        return list(self.records[0].scores)

    @property
    def judged(self) -> str:
        """The method that the others are compared with."""
        return RESTORED if RESTORED in self.methods else self.methods[-1]

    @property
    def others(self) -> list[str]:
        return [method for method in self.methods if method != self.judged]

    @property
    def measures(self) -> list[str]:
        found = (name for record in self.records for measures in record.scores.values() for name in measures)
        return list(dict.fromkeys(found))

    def values(self, method: str, measure: str) -> list[float]:
        """Of every lesion, plane or slice in every scan."""
        return [value for record in self.records for value in record.scores[method].get(measure, ())]

    def pixels(self, domain: str) -> list[Samples]:
        """Each scan's sample of pixels, by method."""
        return [samples for record in self.records if (samples := record.samples(self.out, domain))]

    def differences(self) -> Iterator[tuple[str, str, int, float, float, float]]:
        """Measure, other method, scans, and the mean and interval of each scan's judged mean minus the other's."""
        for measure in self.measures:
            for other in self.others:
                pairs = [[each.scores[name].get(measure) for name in (self.judged, other)] for each in self.records]
                if found := [float(np.mean(first) - np.mean(second)) for first, second in pairs if first and second]:
                    yield measure, other, len(found), *mean_interval(found)
