"""The cheapest studies that the built-in plugins take."""

from dataclasses import replace
from functools import cache

import numpy as np

from sparsepet_clinical import api
from tests.support.brains import write_study


@cache
def _coarse_head():
    rng = np.random.default_rng(0)
    head, grid = api.made_up_head(rng), api.grid_around(0, (210, 230, 170), 3.0)
    pet = api.resample(api.smoothed(api.fdg_activity(head, rng), 5), grid)
    noisy = pet.values * rng.normal(1, 0.05, pet.values.shape).astype(np.float32)
    return replace(pet, values=noisy, units=api.Units.BQ_PER_ML), head


def write_brain(folder, *, with_t1=False):
    pet, head = _coarse_head()
    mr = {"t1": api.resample(api.mr_images(head, np.random.default_rng(1))[0], pet)} if with_t1 else {}
    return write_study(folder, pet=pet, **mr)
