"""False hot and cold spots in a scan of a head that has no lesions."""

import numpy as np
from scipy import ndimage

from sparsepet_clinical.api import Volume
from sparsepet_lowdose.filters import Mask

CONTRASTS = (0.2, 0.3)
_VOLUME_MM3 = 50


def false_spots(image: Volume, noise_free: Volume, brain: Mask, contrast: float = CONTRASTS[0]) -> tuple[int, int]:
    """How many regions of 0.05 ml or more lie above, and below, the truth by `contrast` times the brain's mean."""
    error = (image.values - noise_free.values) * brain / noise_free.values[brain].mean()
    sizes = [np.bincount(ndimage.label(signed > contrast)[0].ravel())[1:] for signed in (error, -error)]
    hot, cold = (int(np.sum(size * image.spacing_mm.prod() >= _VOLUME_MM3)) for size in sizes)
    return hot, cold
