"""Small filters on arrays of the model's grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sparsepet_clinical import api

VOXEL_MM = 2.09
"""The model's voxels, which are the paper's."""

Image = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


def blur(image: Image | Mask, fwhm_mm: float) -> Image:
    """A Gaussian filter that takes the outside as zero."""
    sigma = fwhm_mm / api.FWHM_PER_SIGMA / VOXEL_MM
    return ndimage.gaussian_filter(image.astype(np.float32, copy=False), sigma, mode="constant", truncate=3)


def blur_within(image: Image, mask: Image | Mask, fwhm_mm: float) -> Image:
    """The local mean of the voxels in `mask`."""
    return blur(image * mask, fwhm_mm) / np.maximum(blur(mask, fwhm_mm), 1e-4)


def grown(mask: Mask, by_mm: float) -> Mask:
    """With a rim added or, if `by_mm` is negative, taken off. The grid's faces are not an edge."""
    if by_mm < 0:
        return ~grown(~mask, -by_mm)
    return ndimage.distance_transform_edt(~mask, VOXEL_MM) <= by_mm if mask.any() else mask


def detail_correlation(first: Image, second: Image, mask: Mask) -> float:
    """How alike two images are in structures the size of gyri and nuclei, whatever their outline or shading."""
    details = [(blur(image, 5) - blur_within(image, mask, 20))[mask] for image in (first, second)]
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.nan_to_num(np.corrcoef(details).flat[1]))
