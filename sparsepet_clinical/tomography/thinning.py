"""What a scan would have recorded with fewer detectors or fewer counts."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.detector import has_own_terms, with_detector_terms
from sparsepet_clinical.tomography.layout import Layout


def thin(scan: Acquisition, layout: Layout | None, keep_fraction: float, rng: np.random.Generator) -> Acquisition:
    """Keep each count with the probability `keep_fraction` times its bin's measured fraction.

    Whole counts are drawn binomially, so they stay Poisson. Other data is a mean, and is scaled. The factors go on
    describing the full ring, and the singles stay those that caused the dead time.
    """
    prompts = np.ones_like(scan.prompts) if layout is None else layout.measured_fraction(scan.geometry)
    prompts *= np.float32(keep_fraction)
    whole = has_whole_counts(scan)
    for kept, counts in zip(prompts, scan.prompts, strict=True):
        drawn = whole & (kept > 0) & (kept < 1) & (counts > 0)
        survivors = rng.binomial(counts[drawn].astype(np.int64), kept[drawn])
        kept *= counts
        kept[drawn] = survivors
    return _share_of(replace(scan, layout=layout or scan.layout), prompts, keep_fraction)


def remainder(scan: Acquisition, part: Acquisition) -> Acquisition:
    """The counts that `thin`, given no layout, left out of `part`. They are independent of those that it kept."""
    return _share_of(scan, scan.prompts - part.prompts, 1 - part.info.kept_fraction / scan.info.kept_fraction)


def has_whole_counts(scan: Acquisition) -> bool:
    return all(np.array_equal(plane, np.rint(plane)) for plane in scan.prompts)


def _share_of(scan: Acquisition, prompts: NDArray[np.float32], share: float) -> Acquisition:
    """Thinning takes the same share of the randoms as of the trues, where a lower dose would take its square."""
    scan = replace(scan, prompts=prompts, crystal_counts=None)
    if share == 1:
        return scan
    scan = replace(scan, info=replace(scan.info, kept_fraction=scan.info.kept_fraction * share))
    if scan.crystal_randoms is not None:
        scan = replace(scan, crystal_randoms=scan.crystal_randoms * math.sqrt(share))
    if has_own_terms(scan):
        return with_detector_terms(scan)
    return scan if scan.additive is None else replace(scan, additive=scan.additive * np.float32(share))
