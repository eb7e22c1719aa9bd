"""A scanner's normalisation, in the parts that let it be expanded for any layout."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.scanner import Scanner


@dataclass(frozen=True, eq=False, kw_only=True)
class Norm:
    """A bin's efficiency is its `geometric` factor times the sum, over its ring pairs, of both crystals' own."""

    scanner: Scanner
    crystals: NDArray[np.float32]
    """(ring, crystal): each one's efficiency, and 0 where there is none."""
    geometric: Callable[[SinogramGeometry], NDArray[np.float32]]
    """A new (plane, view, bin) array of the factors that do not depend on the crystals."""
    live_share: Callable[[NDArray[np.float64]], NDArray[np.float64]] | None = None
    """From each crystal's singles a second to the share of its efficiency that dead time leaves, where modelled."""
    acquired: datetime | None = None
    quantification: float | None = None
    """The scanner's own factor from counts to activity, which follows its drift. It is in none of the parts."""
