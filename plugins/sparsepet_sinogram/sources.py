"""What a training run learns from: the user's full-ring scans, or scans simulated from anatomy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_sinogram.anatomy import PROCEDURAL, Anatomy, find_anatomies
from sparsepet_sinogram.cases import Case, count_level, recorded_case, simulated_case, training_layout
from sparsepet_sinogram.recording import Recording
from sparsepet_sinogram.settings import TrainSettings
from sparsepet_sinogram.simulate import geometry_of

_MIN_RECORDED_CASES = 11
_LEAST_SHARE = 0.25

CaseMaker = Callable[[np.random.Generator], Case]


@dataclass(frozen=True)
class Sources:
    inputs: Sequence[Path]
    scans: Sequence[Recording]
    anatomies: Sequence[Anatomy]
    settings: TrainSettings

    @classmethod
    def find(cls, inputs: Sequence[Path], settings: TrainSettings) -> Self:
        is_raw = [bool(api.raw_series_at(path)) for path in inputs]
        found = {
            scan.resolve(): Recording(scan, path, settings.calibration)
            for path, raw in zip(inputs, is_raw, strict=True)
            for scan in (api.find_scans(path) if raw else ())
        }
        scans = list(found.values())
        anatomies = find_anatomies([path for path, raw in zip(inputs, is_raw, strict=True) if not raw])
        if scans and (anatomies or settings.scanner):
            raise InputError("Train either on full-ring scans, or on a simulated scanner and anatomy, but not on both.")
        sources = cls(inputs, scans, anatomies, settings)
        if settings.layout is not None:
            sources._check_layout(settings.layout)
        if not sources.cases(torch.device("cpu")):
            raise InputError("There is nothing to train on: give full-ring scans, or ask for simulated ones.")
        return sources

    def _check_layout(self, layout: str) -> None:
        if not (self.scans or self.settings.scanner):
            raise InputError("A layout belongs to one scanner, so set scanner too.")
        if self.settings.scanner:
            training_layout(layout, 0, geometry_of(self.settings.scanner).scanner, np.random.default_rng(0))

    def identity(self) -> list[bytes]:
        """What a resumed run must share with the first: the inputs' places, what was found, and files in settings."""
        named = [
            Path(name) for name in (self.settings.layout, self.settings.scanner, self.settings.calibration) if name
        ]
        return [
            *(bytes(path.resolve()) for path in (*self.inputs, *(scan.path for scan in self.scans))),
            *(anatomy.name.encode() for anatomy in self.anatomies),
            *(path.read_bytes() for path in named if path.is_file()),
        ]

    def cases(self, device: torch.device, *, divisor: int = 1, narrow: bool = False) -> list[CaseMaker]:
        """One in `divisor` of the cases, spread over the scanners, layouts and counts."""
        settings, scans = self.settings, self.scans
        if scans:
            # Each scan comes once with all its counts. Repeats have fewer, which widens the model's range.
            n_repeats = max(-(-len(scans) // divisor), _MIN_RECORDED_CASES - len(scans))
            shares = [1.0] * len(scans) + np.geomspace(1, _LEAST_SHARE, n_repeats + 1)[1:].tolist()
            return [
                partial(recorded_case, scans[index % len(scans)], settings.layout, index, share, device=device)
                for index, share in enumerate(shares)
            ]
        numbers = {"demo": settings.demo_scans, "signa": settings.signa_scans, "mmr": settings.mmr_scans}
        if settings.scanner:
            numbers = {settings.scanner: settings.n_scans}
        return [
            partial(self._simulated, geometry, index, n_cases, device, narrow)
            for name, n_scans in numbers.items()
            for geometry, n_cases in [(geometry_of(name), -(-n_scans // divisor))]
            for index in range(n_cases)
        ]

    def _simulated(
        self,
        geometry: api.SinogramGeometry,
        index: int,
        n_cases: int,
        device: torch.device,
        narrow: bool,
        rng: np.random.Generator,
    ) -> Case:
        """The kinds of anatomy take turns, so that each counts alike however many of it there are."""
        everyone = [*self.anatomies, *PROCEDURAL]
        kinds = list(dict.fromkeys(anatomy.kind for anatomy in everyone))
        candidates = [anatomy for anatomy in everyone if anatomy.kind == kinds[index % len(kinds)]]
        anatomy = candidates[rng.integers(len(candidates))]
        layout = training_layout(self.settings.layout, index, geometry.scanner, rng)
        return simulated_case(geometry, anatomy, layout, count_level(index, n_cases), rng, device, narrow=narrow)
