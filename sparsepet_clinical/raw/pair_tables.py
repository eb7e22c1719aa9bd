"""From two crystals, in either order, to their place in a sinogram."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.geometry import SinogramGeometry


class PairTables(NamedTuple):
    """Both hold -1 for a pair that the sinogram lacks."""

    lines: NDArray[np.int32]
    """(crystal, crystal): twice the flat (view, bin), plus 1 if the sinogram has the two the other way round."""
    planes: NDArray[np.int32]
    """(the other way round, ring, ring): the flat index at which the plane begins."""


def pair_tables(geometry: SinogramGeometry) -> PairTables:
    """For a geometry that is neither mashed nor arc-corrected."""
    first, second = (crystals.ravel() for crystals in geometry.crystal_pairs())
    lines = np.full((geometry.scanner.n_crystals,) * 2, -1, np.int32)
    lines[first, second] = 2 * np.arange(first.size)
    lines[second, first] = 2 * np.arange(first.size) + 1
    starts = np.maximum(geometry.plane_of_rings * first.size, -1)
    return PairTables(lines, np.array([starts, starts.T], np.int32))
