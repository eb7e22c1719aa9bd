"""The two sparse factors of a cylindrical scanner's system matrix.

Write a point on a line of response as the fraction t of the way from its first crystal to its second. Its x and
y then depend only on the view and bin, and its z only on the ring pair. With t cut into a few steps, projection
is a transaxial sum from pixels to (line, step) in every slice, then an axial sum from (step, slice) to planes.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.grid import ImageGrid

# Steps are evenly spaced in tanh(_FOCUS * (2t - 1)): four times shorter mid-line, where the patient lies, than at
# the crystals.
_FOCUS = 1.3


def step_count(geometry: SinogramGeometry) -> int:
    """Enough that, mid-line, the steepest line rises by about a slice in a step.

    The error falls and the axial work rises in proportion, so a scanner with few ring pairs gets up to four times
    as many.
    """
    pairs = geometry.ring_pairs
    steepest = int(np.abs(pairs.second - pairs.first).max())
    return max(round(1.1 * steepest), min(4 * steepest, 96_000 // len(pairs.plane)), 1)


def _steps_before(t: NDArray[np.float32], n_steps: int) -> NDArray[np.int32]:
    position = (np.tanh(_FOCUS * (2 * t - 1)) + math.tanh(_FOCUS)) * (n_steps / 2 / math.tanh(_FOCUS))
    return np.minimum(position.astype(np.int32), n_steps - 1)


def _step_centres(n_steps: int) -> NDArray[np.float64]:
    edges = (np.arctanh(np.linspace(-1, 1, n_steps + 1) * math.tanh(_FOCUS)) / _FOCUS + 1) / 2
    return (edges[:-1] + edges[1:]) / 2


def transaxial_matrix(ends_mm: NDArray[np.float64], grid: ImageGrid, n_steps: int) -> csr_array:
    """Joseph's weights in mm, from pixels to (line, step), for lines whose ends are (end, line, xy)."""
    n, n_lines = grid.matrix, ends_mm.shape[1]
    start = ends_mm[0] / grid.pixel_mm + (n - 1) / 2
    travel = (ends_mm[1] - ends_mm[0]) / grid.pixel_mm

    # Each line is sampled once in every row or column along its main axis, in the order of rising t.
    lines, main = np.arange(n_lines), np.abs(travel).argmax(axis=1)
    start_along, start_across, travel_along, travel_across = (
        values[lines, axis, None].astype(np.float32) for values in (start, travel) for axis in (main, 1 - main)
    )
    samples = np.arange(n, dtype=np.int32)
    along = np.where(travel_along > 0, samples, samples[::-1])
    t = (along.astype(np.float32) - start_along) / travel_along
    across = start_across + t * travel_across
    inside = (t >= 0) & (t < 1) & (across > -1) & (across < n)

    n_samples = np.count_nonzero(inside, axis=1)
    length_mm, along_stride, across_stride, first_row = (
        np.repeat(values, n_samples)
        for values in (
            (grid.pixel_mm * np.hypot(1, travel_across / travel_along))[:, 0],
            np.where(main, n, 1).astype(np.int32),
            np.where(main, 1, n).astype(np.int32),
            (lines * n_steps).astype(np.int32),
        )
    )
    across = across[inside]
    lower = np.clip(np.floor(across), 0, n - 2)
    across -= lower
    weights, columns = np.empty((len(across), 2), np.float32), np.empty((len(across), 2), np.int32)
    columns[:, 0] = along[inside] * along_stride + lower.astype(np.int32) * across_stride
    columns[:, 1] = columns[:, 0] + across_stride
    for neighbour in (0, 1):
        weights[:, neighbour] = np.maximum(1 - np.abs(across - neighbour), 0) * length_mm
    rows = first_row + _steps_before(t[inside], n_steps)
    offsets = np.zeros(n_lines * n_steps + 1, np.int32)
    np.cumsum(2 * np.bincount(rows, minlength=n_lines * n_steps), out=offsets[1:])
    return csr_array((weights.ravel(), columns.ravel(), offsets), shape=(n_lines * n_steps, n * n))


def axial_matrix(geometry: SinogramGeometry, grid: ImageGrid, n_steps: int) -> csr_array:
    """Linear interpolation from (step, slice) to planes, averaged over each plane's ring pairs."""
    pairs = geometry.ring_pairs
    ring_slices = geometry.scanner.ring_z_mm / grid.slice_mm + (grid.n_slices - 1) / 2
    first, second = ring_slices[pairs.first, None], ring_slices[pairs.second, None]
    z = first + (second - first) * _step_centres(n_steps)
    slices = np.floor(z).astype(np.int32) + np.arange(2, dtype=np.int32)[:, None, None]
    weights = 1 - np.abs(z - slices)
    kept = (weights > 1e-6) & (slices >= 0) & (slices < grid.n_slices)
    weights /= geometry.pairs_per_plane[pairs.plane, None]
    rows = np.broadcast_to(pairs.plane[:, None].astype(np.int32), slices.shape)
    columns = np.arange(n_steps, dtype=np.int32) * grid.n_slices + slices
    shape = (geometry.n_planes, n_steps * grid.n_slices)
    return csr_array((weights[kept].astype(np.float32), (rows[kept], columns[kept])), shape=shape)


def obliqueness(geometry: SinogramGeometry) -> NDArray[np.float32]:
    """(plane, bin): a line's length over that of its shadow in the transaxial plane."""
    pairs, scanner = geometry.ring_pairs, geometry.scanner
    rise_mm = scanner.ring_z_mm[pairs.second] - scanner.ring_z_mm[pairs.first]
    mean_square_mm2 = np.bincount(pairs.plane, rise_mm**2) / geometry.pairs_per_plane
    chord_mm = 2 * scanner.radius_mm * np.cos(geometry.half_angles)
    return np.sqrt(1 + mean_square_mm2[:, None] / chord_mm**2).astype(np.float32)
