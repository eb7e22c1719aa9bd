"""Graph-based mapping (equation 3) and the fusion of MR channels (equations 4 and 5)."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from sparsepet_lowdose.filters import Image, Mask
from sparsepet_lowdose.selection import PATCH

BETA = 0.8


def patches_at(image: Image, where: Mask) -> NDArray[np.float64]:
    """(n, 125): the patch around each chosen voxel."""
    windows = sliding_window_view(np.pad(image, PATCH // 2), (PATCH,) * 3)
    return windows[where].reshape(-1, PATCH**3).astype(np.float64)


def fit_mapping(pairs: Iterable[tuple[NDArray[np.float64], NDArray[np.float64]]]) -> NDArray[np.float64]:
    """The matrix that takes source patches to target patches, from batches of (n, values) of each.

    The node term is the mean over patches, and the edge term the mean over pairs of them, so that `BETA` means
    the same for any number. That mean is twice the covariance, which gives the minimum a closed form.
    """
    parts = [
        (len(source), source.sum(axis=0), target.sum(axis=0), source.T @ source, source.T @ target)
        for source, target in pairs
    ]
    n_patches, *totals = (sum(part) for part in zip(*parts, strict=True))
    source_mean, target_mean, within, between = (np.asarray(total) / n_patches for total in totals)
    within = (1 + 2 * BETA) * within - 2 * BETA * np.outer(source_mean, source_mean)
    between = (1 + 2 * BETA) * between - 2 * BETA * np.outer(source_mean, target_mean)
    return np.linalg.lstsq(within, between, rcond=1e-9)[0].T.astype(np.float64)


def fit_kernel(sources: Iterable[Image], targets: Iterable[Image], masks: Iterable[Mask]) -> Image:
    """The mapping's middle row, which gives each patch's centre, and so is all that a mapped image needs."""
    pairs = (
        (patches_at(source, mask), target[mask][:, None].astype(np.float64))
        for source, target, mask in zip(sources, targets, masks, strict=True)
    )
    return fit_mapping(pairs).reshape((PATCH,) * 3).astype(np.float32)


def mapped(image: Image, kernel: Image) -> Image:
    """Each voxel becomes the centre of its mapped patch."""
    return ndimage.correlate(image, kernel, mode="constant")


def fusion_weights(channels: Sequence[Image], standard: Image) -> NDArray[np.float64]:
    """The weights, with a sum of 1, under which the mapped channels come closest to the standard dose."""
    errors = np.stack([(channel - standard).ravel() for channel in channels]).astype(np.float64)
    weights = np.linalg.lstsq(errors @ errors.T, np.ones(len(channels)))[0]
    return weights / weights.sum()
