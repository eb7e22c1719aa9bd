"""Small filters on arrays of the model's grid."""

from functools import cache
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
    depth, height, width = (_gaussian_matrix(size, fwhm_mm) for size in image.shape)
    planes = height @ image.astype(np.float32, copy=False) @ width
    return (depth @ planes.reshape(len(depth), -1)).reshape(image.shape)


@cache
def _gaussian_matrix(size: int, fwhm_mm: float) -> Image:
    """On a grid this small, a dense product is several times as fast as a convolution."""
    sigma = fwhm_mm / api.FWHM_PER_SIGMA / VOXEL_MM
    return ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sigma, mode="constant", truncate=3)


def blur_within(image: Image, mask: Image | Mask, fwhm_mm: float) -> Image:
    """The local mean of the voxels in `mask`."""
    return blur(image * mask, fwhm_mm) / np.maximum(blur(mask, fwhm_mm), 1e-4)


def grown(mask: Mask, by_mm: float) -> Mask:
    """With a rim added or, if `by_mm` is negative, taken off. The grid's faces are not an edge."""
    if by_mm < 0:
        return ~grown(~mask, -by_mm)
    return squared_distance(mask, by_mm) <= int((by_mm / VOXEL_MM) ** 2)


def squared_distance(mask: Mask, reach_mm: float) -> NDArray[np.int16]:
    """From each voxel to `mask`, in voxels: exact up to `reach_mm`, and some greater number beyond."""
    reach = int(reach_mm / VOXEL_MM)
    squares = ~mask * np.int16((reach + 1) ** 2)
    for axis in range(mask.ndim):
        before, after = squares.copy().swapaxes(0, axis), squares.swapaxes(0, axis)
        for step in range(1, reach + 1):
            np.minimum(after[step:], before[:-step] + step**2, out=after[step:])
            np.minimum(after[:-step], before[step:] + step**2, out=after[:-step])
    return squares


def detail_correlation(first: Image, second: Image, mask: Mask) -> float:
    """How alike two images are in structures the size of gyri and nuclei, whatever their outline or shading."""
    details = [(blur(image, 5) - blur_within(image, mask, 20))[mask] for image in (first, second)]
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.nan_to_num(np.corrcoef(details).flat[1]))
