"""The Siemens mMR's normalisation file, expanded to span-11 efficiencies."""

import math

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.tomography.crystal_pairs import mean_pair_product
from sparsepet_clinical.tomography.geometry import GEOMETRIES

NORM_BYTES = 323_404
# The file's first four components: geometric, crystal interference, crystal efficiency and axial.
_SHAPES = ((127, 344), (344, 9), (64, 504), (837,))


def read_norm(header: Header) -> NDArray[np.float32]:
    """(plane, view, bin): the efficiency summed over each bin's ring pairs, without dead time."""
    geometry = GEOMETRIES["mmr"]
    values = np.array(header.map_data(NORM_BYTES // 4, np.dtype("<f4")))
    *parts, _ = np.split(values, np.cumsum([math.prod(shape) for shape in _SHAPES]))
    geometric, interference, crystals, axial = map(np.reshape, parts, _SHAPES)
    if not all(np.isfinite(part).all() and part.min() >= 0 and part.any() for part in parts) or not axial.all():
        raise header.error("describes a norm with negative, NaN or all-zero components. Export it again.")

    # The file counts crystals one lower than the sinogram does, and holds values near 1 at the gaps.
    efficiencies = mean_pair_product(geometry, np.roll(crystals, 1, axis=1) * geometry.scanner.real_crystals)
    efficiencies *= (geometric[geometry.ring_sums] * (geometry.pairs_per_plane / axial)[:, None])[:, None]
    efficiencies *= interference.T[np.arange(geometry.n_views) % 9]
    return efficiencies
