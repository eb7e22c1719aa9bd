"""`restore=interpolate`: the paper's baseline, which fills each plane by Clough-Tocher interpolation of its counts."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Progress
from sparsepet_sinogram.clough_tocher import CloughTocher
from sparsepet_sinogram.terms import Terms, full_ring_tensors

_STAGE = "Interpolating"
_PLANES_TOGETHER = 32
_BINS_TOGETHER = 256


def interpolate(
    scan: api.SparseScan,
    device: torch.device,
    progress: Progress,
    planes: Sequence[int] | None = None,
    *,
    as_published: bool = False,
) -> Terms:
    """The filled prompts, with the full ring's factors and additive term. Given `planes`, others may stay unfilled.

    A partly measured bin is divided by its measured fraction, unless `as_published`: the paper leaves it low.
    Undershoots below zero are kept, since cutting them off would add counts.
    """
    progress(_STAGE, 0, 1)
    factors, additive = full_ring_tensors(scan, device)
    per_line = factors.cpu().numpy()
    filled = np.zeros(scan.geometry.shape, np.float32)
    alike: dict[bytes, list[int]] = defaultdict(list)
    if planes is None or not all(scan.weights[plane].any() for plane in planes):
        planes = range(len(filled))
    for plane in planes:
        known = scan.weights[plane] > 0
        np.divide(scan.prompts[plane], 1 if as_published else scan.fraction[plane], out=filled[plane], where=known)
        if (per_line[plane] > 0)[~known].any():
            alike[np.packbits(known).tobytes()].append(plane)

    def fill(operator: CloughTocher, known: NDArray[np.bool_], group: list[int]) -> None:
        values = operator(np.stack([filled[plane][known] for plane in group], axis=1))
        for plane, column in zip(group, values.T, strict=True):
            filled[plane][~known] = column
            filled[plane] *= per_line[plane] > 0

    empty = []
    for done, group in enumerate(alike.values()):
        progress(_STAGE, done, len(alike))
        known = scan.weights[group[0]] > 0
        if known.any():
            operator = CloughTocher.between(np.argwhere(known).astype(float), np.argwhere(~known).astype(float))
            batches = [group[each] for each in api.bands(len(group), _PLANES_TOGETHER)]
            api.parallel_map(partial(fill, operator, known), batches)
        else:
            empty = group
    if empty:
        _fill_planes(filled, empty, scan)
        for plane in empty:
            filled[plane] *= per_line[plane] > 0
    return torch.as_tensor(filled, device=device), factors, additive


def _fill_planes(sinogram: NDArray[np.float32], empty: list[int], scan: api.SparseScan) -> None:
    """Interpolate planes that have no measured bin from the others, over their (first ring, second ring)."""
    pairs, n_pairs = scan.geometry.ring_pairs, scan.geometry.pairs_per_plane[:, None]
    rings = np.stack([np.bincount(pairs.plane, each) for each in (pairs.first, pairs.second)], axis=1) / n_pairs
    known = np.flatnonzero([plane.any() for plane in scan.weights])
    operator, lines = CloughTocher.between(rings[known], rings[empty]), sinogram.reshape(len(sinogram), -1)

    def fill(bins: slice) -> None:
        lines[empty, bins] = operator(lines[known, bins] / n_pairs[known]) * n_pairs[empty]

    api.parallel_map(fill, api.bands(lines.shape[1], _BINS_TOGETHER))
