"""A plain STIR sinogram's efficiencies, randoms and delayeds, as its factors and additive term."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sparsepet_clinical.raw.parts import Part
from sparsepet_clinical.raw.petric import read_factors, read_values
from sparsepet_clinical.raw.raw_file import RawFile
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.detector import with_detector_terms

_DEAD_ABOVE_MEDIAN = 1e6
"""STIR writes the inverse of an efficiency of zero as a huge number."""


def with_plain_terms(scan: Acquisition, files: Mapping[Part, RawFile]) -> Acquisition:
    geometry, factors, randoms = scan.geometry, None, None
    if file := files.get(Part.EFFICIENCIES):
        factors = read_factors(file.interfile, geometry)
    elif file := files.get(Part.INVERSE_EFFICIENCIES):
        factors = read_factors(file.interfile, geometry)
        sample = factors[factors[:, ::8].any(axis=(1, 2)).argmax()]
        factors[factors > _DEAD_ABOVE_MEDIAN * np.median(sample[sample > 0])] = 0
        np.reciprocal(factors, out=factors, where=factors > 0)

    if file := files.get(Part.RANDOMS):
        randoms = read_values(file.interfile, geometry, "randoms")
    elif file := files.get(Part.DELAYEDS):
        from sparsepet_clinical.tomography.corrections.randoms import with_delayeds

        scan = with_delayeds(scan, read_values(file.interfile, geometry, "counts"))
        if scan.norm:
            return scan
    if randoms is None and scan.crystal_randoms is not None and (file or factors is not None):
        # As a sinogram they suit factors of any convention, which the counts settle later.
        even = with_detector_terms(scan)
        assert even.factors is not None and even.additive is not None
        randoms = np.multiply(even.additive, even.factors, out=even.additive)
    if factors is None and randoms is None:
        return scan

    corrections: tuple[str, ...] = () if factors is None else ("NORM",)
    scan = replace(scan, crystal_randoms=None)
    if scan.norm:
        scan = with_detector_terms(scan)
        factors, corrections = scan.factors, scan.corrections
    if randoms is not None and factors is not None:
        np.divide(randoms, factors, out=randoms, where=factors > 0)
        randoms[factors == 0] = 0
    corrections += () if randoms is None else ("RAN",)
    return replace(scan, factors=factors, additive=randoms, corrections=corrections, terms_origin=None)
