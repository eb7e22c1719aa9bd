"""Patch-based sparse representation (equations 1 and 2) of a whole image, tile by tile on every core."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsepet_clinical.api import compiled
from sparsepet_lowdose.elastic_net import LANES, solve
from sparsepet_lowdose.selection import PATCH, nearest_patches

_TILE = 8


@dataclass(frozen=True, kw_only=True)
class Coding:
    """The defaults are the paper's."""

    window: int = 15
    n_atoms: int | None = 800
    """None codes with every patch in the window."""
    lambda_1: float = 0.1
    lambda_2: float = 0.01
    stride: int = 1
    """Every so many voxels along each axis are coded."""
    whole_patches: bool = False
    """Average the predicted patches where they overlap, and do not take only the centre of each."""
    tolerance: float = 1e-6


def n_threads() -> int:
    """The cores that this process may use."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdigit() and int(limit) else int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@compiled
def _unfold(subjects: NDArray[np.float32]) -> NDArray[np.float32]:
    """Lay (channel, z, y, x, subject) out as (subject, y, x, z, channel, row, column), flat.

    The slices of a patch then follow one another, so that every atom is one run and none has to be gathered.
    """
    n_channels, wide, n_subjects = subjects.shape[0], subjects.shape[1], subjects.shape[4]
    n_side = wide - PATCH + 1
    atoms = np.empty(n_subjects * n_side * n_side * wide * n_channels * PATCH * PATCH + LANES, np.float32)
    at = np.uint64(0)
    for subject in range(np.uint64(n_subjects)):
        for y in range(n_side):
            for x in range(n_side):
                for z in range(np.uint64(wide)):
                    for channel in range(np.uint64(n_channels)):
                        for row in range(PATCH):
                            for column in range(PATCH):
                                atoms[at] = subjects[channel, z, np.uint64(y + row), np.uint64(x + column), subject]
                                at += np.uint64(1)
    for i in range(atoms.size - LANES, atoms.size):
        atoms[i] = 0
    return atoms


@compiled
def _code_patches(
    signals: NDArray[np.float32],
    atoms: NDArray[np.float32],
    starts: NDArray[np.int32],
    standard: NDArray[np.float32],
    lambda_1: float,
    lambda_2: float,
    tolerance: float,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each signal's predicted patch, from `standard` as (subject, y, x, z), and its squared residual."""
    wide = standard.shape[1]
    n_side, slice_length = wide - PATCH + 1, signals.shape[1] // PATCH
    patches, residuals = np.zeros((len(signals), PATCH, PATCH, PATCH), np.float32), np.empty(len(signals), np.float32)
    for n in range(len(signals)):
        used, weights, residuals[n] = solve(atoms, starts[n], signals[n], lambda_1, lambda_2, tolerance)
        for i in range(used.size):
            place, weight = starts[n, used[i]] // slice_length, np.float32(weights[i])
            z, x, y = place % wide, place // wide % n_side, place // (wide * n_side) % n_side
            subject = np.uint64(place // (wide * n_side * n_side))
            for row in range(PATCH):
                for column in range(PATCH):
                    for depth in range(PATCH):
                        value = standard[subject, np.uint64(y + row), np.uint64(x + column), np.uint64(z + depth)]
                        patches[n, depth, row, column] += weight * value
    return patches, residuals


def predict(
    features: NDArray[np.float32],
    coding_images: NDArray[np.float32],
    standard: NDArray[np.float32],
    where: NDArray[np.bool_],
    coding: Coding,
) -> tuple[NDArray[np.float32], float]:
    """The predicted image, zero where nothing was coded, and the median squared residual of a feature.

    `features` is (channel, z, y, x). `coding_images` is (subject, channel, z, y, x) and `standard` is
    (subject, z, y, x): the coupled dictionaries are their patches. Images are zero beyond their edges.
    """
    stride, reach = coding.stride, coding.window // 2
    n_subjects, n_channels = coding_images.shape[:2]
    n_side = -(-_TILE // stride) if stride <= PATCH else 1
    edge = (n_side - 1) * stride + PATCH
    wide = edge + 2 * reach
    n_atoms = min(coding.n_atoms or 1 << 30, coding.window**3 * n_subjects)
    query = np.pad(features, [(0, 0), *[(PATCH // 2, edge)] * 3])
    margins = [(PATCH // 2 + reach, edge + reach)] * 3
    subjects = np.pad(np.moveaxis(coding_images, 0, -1), [(0, 0), *margins, (0, 0)])
    targets = np.pad(standard, [(0, 0), *margins])
    n_across = wide - PATCH + 1
    steps = n_channels * PATCH**2 * np.array([1, n_across * wide, wide, n_across**2 * wide], np.int32)
    lattice = where[::stride, ::stride, ::stride]

    def code_tile(corner: tuple[int, ...]) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.float32]]:
        centres = np.ascontiguousarray(np.argwhere(lattice[_cube(corner, n_side)]), np.int32)
        origin = tuple(stride * index for index in corner)
        tile = np.ascontiguousarray(query[:, *_cube(origin, edge)])
        near = np.ascontiguousarray(subjects[:, *_cube(origin, wide)])
        starts = np.ascontiguousarray(nearest_patches(tile, near, centres, stride, n_atoms, steps))
        signals = sliding_window_view(tile, (PATCH,) * 3, axis=(1, 2, 3))[:, *(centres.T * stride)]
        patches, residuals = _code_patches(
            np.ascontiguousarray(signals.transpose(1, 2, 0, 3, 4)).reshape(len(centres), -1),
            _unfold(near),
            starts,
            np.ascontiguousarray(targets[:, *_cube(origin, wide)].transpose(0, 2, 3, 1)),
            coding.lambda_1,
            coding.lambda_2,
            coding.tolerance,
        )
        return centres * stride + origin, patches, residuals

    corners = product(*(range(0, size, n_side) for size in lattice.shape))
    with ThreadPoolExecutor(n_threads()) as pool:
        tiles = list(pool.map(code_tile, [corner for corner in corners if lattice[_cube(corner, n_side)].any()]))
    voxels, patches, residuals = (np.concatenate(parts) for parts in zip(*tiles, strict=True))
    total, cover = np.zeros((2, *query.shape[1:]), np.float32)
    for offset in np.ndindex(PATCH, PATCH, PATCH) if coding.whole_patches else [(PATCH // 2,) * 3]:
        weight = np.exp(-np.sum((np.array(offset) - PATCH // 2) ** 2) / 8)
        at = tuple((voxels + offset).T)
        total[at] += weight * patches[:, *offset]
        cover[at] += weight
    image = (total / np.maximum(cover, 1e-6))[tuple(slice(PATCH // 2, PATCH // 2 + size) for size in where.shape)]
    return image, float(np.median(residuals)) / (n_channels * PATCH**3)


def _cube(corner: tuple[int, ...], edge: int) -> tuple[slice, ...]:
    return tuple(slice(index, index + edge) for index in corner)
