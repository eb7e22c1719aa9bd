"""One simulated subject: a head in the scanner, its PET at any dose, and its MR."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_lowdose.lesions import (
    FINDING_KINDS,
    LESION_KINDS,
    Sphere,
    parenchyma,
    place_spheres,
    uptake_gain,
    with_findings,
)
from sparsepet_lowdose.settings import SimulateSettings
from sparsepet_lowdose.study import MR_CHANNELS


class SimulatedSubject:
    """`labels` lies as the head did during PET. Each scan draws from a random stream of its own."""

    def __init__(self, labels: Volume | None, settings: SimulateSettings, number: int) -> None:
        self._settings, self._number = settings, number
        rng = self.stream(0)
        labels = api.made_up_head(rng) if labels is None else api.cropped(labels, labels.values > 0, 4)
        labels = api.atrophied(labels, rng.uniform(0, settings.atrophy), rng)
        brain = api.positions_mm(labels, np.argwhere(parenchyma(labels)))
        centring = np.eye(4)
        centring[:3, 3] = -(brain.min(axis=0) + brain.max(axis=0)) / 2
        self.labels = api.moved(labels, random_movement(2.0, rng) @ centring)
        activity = api.fdg_activity(self.labels, rng)
        self._movements = [random_movement(settings.motion_mm, rng) for _ in range(2)]
        lesions = place_spheres(self.labels, islice(cycle(LESION_KINDS), settings.lesions), rng)
        self._findings = place_spheres(self.labels, islice(cycle(FINDING_KINDS), settings.mr_findings), rng)
        activity = replace(activity, values=activity.values * uptake_gain(activity, lesions))
        self._scan = api.BrainScan(activity, api.attenuation_per_mm(self.labels), settings.counts, settings.filter_mm)
        self._mean = self._scan.expected(settings.dose)
        self._prompts = self.stream(1).poisson(self._mean).astype(np.float32)

    def stream(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, self._number, *purpose])

    def low_dose(self) -> Volume:
        return self._scan.reconstruct(self._prompts, self._settings.dose)

    def standard_dose(self) -> Volume:
        """It shares no counts with the low-dose scan."""
        return self._scan.reconstruct(self.stream(2).poisson(self._scan.expected(1)).astype(np.float32), 1)

    def noise_free(self) -> Volume:
        return self._scan.reconstruct(self._mean, self._settings.dose)

    def with_lesions(self, lesions: Sequence[Sphere], rng: np.random.Generator) -> tuple[Volume, Volume]:
        """The low-dose scan with the lesions' counts added or thinned away, and the noise-free image of that."""
        dose = self._settings.dose
        mean = self._scan.expected(dose, uptake_gain(self._scan.activity, lesions))
        prompts = api.paired_prompts(self._prompts, self._mean, mean, rng)
        return self._scan.reconstruct(prompts, dose), self._scan.reconstruct(mean, dose)

    def rescanned(self, dose: float, lesions: Sequence[Sphere], rng: np.random.Generator) -> tuple[Volume, Volume]:
        """A new scan at any dose, and the same with the lesions' counts added or thinned away."""
        mean, changed = self._scan.expected(dose), self._scan.expected(dose, uptake_gain(self._scan.activity, lesions))
        prompts = rng.poisson(mean).astype(np.float32)
        paired = api.paired_prompts(prompts, mean, changed, rng)
        return self._scan.reconstruct(prompts, dose), self._scan.reconstruct(paired, dose)

    def mr(self, findings: Sequence[Sphere] = ()) -> dict[str, Volume]:
        """The same noise whatever the findings. The head moves before T1, and again before diffusion."""
        images = api.mr_images(with_findings(self.labels, [*self._findings, *findings]), self.stream(3))
        return {
            channel: api.moved(image, self._movements[channel != "t1"])
            for channel, image in zip(MR_CHANNELS, images, strict=True)
        }


def random_movement(size: float, rng: np.random.Generator) -> NDArray[np.float64]:
    movement = np.eye(4)
    movement[:3, :3] = Rotation.from_rotvec(size * rng.standard_normal(3), degrees=True).as_matrix()
    movement[:3, 3] = size * rng.standard_normal(3)
    return movement
