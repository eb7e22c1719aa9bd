"""Spots that the restored image lacks or adds: the Poisson score test, and the size of what it finds."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_sinogram.checks.comparison import Comparison

_SCALES_MM = (10.0, 20.0)
_FAMILY_ERROR = 0.01
_MEASURING_SHARE = 0.7
_IMAGE_SIGMAS = 3.0
_MIN_SHOWN_CHANGE = 0.05
_DIAMETERS_MM = np.arange(4, 101)
_LOST_CONTRAST = 0.75 * (4 - 1)
_POWER, _BODY_SHARE = 0.9, 0.75
_MARGIN_VOXELS = 8
_BLUR_MM = 5.0


@dataclass(frozen=True, eq=False)
class Spots:
    scores: NDArray[np.float32]
    """(z, y, x) standard deviations, positive where the restored image has more uptake than was measured."""
    threshold: float
    metrics: list[Metric]
    note: str


def check_spots(images: Comparison) -> Spots:
    fit, body = images.fit, images.body.numpy()
    box = api.bounding_box(body, _MARGIN_VOXELS)
    score, information, noise = (each.numpy()[box] for each in (fit.score, fit.information, fit.noise))
    test = api.spot_test(
        -score, information, body[box], images.grid.spacing_mm, _SCALES_MM, noise=noise, family_error=_FAMILY_ERROR
    )

    # The counts also dispute what OSEM has not converged to, or what the corrections miss. The no-network image
    # shares those faults, so a finding counts only as far as the two images differ.
    changes = {}
    for scale_mm in _SCALES_MM:
        before, after = (each.numpy()[box] for each in images.blurred(_MEASURING_SHARE * scale_mm))
        change = (after - before) / np.maximum(np.maximum(before, after), images.level)
        before, after = (each.numpy()[box] for each in images.blurred(scale_mm))
        sign = np.sign(test.scores[scale_mm])
        changes[scale_mm] = change * sign * ((after - before) * sign > _IMAGE_SIGMAS * images.deviation(scale_mm)[box])
    largest = max([0.0, *(float(changes[spot.scale_mm][spot.index]) for spot in test.spots())])
    shown = {scale_mm: test.scores[scale_mm] * (changes[scale_mm] > _MIN_SHOWN_CHANGE) for scale_mm in _SCALES_MM}
    scores = np.zeros(body.shape, np.float32)
    scores[box] = replace(test, scores=shown).strongest

    size_mm = _checked_size_mm(images, test.threshold)
    metrics = [
        Metric(
            "local_uptake_change",
            100 * largest,
            "%",
            "The largest change that restoration made to a spot, among those that the measured counts rule out.",
            Limits(warn_above=20, fail_above=30),
        ),
        Metric(
            "checked_spot_size",
            size_mm,
            "mm",
            "The smallest 4:1 lesion that could not be erased or invented unseen, in most of this body.",
            Limits(warn_above=15),
        ),
    ]
    note = (
        f"At this scan's counts, QA would see a 4:1 lesion of about {size_mm} mm or more being erased or invented. "
        "A smaller or fainter lesion, or a partial loss of uptake, can go unseen: read those in the no-network image."
    )
    return Spots(scores, test.threshold, metrics, note)


def _checked_size_mm(images: Comparison, threshold: float) -> int:
    """The least diameter at which losing three quarters of a 4:1 sphere's contrast is found, 9 times in 10."""
    body, radii_mm = images.body.numpy(), _DIAMETERS_MM / 2
    uptake = images.surround.numpy()[body]
    tissue = uptake >= min(images.level / 2, uptake.max())
    sigmas = np.zeros(len(radii_mm))
    for scale_mm in _SCALES_MM:
        recovered = stats.chi.cdf(radii_mm * api.FWHM_PER_SIGMA / np.hypot(scale_mm, _BLUR_MM), 3)
        signal_to_noise = np.quantile((uptake / images.deviation(scale_mm)[body])[tissue], 1 - _BODY_SHARE)
        sigmas = np.maximum(sigmas, _LOST_CONTRAST * recovered * signal_to_noise)
    return int(_DIAMETERS_MM[sigmas >= threshold + stats.norm.ppf(_POWER)].min(initial=_DIAMETERS_MM[-1]))
