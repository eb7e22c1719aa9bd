"""Local differences from the input that its noise does not explain, and how large one must be to show."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Limits, Metric, Significance
from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.checks.change import Change
from sparsepet_lowdose.consistency import SCALES_MM, relative_variance
from sparsepet_lowdose.filters import VOXEL_MM, blur
from sparsepet_lowdose.lesions import Sphere
from sparsepet_lowdose.noise import Noise

_WARN, _FAIL = 1.0, 1.2
_POWER = 0.95


@dataclass(frozen=True, eq=False)
class Assessment:
    metrics: tuple[Metric, ...]
    significance: Significance
    note: str
    """What could have passed unseen."""


def check_spots(change: Change, brain: Brain, noise: Noise) -> Assessment:
    """The noise is the input's, so an image cannot hide one fault among others."""
    # Uptake that only one of the images has is in question, and must not raise the noise that it is judged by.
    variance = relative_variance(brain.pet.values + np.minimum(change.inside, 0))
    variance /= variance[brain.interior].mean()
    box = api.bounding_box(change.reach)
    test = api.spot_test(
        change.inside[box],
        variance[box],
        change.reach[box],
        (VOXEL_MM,) * 3,
        SCALES_MM,
        noise=(noise.sample(variance.shape) * np.sqrt(variance))[box],
        remove_trends=False,
    )
    scores = test.strongest
    sigmas = (_FAIL * test.threshold + special.ndtri(_POWER)) * np.sqrt(np.percentile(variance[brain.mask], 90))
    small, large = (100 * float(sigmas) * _one_sigma(diameter_mm, noise) for diameter_mm in (10, 20))
    metrics = (
        Metric(
            "local_difference",
            float(np.abs(scores).max() / test.threshold),
            "ratio",
            "The most significant local difference from the input, over what noise reaches in one scan of twenty; "
            "above 1, uptake may have been removed or invented.",
            Limits(warn_above=_WARN, fail_above=_FAIL),
        ),
        Metric(
            "unseen_change",
            small,
            "%",
            "A change over a 10 mm sphere that is smaller than this, in parts of typical brain uptake, could pass "
            "unseen in this scan.",
            Limits(warn_above=100),
        ),
    )
    significance = Significance(
        scores=replace(api.cropped(brain.pet, change.reach), values=scores, units=api.Units.ARBITRARY),
        threshold=test.threshold,
        meaning="The prediction less the input at 5, 9 or 15 mm, in standard deviations of the input's noise.",
    )
    note = (
        f"In this scan QA could miss a change of up to {small:.0f} % of typical brain uptake over 10 mm, or "
        f"{large:.0f} % over 20 mm. Read the input too when looking for a smaller or fainter focus."
    )
    return Assessment(metrics, significance, note)


def _one_sigma(diameter_mm: float, noise: Noise) -> float:
    """The mean change over a sphere, as sharp as the scan allows, that scores 1 at the scale that suits it best."""
    box, cover = Sphere(1, diameter_mm, (0, 0, 0)).cover(grid := api.grid_around(0, 25 * VOXEL_MM, VOXEL_MM))
    grid.values[box] = cover
    spot = blur(grid.values, noise.fwhm_mm)
    best = max(blur(spot, scale_mm).max() / noise.deviation(scale_mm) for scale_mm in SCALES_MM)
    return float(np.average(spot, weights=grid.values) / best)
