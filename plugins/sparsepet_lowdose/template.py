"""The mean brain that defines a model's space."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.filters import VOXEL_MM, blur


def model_grid() -> Volume:
    return api.grid_around(0, (167, 209, 167), VOXEL_MM)


def mean_brain(brains: Sequence[Brain]) -> Volume:
    """The mean of the brains and their mirror images. With none yet aligned, a made-up brain to start from."""
    if brains:
        mean = np.mean([blur(brain.capped * brain.support, 4) for brain in brains], axis=0)
    else:
        rng = np.random.default_rng(0)
        mean = api.resample(api.smoothed(api.fdg_activity(api.made_up_head(rng), rng), 10), model_grid()).values
        mean /= np.median(mean[mean > 0.3 * mean.max()])
    return replace(model_grid(), values=((mean + mean[..., ::-1]) / 2).round(3))
