"""Whether the brain and each part of it kept their uptake, and the rest of the image was left alone."""

from itertools import product

import numpy as np

from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.checks.change import Change

_REGIONS = tuple(product(("lower", "upper"), ("front", "middle", "back"), ("right", "left")))
"""Along the axes of the model's grid, which is (z, y, x) in LPS."""


def bias_metrics(change: Change, brain: Brain) -> tuple[Metric, ...]:
    voxels = np.argwhere(brain.mask)
    region = np.zeros(len(voxels), np.intp)
    for places, n_parts in zip(voxels.T, (2, 3, 2), strict=True):
        region = region * n_parts + np.searchsorted(np.quantile(places, np.arange(1, n_parts) / n_parts), places)
    added, before = (
        np.bincount(region, image[brain.mask], len(_REGIONS)) for image in (change.inside, brain.pet.values)
    )
    # A part with almost no uptake, such as a resection, is judged against a tenth of the others'.
    regional = added / np.maximum(before, 0.1 * before.mean())
    worst = int(np.abs(regional).argmax())
    return (
        Metric(
            "brain_bias",
            float(100 * added.sum() / before.sum()),
            "%",
            "The change in the brain's mean uptake.",
            Limits(fail_below=-3, warn_below=-1.5, warn_above=1.5, fail_above=3),
        ),
        Metric(
            "regional_bias",
            float(100 * regional[worst]),
            "%",
            f"The largest change in the mean uptake of a twelfth of the brain, here the {' '.join(_REGIONS[worst])}.",
            Limits(fail_below=-4, warn_below=-2, warn_above=2, fail_above=4),
        ),
        Metric(
            "outside_change",
            100 * change.outside,
            "%",
            "The largest change outside the brain and its rim, over typical brain uptake; there should be none.",
            Limits(fail_above=0.1),
        ),
    )
