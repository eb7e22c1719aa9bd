"""The default preset: m-SR of what the patient's own MR leaves unexplained, held to the measured data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.coding import Coding, predict
from sparsepet_lowdose.consistency import feathered, score, suspicion, unexplained
from sparsepet_lowdose.filters import Image, Mask, blur
from sparsepet_lowdose.noise import Noise, low_pass, noise_cutoff
from sparsepet_lowdose.tissue import BLUR_MM, regional_gain

CODING = Coding(window=7, n_atoms=200, lambda_1=0.01, lambda_2=0.5, stride=3, whole_patches=True, tolerance=1e-5)
_REGION_MM = 18
_DETAIL_MM = 16
_TAIL = 0.15
_LIFT = 0.09
"""A filter rounds off a region's edge. This much more of what it passes keeps the mean of regions from 20 mm up."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """The PET as `guide + residual`, without its striking findings, which `measured` weights back in."""

    guide: Image
    residual: Image
    cutoff: float
    suspect: Image | float = 0.0
    measured: Image | float = 0.0

    @cached_property
    def fine_residual(self) -> Image:
        return low_pass(self.residual, 1.66 * self.cutoff, 6)

    @cached_property
    def image(self) -> Image:
        """All the residual below the cutoff; above it a little, or nearly all where something may be there."""
        coarse = low_pass(self.residual, self.cutoff)
        filtered = (1 + _LIFT) * coarse + _TAIL * (self.fine_residual - coarse)
        return self.guide + filtered + self.suspect * (self.fine_residual - filtered)


def smooth_guide(low: Image, where: Mask) -> Image:
    """What stands in for MR when there is none."""
    return blur(np.minimum(low, 2) * where, 12) * where


def first_estimate(brain: Brain, ramps: Sequence[Image], noise: Noise) -> Estimate:
    """Map MR to PET, set aside what differs significantly, and map again without it."""
    low, where = brain.pet.values, brain.support
    mapping = _TissueMapping(ramps, brain) if ramps else None
    fit = mapping.fit if mapping else partial(smooth_guide, where=where)
    filled = brain.capped
    for _ in range(2):
        guide = fit(filled)
        measured = feathered(unexplained(low - guide, guide, where, noise, striking=True))
        expected = guide * regional_gain(low, guide, where * (1 - measured), _REGION_MM)
        filled = measured * expected + (1 - measured) * low
    guide = fit(filled)
    residual = (filled - guide) * where
    suspect = suspicion(score(low - guide, guide, where, noise, 6))
    return Estimate(guide, residual, noise_cutoff(residual, brain, noise), suspect, measured)


class _TissueMapping:
    """Equation 3 from MR's ramps to the patient's own PET, with edges only between near neighbours.

    Each ramp comes at two widths, to meet the scanner's resolution, and scaled by the template, since a thalamus
    and a white-matter lesion of the same signal differ in uptake.
    """

    _NODE_WEIGHT = 0.03

    def __init__(self, ramps: Sequence[Image], brain: Brain) -> None:
        self._where, template = brain.support, brain.template
        self._near = np.maximum(blur(self._where, _DETAIL_MM), 1e-4)
        base = [*ramps, blur(brain.mask, BLUR_MM)]
        features = [
            *base,
            *(blur(ramp, 6) for ramp in base),
            *(ramp * template for ramp in base),
            np.ones_like(template),
        ]
        self._nodes = np.stack([feature[self._where] for feature in features]).astype(float)
        self._edges = np.stack([self._detail(feature) for feature in features]).astype(float)
        self._moments = self._edges @ self._edges.T + self._NODE_WEIGHT * self._nodes @ self._nodes.T
        self._gain = np.ones_like(template)

    def _detail(self, image: Image) -> Image:
        return (image - blur(image * self._where, _DETAIL_MM) / self._near)[self._where]

    def fit(self, pet: Image) -> Image:
        """The mapped MR, at `pet`'s regional level. Each fit starts from the level that the last one found."""
        target = pet / self._gain
        moments = self._edges @ self._detail(target) + self._NODE_WEIGHT * (self._nodes @ target[self._where])
        guide = np.zeros_like(pet)
        guide[self._where] = np.maximum(np.linalg.lstsq(self._moments, moments, rcond=1e-10)[0] @ self._nodes, 0)
        self._gain = regional_gain(pet, guide, self._where, _REGION_MM)
        return guide * self._gain


def correction(estimate: Estimate, where: Mask, guides: Image, low: Image, standard: Image) -> tuple[Image, float]:
    """What the standard dose adds to such an estimate in the dictionary's subjects, and the coding residual.

    Their images are (subject, z, y, x). Coding the difference spares the dictionary from having to hold the
    patient's own folds, which MR already gives.
    """
    subjects = [Estimate(guide, pet - guide, estimate.cutoff) for guide, pet in zip(guides, low, strict=True)]
    missing = standard - np.stack([subject.image for subject in subjects])
    dictionary = np.stack([_features(subject) for subject in subjects])
    image, coding_residual = predict(_features(estimate), dictionary, missing, where, CODING)
    # Other people's brains may lend detail, but no say in how much uptake a region has.
    return (image - low_pass(image, estimate.cutoff)) * (1 - estimate.suspect), coding_residual


def _features(estimate: Estimate) -> Image:
    return np.stack([2 * estimate.fine_residual, 0.7 * estimate.guide])
