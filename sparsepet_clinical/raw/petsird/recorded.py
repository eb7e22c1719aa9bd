"""The part of a sinogram that a scanner records, for files that do not mark it."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.geometry import SinogramGeometry, spanned_segments

# Lines that should have 25 randoms between them have none once in 7e10 times.
_MIN_MISSED_COUNTS = 25


def recorded_part(
    geometry: SinogramGeometry, prompts: NDArray[np.float32], n_delayeds: float
) -> tuple[SinogramGeometry, NDArray[np.float32]]:
    """Randoms reach every line, so outer bins and ring differences that have no prompts are not recorded."""
    pairs, middle = geometry.ring_pairs, geometry.n_bins // 2
    differences = np.abs(pairs.second - pairs.first)[np.take(prompts.any(axis=(1, 2)), pairs.plane)]
    half_width = int(np.abs(np.flatnonzero(prompts.any(axis=(0, 1))) - middle).max(initial=1))
    part = replace(geometry, segments=spanned_segments(2, int(differences.max(initial=1))), n_bins=2 * half_width + 1)
    if n_delayeds * (1 - math.prod(part.shape) / prompts.size) < _MIN_MISSED_COUNTS:
        return geometry, prompts
    planes = geometry.plane_of_rings[part.ring_pairs[1:]][part.first_pairs]
    return part, prompts[planes, :, middle - half_width : middle + half_width + 1]
