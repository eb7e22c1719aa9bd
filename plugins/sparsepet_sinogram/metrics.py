"""First checks of a scan and its restoration, from the measured data alone."""

import torch
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_sinogram.features import tissue_level

_SPOT_FWHM_MM = 10.0
_BODY_FWHM_MM = 25.0
# Gaussian noise passes this in one of 500 million independent spots; a scan has some 20,000.
_SIGNIFICANT_SIGMAS = 6.0
_SIGMA_PER_MEDIAN = 1.4826


def scan_metrics(scan: api.SparseScan, silent_share: float | None) -> list[Metric]:
    n_prompts = float(scan.prompts.sum(dtype=float))
    metrics = [
        Metric(
            "measured_fraction",
            100 * float(scan.fraction.mean()),
            "%",
            "The share of the full ring's lines of response that the layout measures.",
        ),
        Metric(
            "prompts",
            n_prompts,
            "counts",
            "The prompts that were recorded. With under a million, the image is mostly noise.",
            Limits(warn_below=1e6),
        ),
    ]
    unused = sum(
        float((counts * (weights == 0)).sum()) for counts, weights in zip(scan.prompts, scan.weights, strict=True)
    )
    meaning = "The share of the prompts that lie on lines whose factor is zero, and were left out."
    metrics.append(Metric("unused_prompts", 100 * unused / n_prompts, "%", meaning, Limits(warn_above=1)))
    if silent_share is not None:
        meaning = "The share of the layout's crystals that recorded nothing. Above 0, the layout is wrong."
        metrics.append(
            Metric("silent_crystals", 100 * silent_share, "%", meaning, Limits(warn_above=0, fail_above=0.1))
        )
    return metrics


def restoration_metrics(restored: Tensor, plain: Tensor, sensitivity: Tensor, grid: api.ImageGrid) -> list[Metric]:
    """Compare the unfiltered images with and without the networks."""
    outline = api.gaussian_blur(plain + restored, grid, _BODY_FWHM_MM)
    body = (outline > 0.3 * tissue_level(outline)) & (sensitivity > 0)
    # Weighting by sensitivity keeps the noise of the end slices out of the sums.
    total_change = (restored * sensitivity)[body].sum() / (plain * sensitivity)[body].sum() - 1

    after, before, weight = (
        api.gaussian_blur(image, grid, _SPOT_FWHM_MM)[body]
        for image in (restored * sensitivity, plain * sensitivity, sensitivity)
    )
    # On the square-root scale of counts the noise is the same everywhere, and most of the difference is noise.
    difference = (after.sqrt() - before.sqrt()).abs()
    significant = difference > _SIGNIFICANT_SIGMAS * _SIGMA_PER_MEDIAN * difference.median()
    reference = torch.maximum(before, weight * tissue_level(outline) / 2)
    local_change = ((after - before).abs() / reference * significant).max()
    return [
        Metric(
            "total_uptake_change",
            100 * float(total_change),
            "%",
            "How the body's total uptake differs from that in the image made without the network.",
            Limits(fail_below=-5, warn_below=-2, warn_above=2, fail_above=5),
        ),
        Metric(
            "local_uptake_change",
            100 * float(local_change),
            "%",
            "The largest change that the network made to a 10 mm spot, among those that noise cannot explain.",
            Limits(warn_above=15, fail_above=30),
        ),
    ]
