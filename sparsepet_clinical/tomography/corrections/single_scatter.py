"""Single-scatter simulation (Watson, IEEE Trans Nucl Sci 47:1587, 2000) between a few detectors, in 3D."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array
from scipy.special import ndtr

from sparsepet_clinical.imaging.volume import FWHM_PER_SIGMA, WATER_PER_MM
from sparsepet_clinical.tomography.corrections.maps import Image
from sparsepet_clinical.tomography.corrections.scatter_kernels import Array, pair_sums, ray_means
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.grid import ImageGrid
from sparsepet_clinical.tomography.scanner import Scanner
from sparsepet_clinical.tomography.system_matrix import obliqueness
from sparsepet_clinical.tomography.threads import bands, parallel_map

ANNIHILATION_KEV = 511.0
_N_AROUND = 64
_RING_STEP_MM = 65.0
_MAX_POINTS = 2500
_POINTS_A_TASK = 128
_POLYNOMIAL_DEGREE = 13
_FAINTEST = 0.02


@dataclass(frozen=True, eq=False)
class Scatter:
    """Coincidences between a few rings of detectors, from which any sinogram's are interpolated."""

    ring_z_mm: NDArray[np.float64]
    coincidences: Array
    """(first ring, second ring, first detector, second detector)"""

    def spread(self, sigma_mm: float, radius_mm: float) -> "Scatter":
        """Blurred around a ring, so that lines through its middle move by `sigma_mm`."""
        sigma = math.sqrt(2) * sigma_mm * _N_AROUND / (2 * np.pi * radius_mm)
        return Scatter(self.ring_z_mm, gaussian_filter(self.coincidences, (0, 0, sigma, sigma), mode="wrap"))

    def mixed(self, other: "Scatter", share: float) -> "Scatter":
        return Scatter(self.ring_z_mm, self.coincidences + np.float32(share) * (other.coincidences - self.coincidences))

    def sinogram(self, geometry: SinogramGeometry, views: slice = slice(None)) -> Array:
        """(plane, view, bin), in the units of the activity's line integrals: detected as trues are, unattenuated."""
        scanner, n_rings = geometry.scanner, len(self.ring_z_mm)
        by_line = _transaxial_weights(geometry, views) @ self.coincidences.reshape(n_rings**2, -1).T
        planes = _axial_weights(geometry, tuple(self.ring_z_mm)) @ by_line.T
        values: Array = planes.reshape(geometry.n_planes, -1, geometry.n_bins)
        # Trues between two detectors go with both cosines of incidence over the distance squared.
        values *= (np.float32(4 * scanner.radius_mm**2) * obliqueness(geometry) ** 4)[:, None]
        return np.maximum(values, 0, out=values)


class ScatterModel:
    """What depends only on the attenuation, which is (z, y, x) in 1/mm on `grid`."""

    def __init__(
        self, scanner: Scanner, mu: Image, grid: ImageGrid, window_kev: tuple[float, float], resolution: float
    ) -> None:
        self._grid = grid
        half_mm = scanner.length_mm / 2
        self._ring_z_mm = np.linspace(-half_mm, half_mm, max(math.ceil(2 * half_mm / _RING_STEP_MM), 2) + 1)
        angles = np.arange(_N_AROUND) * 2 * np.pi / _N_AROUND
        normals = np.tile([0 * angles, -np.cos(angles), np.sin(angles)], len(self._ring_z_mm))
        self._detectors = (scanner.radius_mm * normals + np.outer([1, 0, 0], self._ring_z_mm.repeat(_N_AROUND))).T
        self._points, self._masses = _scatter_points(mu, grid, scanner.inner_radius_mm)
        rays = (self._detectors.T - self._points[..., None]).astype(np.float32)
        self._lengths = np.linalg.norm(rays, axis=1)
        self._directions = np.ascontiguousarray(rays / self._lengths[:, None])
        self._depths = self._integrals(mu)
        cosines = np.einsum("pad,ad->pd", self._directions, normals.astype(np.float32))
        # A detector stands for a patch of the ring, and a point that is nearer than that sees no more of it.
        nearest_mm = np.float32(np.pi * scanner.radius_mm / _N_AROUND)
        self._reach = cosines * np.exp(-self._depths) / np.maximum(self._lengths, nearest_mm) ** 2
        self._turns = _turn_polynomial(window_kev, resolution)

    def scatter(self, activity: Image) -> Scatter:
        """From activity on the model's grid."""
        sources = self._integrals(activity) * self._reach * self._masses[:, None]
        n = len(self._detectors)

        def sums(some: slice) -> Array:
            return pair_sums(self._directions[some], sources[some], self._reach[some], self._depths[some], *self._turns)

        one_way = sum(parallel_map(sums, bands(len(sources), _POINTS_A_TASK)), np.zeros((n, n), np.float32))
        both = (one_way + one_way.T).reshape(-1, _N_AROUND, n // _N_AROUND, _N_AROUND)
        return Scatter(self._ring_z_mm, np.ascontiguousarray(both.swapaxes(1, 2)))

    def _integrals(self, image: Image) -> Array:
        """(point, detector)"""
        if not image.any() or not len(self._points):
            return np.zeros_like(self._lengths)
        spans = [np.flatnonzero(image.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        box = np.pad(image[tuple(slice(span[0], span[-1] + 1) for span in spans)].astype(np.float32), 1)
        spacing_mm = np.array(self._grid.spacing_mm)
        corner_mm = [axis[span[0]] for axis, span in zip(self._grid.axes_mm, spans, strict=True)] - spacing_mm
        starts, ends = (
            np.ascontiguousarray((each - corner_mm) / spacing_mm, np.float32)
            for each in (self._points, self._detectors)
        )
        box = np.ascontiguousarray(box)
        means = parallel_map(lambda some: ray_means(box, starts[some], ends), bands(len(starts), _POINTS_A_TASK))
        return np.concatenate(means) * self._lengths


def _scatter_points(mu: Image, grid: ImageGrid, bore_mm: float) -> tuple[NDArray[np.float64], Array]:
    """(point, zyx) and each point's attenuation times volume: the centres of mass of the smallest cubes that do."""
    voxels = np.nonzero(mu > _FAINTEST * WATER_PER_MM)
    places = np.array([axis[index] for axis, index in zip(grid.axes_mm, voxels, strict=True)])
    inside = np.hypot(*places[1:]) < bore_mm
    places, mass = places[:, inside], mu[voxels][inside] * math.prod(grid.spacing_mm)
    indices, side_mm = np.array(voxels)[:, inside], min(grid.spacing_mm)
    while True:
        sides = np.maximum(np.rint(side_mm / np.array(grid.spacing_mm)), 1).astype(int)
        cubes, cube_of = np.unique(np.ravel_multi_index(indices // sides[:, None], grid.shape), return_inverse=True)
        if len(cubes) <= _MAX_POINTS:
            break
        side_mm *= 1.15
    masses = np.bincount(cube_of, mass)
    return np.array([np.bincount(cube_of, mass * axis) / masses for axis in places]).T, masses.astype(np.float32)


def accepted(
    energy_kev: NDArray[np.float64], window_kev: tuple[float, float], resolution: float
) -> NDArray[np.float64]:
    """The share of photons that fall in the window. The photopeak's width goes with the root of the energy."""
    sigma_kev = resolution * np.sqrt(ANNIHILATION_KEV * energy_kev) / FWHM_PER_SIGMA
    return np.asarray(ndtr((window_kev[1] - energy_kev) / sigma_kev) - ndtr((window_kev[0] - energy_kev) / sigma_kev))


def _turn_polynomial(window_kev: tuple[float, float], resolution: float) -> tuple[np.float32, tuple[np.float32, ...]]:
    """For `pair_sums`: the chance a steradian that a photon scatters so and is accepted, over an unscattered one's."""
    turns = np.linspace(0, 2, 2001)
    kept = 1 / (1 + turns)
    klein_nishina = kept**2 * (kept + 1 / kept - turns * (2 - turns))
    counted = accepted(ANNIHILATION_KEV * kept, window_kev, resolution)
    chance = klein_nishina / (4 * np.pi * klein_nishina.mean()) * counted / counted[0]
    n = np.flatnonzero(chance > 1e-3 * chance.max())[-1] + 1
    powers = chebyshev.cheb2poly(chebyshev.chebfit(np.linspace(-1, 1, n), chance[:n], _POLYNOMIAL_DEGREE))
    return np.float32(turns[n - 1]), tuple(powers[::-1].astype(np.float32))


def _transaxial_weights(geometry: SinogramGeometry, views: slice) -> csr_array:
    """Cubic interpolation around the ring, from pairs of detectors to the (view, bin) of some views."""
    scanner, mashing = geometry.scanner, geometry.mashing
    # The odd bins of a sinogram that is not arc-corrected lie half a step before the even ones.
    behind = 0 if geometry.arc_corrected else (np.arange(geometry.n_bins) - geometry.n_bins // 2) % 2 / 2
    steps = np.arange(geometry.n_views)[views, None] * mashing + (mashing - 1) / 2 - behind
    middle = steps * 2 * np.pi / scanner.n_crystals + np.radians(scanner.view_offset_deg)
    ends = np.stack([middle + geometry.half_angles, middle - geometry.half_angles + np.pi]).reshape(2, -1, 1)
    ends *= _N_AROUND / (2 * np.pi)
    nodes = np.floor(ends).astype(np.int32) + np.arange(-1, 3, dtype=np.int32)
    gap = np.abs(ends - nodes).astype(np.float32)
    weights = np.where(gap < 1, (gap + 1) * (gap - 1) * (gap - 2) / 2, (1 - gap) * (gap - 2) * (gap - 3) / 6)
    nodes %= _N_AROUND
    columns = nodes[0, :, :, None] * _N_AROUND + nodes[1, :, None]
    products = weights[0, :, :, None] * weights[1, :, None]
    offsets = np.arange(0, columns.size + 1, 16, dtype=np.int32)
    return csr_array((products.ravel(), columns.ravel(), offsets), shape=(len(columns), _N_AROUND**2))


@lru_cache(maxsize=4)
def _axial_weights(geometry: SinogramGeometry, ring_z_mm: tuple[float, ...]) -> Array:
    """Spline interpolation from pairs of the few rings to planes."""
    by_ring = CubicSpline(ring_z_mm, np.eye(len(ring_z_mm)))(geometry.scanner.ring_z_mm)
    pairs = geometry.ring_pairs
    by_pair = (by_ring[pairs.first, :, None] * by_ring[pairs.second, None]).reshape(len(pairs.plane), -1)
    return (np.add.reduceat(by_pair, geometry.first_pairs) / geometry.pairs_per_plane[:, None]).astype(np.float32)
