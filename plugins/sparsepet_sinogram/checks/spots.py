"""Spots that restoration erased or invented.

Two tests must agree, since each has false alarms of its own. The difference of the images shows the no-network
image's artefacts, and its noise is far from Gaussian at low counts. The Poisson score test in the data is exact
there, but it also disputes whatever OSEM has not converged to, above all at the body's edge.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, stats

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_sinogram.checks.comparison import Comparison

_SCALES_MM = (10.0, 20.0)
_FAMILY_ERROR = 0.01
_END_MM = 5.0
_MARGIN_VOXELS = 8
# OSEM's noise grows as it converges, so a spot must also pass this many of the deviation of a converged image.
_CONVERGED_SIGMAS = 3.0
# Where a spot's noise is under this share of its uptake, it is Gaussian, and the score test need only agree.
_GAUSSIAN_NOISE, _AGREEING_SIGMAS = 1 / 8, 2.0
_MIN_CHANGE, _WARN_CHANGE, _FAIL_CHANGE = 0.1, 0.22, 0.25

# At any counts, erasing a smaller lesion often changes a 10 mm spot too little to fail.
_DIAMETERS_MM = np.arange(12, 101)
_CONTRAST, _LOST_SHARE, _BLUR_MM = 4 - 1, 0.75, 5.0
# The score test's sensitivity over that of a converged image, as measured on simulated lesions.
_EFFICIENCY = 0.8
_POWER, _BODY_SHARE = 0.9, 0.75


@dataclass(frozen=True, eq=False)
class Spots:
    scores: NDArray[np.float32]
    """(z, y, x) standard deviations, positive where restoration added uptake, and 0 where nothing was found."""
    threshold: float
    metrics: list[Metric]
    note: str


def check_spots(images: Comparison, score: Callable[[], Sequence[NDArray[np.float32]]]) -> Spots:
    """`score` gives the restored image's score and its noise. It is slow, so it waits for a spot to confirm."""
    box, z_mm = api.bounding_box(images.body.numpy(), _MARGIN_VOXELS), images.grid.axes_mm[0]
    inner = np.abs(z_mm) <= max(z_mm[-1] - _END_MM, images.grid.slice_mm)
    tested = (images.body.numpy() & inner[:, None, None])[box]
    deviations = {scale_mm: images.deviation(scale_mm) for scale_mm in _SCALES_MM}

    def test(
        residual: NDArray[np.float32], variance: NDArray[np.float32], noise: NDArray[np.float32] | None = None
    ) -> api.SpotTest:
        spacing_mm = images.grid.spacing_mm
        return api.spot_test(
            residual, variance, tested, spacing_mm, _SCALES_MM, noise=noise, family_error=_FAMILY_ERROR
        )

    precision = (images.body.numpy() * (images.level / deviations[_SCALES_MM[0]]) ** 2)[box]
    in_image = test((images.restored - images.plain).numpy()[box] / images.level * precision, precision)

    @cache
    def in_data() -> api.SpotTest:
        slope, noise = score()
        return test(-slope[box], images.information.numpy()[box], noise[box])

    largest, shown = 0.0, {}
    for scale_mm, sigmas in in_image.scores.items():
        before, after = (each.numpy()[box] for each in images.blurred(scale_mm))
        sign, deviation = np.sign(sigmas), deviations[scale_mm][box]
        # Beside a hot organ, a slight shift of its edge would be a large share of the voxel's own uptake.
        uptake = np.maximum(ndimage.maximum_filter(np.maximum(before, after), 3), images.level)
        change = (after - before) * sign / uptake
        least = np.maximum(_MIN_CHANGE, _CONVERGED_SIGMAS * deviation / uptake)
        found = (sigmas * sign > in_image.threshold) & (change > least)
        if found.any():
            is_gaussian = deviation < _GAUSSIAN_NOISE * np.maximum(images.surround.numpy()[box], after)
            found &= in_data().scores[scale_mm] * sign > np.where(is_gaussian, _AGREEING_SIGMAS, in_data().threshold)
        largest, shown[scale_mm] = max(largest, float(change.max(where=found, initial=0))), sigmas * found
    scores = np.zeros(images.grid.shape, np.float32)
    scores[box] = replace(in_image, scores=shown).strongest

    size_mm = _checked_size_mm(images, deviations, in_image.threshold)
    metrics = [
        Metric(
            "local_uptake_change",
            100 * largest,
            "%",
            "The largest change that restoration made to a spot, among those over 10 % that noise cannot explain.",
            Limits(warn_above=round(100 * _WARN_CHANGE), fail_above=round(100 * _FAIL_CHANGE)),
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
        f"At this scan's counts, QA would see a 4:1 lesion of about {size_mm} mm or more being erased or invented, "
        f"except beside hotter tissue or within {_END_MM:g} mm of either end. A smaller or fainter lesion, or a "
        "partial loss of uptake, can go unseen: read those in the no-network image too."
    )
    return Spots(scores, in_image.threshold, metrics, note)


def _checked_size_mm(images: Comparison, deviations: dict[float, NDArray[np.float32]], threshold: float) -> int:
    """The least diameter at which losing three quarters of a 4:1 sphere's contrast fails, 9 times in 10."""
    body = images.body.numpy()
    uptake = images.surround.numpy()[body]
    tissue, seen = uptake >= min(images.level / 2, uptake.max()), np.zeros(len(_DIAMETERS_MM), bool)
    for scale_mm, deviation in deviations.items():
        contrast = _CONTRAST * stats.chi.cdf(_DIAMETERS_MM / 2 * api.FWHM_PER_SIGMA / np.hypot(scale_mm, _BLUR_MM), 3)
        signal_to_noise = np.quantile((uptake / deviation[body])[tissue], 1 - _BODY_SHARE)
        significant = _EFFICIENCY * _LOST_SHARE * contrast * signal_to_noise >= threshold + stats.norm.ppf(_POWER)
        seen |= significant & (_LOST_SHARE * contrast / (1 + contrast) > _FAIL_CHANGE)
    return int(_DIAMETERS_MM[seen].min(initial=_DIAMETERS_MM[-1]))
