"""What restoration did to the body's uptake, to that of its regions, and to the noise."""

import math

import numpy as np
from scipy import stats
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_sinogram.checks.comparison import Comparison
from sparsepet_sinogram.features import tissue_level

_REGION_FWHM_MM = 40.0
# Five deviations of OSEM's noise, which is somewhat over the least that the counts allow.
_REGION_SIGMAS = 6.0
_SURROUND_FWHM_MM = 15.0
_TISSUE_SHARE = 0.5


def total_change(images: Comparison, prompts_per_subset: float) -> Metric:
    change = images.restored[images.body].sum() / images.plain[images.body].sum() - 1
    # OSEM's total follows the counts of its last subset, so the limits allow for twice their noise.
    slack = round(200 / math.sqrt(prompts_per_subset), 1)
    return Metric(
        "total_uptake_change",
        100 * float(change),
        "%",
        "How the body's total uptake differs from that in the no-network image.",
        Limits(fail_below=-5 - slack, warn_below=-2 - slack, warn_above=2 + slack, fail_above=5 + slack),
    )


def regional_change(images: Comparison) -> Metric:
    before, after = (each.numpy() for each in images.blurred(_REGION_FWHM_MM))
    proven = np.abs(after - before) - _REGION_SIGMAS * images.deviation(_REGION_FWHM_MM)
    return Metric(
        "regional_uptake_change",
        100 * float((proven / np.maximum(before, images.level)).max(where=images.body.numpy(), initial=0)),
        "%",
        f"The largest change to a region of {_REGION_FWHM_MM:g} mm, less the part that noise can explain.",
        Limits(warn_above=7, fail_above=10),
    )


def noise_metrics(plain: Tensor, restored: Tensor | None, grid: api.ImageGrid, filter_mm: float) -> list[Metric]:
    """Fine detail counts as noise here, so a head's figures are too high, before and after alike."""
    outline = api.gaussian_blur(plain, grid, 2 * _SURROUND_FWHM_MM)
    tissue = outline > _TISSUE_SHARE * tissue_level(outline)

    def noise(image: Tensor) -> float:
        shown = api.gaussian_blur(image, grid, filter_mm)
        scatter = (shown - api.gaussian_blur(shown, grid, _SURROUND_FWHM_MM)) / outline
        return 100 * float(stats.iqr(scatter[tissue].cpu().numpy(), scale="normal"))

    meaning = "The typical scatter of a voxel about its surround, in the {} image."
    before = Metric("noise_before", noise(plain), "%", meaning.format("no-network"), Limits(warn_above=100))
    if restored is None:
        return [before]
    limits = Limits(warn_above=round(1.1 * before.value, 1))
    return [before, Metric("noise_after", noise(restored), "%", meaning.format("restored"), limits)]
