"""The paper's measures, which compare with the full ring's own noisy data, one plane or slice at a time."""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical import api
from sparsepet_sinogram.evaluation.statistics import correlation, fisher_z
from sparsepet_sinogram.evaluation.truth import Measures

DOMAINS = ("sinogram", "image")


def similarity(
    domain: str,
    found: NDArray[np.float32],
    original: NDArray[np.float32],
    region: NDArray[np.bool_],
    scored: NDArray[np.bool_],
) -> Measures:
    """SSIM and correlation over `region`, and MAE over its part `scored`, for (plane, row, column) arrays."""
    planes = [i for i in range(len(found)) if scored[i].any() and np.ptp(original[i][region[i]]) > 0]
    if not planes:
        return {}
    r = correlation(found[region], original[region])
    return {
        f"{domain} SSIM": [float(api.ssim_map(found[i], original[i], region[i])[region[i]].mean()) for i in planes],
        f"{domain} MAE": [float(np.abs(found[i] - original[i])[scored[i]].mean()) for i in planes],
        f"{domain} correlation": [r],
        f"{domain} Fisher Z": [fisher_z(r)],
    }
