"""The standard-dose scan that a prediction is trained toward or scored against."""

from dataclasses import replace

import numpy as np

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_clinical.plugin import InputError
from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.filters import blur, detail_correlation

_STILL_MM = 0.7
"""Resampling smooths a scan's noise, so a movement that noise alone could suggest is left alone."""


def matched_standard(standard: Volume, brain: Brain) -> Volume:
    """In register with the low-dose scan, and on its scale, whatever the dose or the time between them."""
    fixed, moving = (replace(brain.pet, values=blur(image, 6)) for image in (brain.pet.values, brain.sample(standard)))
    motion = api.register(fixed, moving, brain.support)
    if motion is not None and api.displacement_mm(motion, api.positions_mm(fixed, np.argwhere(brain.mask))) > _STILL_MM:
        standard = api.moved(standard, np.linalg.inv(motion))
    sampled = brain.sample(standard)
    if motion is None or detail_correlation(brain.pet.values, sampled, brain.interior) < 0.7:
        raise InputError(
            "the standard-dose scan does not match the low-dose scan. They must be of one head and session."
        )
    return replace(
        standard, values=standard.values * (brain.pet.values[brain.mask].mean() / sampled[brain.mask].mean())
    )
