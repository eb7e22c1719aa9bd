"""Patch selection: for each voxel of a tile, the nearest patches in the search window of every subject."""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.api import compiled
from sparsepet_lowdose.smallest import keep_smallest

PATCH = 5
"""A patch's edge, in voxels."""


@compiled
def _sum_patch_edge(
    source: NDArray[np.float32], start: int, step: int, sums: NDArray[np.float32], at: int, n: int
) -> None:
    first, gap, out = np.uint64(start), np.uint64(step), np.uint64(at)
    for i in range(np.uint64(n)):
        j = first + np.uint64(i)
        sums[out + np.uint64(i)] = (
            source[j]
            + source[j + gap]
            + source[j + gap + gap]
            + source[j + gap + gap + gap]
            + source[j + gap + gap + gap + gap]
        )


@compiled
def nearest_patches(
    query: NDArray[np.float32],
    subjects: NDArray[np.float32],
    centres: NDArray[np.int32],
    stride: int,
    n_atoms: int,
    steps: NDArray[np.int32],
) -> NDArray[np.int32]:
    """For each of `centres`, its `n_atoms` nearest patches, as their (z, y, x, subject) dotted with `steps`.

    `query` is (channel, z, y, x), a cube that just holds the patches of a tile. `subjects` is (channel, z, y,
    x, subject), the same cube widened by the search window. `centres` is (n, 3), in strides from the first.

    For one shift the distances of all voxels are a box filter over one image of squared differences. Every
    shift along x and every subject lie side by side in memory, and are filtered as one vector.
    """
    n_channels, edge, n_subjects, wide = query.shape[0], query.shape[1], subjects.shape[4], subjects.shape[1]
    window, n_side = wide - edge + 1, (edge - PATCH) // stride + 1
    n_lanes = window * n_subjects
    run = (n_lanes + 31) // 32 * 32
    values = np.zeros(subjects.size + run, np.float32)
    flat = subjects.reshape(subjects.size)
    for i in range(flat.size):
        values[i] = flat[i]
    line, rows = np.empty(edge * run, np.float32), np.empty(edge * n_side * run, np.float32)
    planes, distances = np.empty(edge * n_side * n_side * run, np.float32), np.empty(run, np.float32)
    lane_codes = np.empty(n_lanes, np.int32)
    for lane in range(n_lanes):
        lane_codes[lane] = lane // n_subjects * steps[2] + lane % n_subjects * steps[3]
    room = min(2 * n_atoms, window * window * n_lanes)
    costs = np.empty((len(centres), room + n_lanes), np.float32)
    found = np.empty((len(centres), room + n_lanes), np.int32)
    n_held, limits = np.zeros(len(centres), np.int32), np.empty(len(centres), np.float32)
    for n in range(len(centres)):
        limits[n] = np.inf

    for shift in range(window * window):
        # Starting from the window's middle, where the best matches are, tightens the limits early.
        shift_z, shift_y = (shift // window + window // 2) % window, (shift + window // 2) % window
        for z in range(edge):
            for y in range(edge):
                for i in range(line.size):
                    line[i] = 0
                for channel in range(n_channels):
                    row = ((channel * wide + z + shift_z) * wide + y + shift_y) * wide
                    for x in range(edge):
                        value, start, out = (
                            query[channel, z, y, x],
                            np.uint64((row + x) * n_subjects),
                            np.uint64(x * run),
                        )
                        for i in range(np.uint64(run)):
                            difference = values[start + np.uint64(i)] - value
                            line[out + np.uint64(i)] += difference * difference
                for x in range(n_side):
                    _sum_patch_edge(line, x * stride * run, run, rows, (y * n_side + x) * run, run)
            width = n_side * run
            for y in range(n_side):
                _sum_patch_edge(rows, y * stride * width, width, planes, (z * n_side + y) * width, width)
        for n in range(len(centres)):
            z, y, x = centres[n, 0], centres[n, 1], centres[n, 2]
            _sum_patch_edge(
                planes, ((z * stride * n_side + y) * n_side + x) * run, n_side * n_side * run, distances, 0, run
            )
            code = (z * stride + shift_z) * steps[0] + (y * stride + shift_y) * steps[1] + x * stride * steps[2]
            held, limit = np.uint64(n_held[n]), limits[n]
            for lane in range(np.uint64(n_lanes)):
                distance = distances[lane]
                costs[n, held], found[n, held] = distance, code + lane_codes[lane]
                held += np.uint64(distance < limit)
            n_held[n] = held
            if n_held[n] > n_atoms and (n_held[n] >= room or shift == window * window - 1):
                limits[n] = keep_smallest(costs[n], found[n], int(n_held[n]), n_atoms)
                n_held[n] = n_atoms
    return found[:, :n_atoms]
