"""What a scan would have recorded with fewer detectors or fewer counts."""

from dataclasses import replace

import numpy as np

from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.layout import Layout


def thin(scan: Acquisition, layout: Layout | None, keep_fraction: float, rng: np.random.Generator) -> Acquisition:
    """Keep each count with the probability `keep_fraction` times its bin's measured fraction.

    Whole counts are drawn binomially, so they stay Poisson. Other data is a mean, and is scaled. The factors go on
    describing the full ring.
    """
    prompts = np.ones_like(scan.prompts) if layout is None else layout.measured_fraction(scan.geometry)
    prompts *= np.float32(keep_fraction)
    whole = all(np.array_equal(plane, np.rint(plane)) for plane in scan.prompts)
    for kept, counts in zip(prompts, scan.prompts, strict=True):
        drawn = whole & (kept > 0) & (kept < 1) & (counts > 0)
        survivors = rng.binomial(counts[drawn].astype(np.int64), kept[drawn])
        kept *= counts
        kept[drawn] = survivors
    additive = scan.additive
    if additive is not None and keep_fraction != 1:
        additive = additive * np.float32(keep_fraction)
    return replace(scan, prompts=prompts, additive=additive, layout=layout or scan.layout, crystal_counts=None)
