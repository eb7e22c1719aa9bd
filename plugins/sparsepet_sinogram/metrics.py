"""First checks of a scan and its restoration, from the measured data alone."""

import math

import torch
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_sinogram.features import tissue_level

_SPOT_FWHMS_MM = (10.0, 20.0, 40.0, 80.0)
_OUTLINE_SPOTS = 2.5
# With more relative noise than this a spot's value is far from Gaussian, and a test of significance means nothing.
_MAX_SPOT_NOISE = 0.25
# Gaussian noise passes this in one of 500 million independent spots; a scan has some 20,000.
_SIGNIFICANT_SIGMAS = 6.0
_SIGMA_PER_MEDIAN, _SIGMA_PER_MEAN = 1.4826, 1.2533
_SURROUND_SPOTS = 5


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
    unused = scan.unused_prompts()
    meaning = "The share of the prompts that lie on lines whose factor is zero, and were left out."
    metrics.append(Metric("unused_prompts", 100 * unused / n_prompts, "%", meaning, Limits(warn_above=1)))
    if silent_share is not None:
        meaning = "The share of the layout's crystals that recorded nothing. Above 0, the layout is wrong."
        metrics.append(
            Metric("silent_crystals", 100 * silent_share, "%", meaning, Limits(warn_above=0, fail_above=0.1))
        )
    return metrics


def restoration_metrics(
    restored: Tensor, plain: Tensor, sensitivity: Tensor, grid: api.ImageGrid, prompts_per_subset: float
) -> list[Metric]:
    """Compare the unfiltered images with and without the networks, in the smallest spots that the counts allow."""
    for spot_mm in _SPOT_FWHMS_MM:
        outline = api.gaussian_blur((plain + restored) / 2, grid, _OUTLINE_SPOTS * spot_mm)
        level = tissue_level(outline)
        body = (outline > 0.3 * level) & (sensitivity > 0)
        # As counts, whose noise on the square-root scale is about the same everywhere.
        before, after = (api.gaussian_blur(image * sensitivity, grid, spot_mm) for image in (plain, restored))
        change = (after.sqrt() - before.sqrt()).abs_()
        if 2 * _SIGMA_PER_MEDIAN * change[body].median() / before[body].median().sqrt() < _MAX_SPOT_NOISE:
            break
    significant = body & (change > _SIGNIFICANT_SIGMAS * _noise(change, body, grid, spot_mm))
    reference = torch.maximum(before, sensitivity * level / 2)
    local_change = ((after - before).abs_() / reference).where(significant, 0).max()
    total_change = after[body].sum() / before[body].sum() - 1
    # OSEM's total follows the counts of its last subset, so the limits allow for twice their noise.
    slack = round(200 / math.sqrt(prompts_per_subset), 1)
    return [
        Metric(
            "total_uptake_change",
            100 * float(total_change),
            "%",
            "How the body's total uptake differs from that in the image made without the network.",
            Limits(fail_below=-5 - slack, warn_below=-2 - slack, warn_above=2 + slack, fail_above=5 + slack),
        ),
        Metric(
            "local_uptake_change",
            100 * float(local_change),
            "%",
            "The largest change that the network made to a spot, among those that noise cannot explain.",
            Limits(warn_above=15, fail_above=30),
        ),
        Metric(
            "checked_spot_size",
            spot_mm,
            "mm",
            "The smallest spot with enough counts for that check. A change to anything smaller may go unseen.",
            Limits(warn_above=_SPOT_FWHMS_MM[0]),
        ),
    ]


def _noise(change: Tensor, body: Tensor, grid: api.ImageGrid, spot_mm: float) -> Tensor:
    """The noise at each voxel. Most of what the network changes is noise, so the typical change measures it.

    It is higher in the end slices and deep in the body, so this takes the larger of the slice's and the surround's.
    """
    in_slice = change.where(body, torch.nan).flatten(1).nanmedian(dim=1).values.nan_to_num()
    sums, weights = (api.gaussian_blur(each, grid, _SURROUND_SPOTS * spot_mm) for each in (change * body, body.float()))
    return torch.maximum(_SIGMA_PER_MEDIAN * in_slice[:, None, None], _SIGMA_PER_MEAN * sums / weights)
