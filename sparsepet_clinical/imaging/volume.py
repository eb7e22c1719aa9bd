"""A 3D image with its place in the patient and its units."""

import math
from dataclasses import dataclass
from enum import StrEnum
from itertools import product

import numpy as np
from numpy.typing import NDArray

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
WATER_PER_MM = 0.0096
"""Its attenuation at 511 keV."""


class Units(StrEnum):
    """What a voxel's value means."""

    BQ_PER_ML = "Bq/ml"
    SUV_BW = "SUVbw"
    PROPORTIONAL_COUNTS = "proportional to counts"
    FRACTION = "fraction"
    MM2_PER_S = "mm2/s"
    PER_MM = "1/mm"
    """Attenuation at 511 keV."""
    ARBITRARY = "arbitrary"


@dataclass(frozen=True, eq=False)
class Volume:
    """`values` is (slice, row, column); `affine` is 4 x 4 and takes (column, row, slice, 1) to LPS mm."""

    values: NDArray[np.float32]
    affine: NDArray[np.float64]
    units: Units

    @property
    def spacing_mm(self) -> NDArray[np.float64]:
        """The voxel's size in the order of `values`: (slice, row, column)."""
        return np.linalg.norm(self.affine[:3, 2::-1], axis=0)


def corner_voxels(shape: tuple[int, ...], margin: float = 0.0) -> NDArray[np.float64]:
    """(8, 4): an array's corners as (column, row, slice, 1), `margin` voxels beyond their centres."""
    return np.array(list(product(*((-margin, n - 1 + margin) for n in shape[::-1]), [1.0])))


def median_by_mass(values: NDArray[np.float32]) -> float:
    """The typical value of what an image shows, which empty space and its noise do not move."""
    ordered = np.sort(values[values > 0])
    mass = np.cumsum(ordered, dtype=float)
    return float(ordered[np.searchsorted(mass, mass[-1] / 2)]) if len(mass) else 0.0
