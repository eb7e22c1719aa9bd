"""The paper's one-layer ablations (section 4.2)."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from sparsepet_clinical import api
from sparsepet_lowdose.filters import Image
from sparsepet_lowdose.model import LowDoseModel
from sparsepet_lowdose.paper import PAPER_CODING, Coder
from sparsepet_lowdose.restore import Aligned

_STRIDE = 5
"""One layer predicts each voxel by itself, so a lattice of about 1,200 scores it as well as its sampling allows."""


def paper_ablations(aligned: Aligned, standard: Image, model: LowDoseModel) -> Iterator[dict[str, str | float]]:
    if not model.properties.paper_layers:
        return
    brain, low = aligned.brain, aligned.brain.pet.values
    mr = {channel: found.image for channel, found in aligned.usable.items() if channel in model.properties.channels}
    sample = np.zeros_like(brain.mask)
    sample[::_STRIDE, ::_STRIDE, ::_STRIDE] = brain.interior[::_STRIDE, ::_STRIDE, ::_STRIDE]
    coding, every = replace(PAPER_CODING, stride=_STRIDE), tuple(mr)
    trials = [
        ("m-SR", every, True, coding),
        ("no mapping", every, False, coding),
        ("no selection", every, True, replace(coding, n_atoms=None)),
        *(
            (" + ".join(channels).upper() or "no MR", channels, True, coding)
            for size in range(len(mr))
            for channels in combinations(mr, size)
        ),
    ]
    for name, channels, mapping, trial in trials:
        image, _ = Coder(model.layers, channels, mapping=mapping).run_layer(0, low, mr, brain.mask, trial)
        nmse = api.nmse(image, standard, sample)
        gain_db = 10 * np.log10(api.nmse(low, standard, sample) / nmse)
        yield {"method": name, "nmse": nmse, "gain_db": gain_db, "psnr_db": api.psnr_db(image, standard, sample)}
