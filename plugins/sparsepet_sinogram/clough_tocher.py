"""Clough-Tocher interpolation as sparse matrices, built once for a set of points and applied to any values on them.

It is the interpolant of `scipy.interpolate.CloughTocher2DInterpolator`: gradients from Nielson's minimum-norm
network, and a cross-edge derivative along the line between neighbouring centroids.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import bsr_array, csr_array
from scipy.spatial import Delaunay, KDTree

_Array = NDArray[np.float64]

# Each step shrinks the gradients' error by 2 + sqrt(3), so this many reach single precision's limit.
_N_STEPS = 11


@dataclass(frozen=True, eq=False)
class CloughTocher:
    """The gradients g of values f solve `g = slopes @ f + coupling @ g`, a point to each two rows."""

    slopes: csr_array
    coupling: csr_array
    from_values: csr_array
    from_gradients: csr_array

    @classmethod
    def between(cls, points: _Array, targets: _Array) -> Self:
        """From (n, 2) points to (m, 2) targets. A target outside their hull takes the nearest point's value."""
        n, m = len(points), len(targets)
        corners, weights, outside = np.zeros((m, 3), np.intp), np.zeros((m, 3, 3)), np.ones(m, bool)
        slopes, coupling = csr_array((2 * n, n)), csr_array((2 * n, 2 * n))
        if np.linalg.matrix_rank(points - points[0]) == 2:
            mesh = Delaunay(points)
            triangles = mesh.find_simplex(targets)
            outside = triangles < 0
            corners[~outside] = mesh.simplices[triangles[~outside]]
            weights[~outside] = _patch_weights(mesh, triangles[~outside], targets[~outside])
            slopes, coupling = _gradient_system(mesh)
        corners[outside, 0], weights[outside, 0, 0] = KDTree(points).query(targets[outside])[1], 1
        starts = np.arange(m + 1) * 3
        from_values = csr_array((weights[..., 0].ravel(), corners.ravel(), starts), (m, n))
        from_gradients = bsr_array((weights[..., 1:].reshape(-1, 1, 2), corners.ravel(), starts), (m, 2 * n))
        return cls(*map(_compact, (slopes, coupling, from_values, from_gradients)))

    def __call__(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """(point, column) to (target, column). Chebyshev's iteration needs only that `coupling` is at most 1/2."""
        right = self.slopes @ values
        previous, gradients, weight = np.zeros_like(right), right, 2.0
        for _ in range(_N_STEPS):
            weight = 1 / (1 - weight / 16)
            step = self.coupling @ gradients
            step += right
            step -= previous
            step *= weight
            step += previous
            previous, gradients = gradients, step
        return self.from_values @ values + self.from_gradients @ gradients


def _compact(matrix: csr_array | bsr_array) -> csr_array:
    matrix = csr_array(matrix, dtype=np.float32, copy=True)
    matrix.data[np.abs(matrix.data) < 1e-12] = 0
    matrix.eliminate_zeros()
    return matrix


def _gradient_system(mesh: Delaunay) -> tuple[csr_array, csr_array]:
    """Least curvature along the edges e from point i to j: sum e/|e|^3 (2 e.gi + e.gj - 3 (fj - fi)) = 0."""
    starts, ends = mesh.vertex_neighbor_vertices
    n = len(mesh.points)
    origins = np.repeat(np.arange(n), np.diff(starts))
    edges = mesh.points[ends] - mesh.points[origins]
    pulls = edges / np.linalg.norm(edges, axis=1, keepdims=True) ** 3
    stiffness = 2 * np.add.reduceat(pulls[:, :, None] * edges[:, None], starts[:-1])
    shares = np.linalg.inv(stiffness)[origins] @ pulls[:, :, None]
    of_ends, of_origins = (bsr_array((3 * shares, each, starts), (2 * n, n)).tocsr() for each in (ends, origins))
    return of_ends - of_origins, bsr_array((-shares * edges[:, None], ends, starts), (2 * n, 2 * n)).tocsr()


def _barycentric(corners: _Array, points: _Array) -> _Array:
    """(3, point): each point's coordinates in its own triangle, for (3, point, 2) corners."""
    x, y = np.moveaxis(corners - points, -1, 0)
    areas = np.roll(x, -1, 0) * np.roll(y, -2, 0) - np.roll(x, -2, 0) * np.roll(y, -1, 0)
    return areas / areas.sum(axis=0)


def _patch_weights(mesh: Delaunay, triangles: NDArray[np.intp], targets: _Array) -> _Array:
    """(target, corner, 3): the weights of each corner's value and gradient. Bezier ordinates are held likewise."""
    centroids = mesh.points[mesh.simplices].mean(axis=1)
    corners, centroid = mesh.points[mesh.simplices[triangles].T], centroids[triangles]
    sides = ((1, 2), (2, 0), (0, 1))

    def tangent(corner: int, towards: _Array) -> _Array:
        """The ordinate on a corner's tangent plane, a third of the way to a point."""
        ordinate = np.zeros((3, 3, len(targets)))
        ordinate[corner, 0], ordinate[corner, 1:] = 1, (towards - corners[corner]).T / 3
        return ordinate

    edge = [[tangent(i, towards) for towards in corners] for i in range(3)]
    outer, middle = [tangent(i, centroid) for i in range(3)], []
    for (i, j), neighbours in zip(sides, mesh.neighbors[triangles].T, strict=True):
        # The derivative from the centroid towards `beyond` must be linear along the side.
        beyond = np.where(neighbours[:, None] < 0, (corners[i] + corners[j]) / 2, centroids[neighbours])
        a, b, c = _barycentric(np.stack([corners[i], corners[j], centroid]), beyond)
        bend = a * (edge[i][i] - 2 * edge[i][j] + edge[j][i]) + b * (edge[i][j] - 2 * edge[j][i] + edge[j][j])
        middle.append((outer[i] + outer[j] + bend / (c - 1)) / 2)
    inner = [(outer[k] + middle[i] + middle[j]) / 3 for k, (i, j) in enumerate(sides)]

    place = _barycentric(corners, targets)
    u, w = place - place.min(axis=0), 3 * place.min(axis=0)
    total = w**3 * sum(inner) / 3
    for k, (i, j) in enumerate(sides):
        total += u[k] ** 2 * (u[k] * edge[k][k] + 3 * (u[i] * edge[k][i] + u[j] * edge[k][j] + w * outer[k]))
        total += 3 * w * (2 * u[i] * u[j] * middle[k] + w * u[k] * inner[k])
    return np.moveaxis(total, -1, 0)
