"""The mMR counts singles by bucket: two blocks side by side, in 8 rings of 28."""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.scanner import MMR

N_BUCKETS = 224
_RINGS, _CRYSTALS = np.ogrid[: MMR.n_rings, : MMR.n_crystals]
# Siemens counts crystals one lower than the sinogram does.
_BUCKET_OF = (_CRYSTALS - 1) % MMR.n_crystals // 18 + 28 * (_RINGS // 8)


def crystal_singles(bucket_hz: NDArray[np.float64]) -> NDArray[np.float64]:
    """(ring, crystal): each bucket's rate, shared evenly among its crystals."""
    real = MMR.real_crystals
    return bucket_hz[_BUCKET_OF] * real * (N_BUCKETS / real.sum())


def bucket_singles(singles_hz: NDArray[np.float64]) -> NDArray[np.float64]:
    """(ring, crystal): the rate of the whole bucket that each crystal is in."""
    return np.bincount(_BUCKET_OF.ravel(), singles_hz.ravel())[_BUCKET_OF].astype(float)
