"""The delivered image less its input, whatever made it."""

from dataclasses import dataclass, replace

import numpy as np

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.filters import VOXEL_MM, Image, Mask, grown


@dataclass(frozen=True, eq=False)
class Change:
    """In units of the brain's typical uptake. `inside` and `reach` are on the brain's grid."""

    inside: Image
    reach: Mask
    """Where the plugin may change the image."""
    outside: float
    """The largest change of any voxel beyond that."""


def change_between(low: Volume, output: Volume, brain: Brain) -> Change:
    # Interpolation spreads the prediction by up to a voxel's diagonal.
    reach = grown(brain.support, 1.75 * VOXEL_MM)
    near = on_grid_of(low, reach, brain)
    change = replace(low, values=(output.values - low.values) / np.float32(brain.scale))
    # Voxels finer than the grid's are averaged, so that none falls between its samples.
    averaged = api.smoothed(api.cropped(change, near, 2), 1.5 * np.sqrt(np.maximum(4 - low.spacing_mm**2, 0)))
    inside = api.resample(averaged, brain.pet).values
    return Change(inside, reach & brain.measured, float(np.abs(change.values).max(where=~near, initial=0)))


def on_grid_of(pet: Volume, mask: Mask, brain: Brain) -> Mask:
    """A mask of the brain's grid on the PET's own."""
    return api.resample(replace(brain.pet, values=mask.astype(np.float32)), pet, "nearest").values > 0
