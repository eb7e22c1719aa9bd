"""Finding a cylinder that lies along the scanner, and computing its attenuation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sparsepet_clinical.imaging.resample import grid_around, smoothed
from sparsepet_clinical.imaging.volume import Units, Volume, median_by_mass

ACRYLIC_PER_MM = 0.0112
_N_RAYS = 72
_RAY_STEP_MM = 0.5
_MIN_RADIUS_MM = 35.0
_MAP_VOXEL_MM = 2.0

Axes = tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]


@dataclass(frozen=True, kw_only=True)
class Cylinder:
    """In the scanner's axes. `centre_mm` is the axis' (x, y) at z = 0, and `slope` its change with z."""

    centre_mm: NDArray[np.float64]
    slope: NDArray[np.float64]
    radius_mm: float
    ends_mm: tuple[float, float]
    ends_seen: tuple[bool, bool]
    """Where an end is not seen, `ends_mm` has the image's own."""
    roundness_mm: float
    """How far the outline strays from a circle, as a root mean square."""

    @property
    def middle_mm(self) -> NDArray[np.float64]:
        z = sum(self.ends_mm) / 2
        return np.array([*(self.centre_mm + self.slope * z), z])

    def with_length(self, length_mm: float) -> Self:
        """An end that is not seen follows from the other. With neither, the cylinder is taken to be centred."""
        (low, high), (low_seen, high_seen) = self.ends_mm, self.ends_seen
        if low_seen == high_seen:
            low = (low + high - length_mm) / 2
        elif high_seen:
            low = high - length_mm
        return replace(self, ends_mm=(low, low + length_mm))

    def around_axis(self, volume: Volume) -> Axes:
        """The (z, y, x) of an upright volume's voxels, with y and x counted from the axis. They broadcast."""
        z, y, x = np.ix_(*axes_mm(volume))
        return z, y - self.centre_mm[1] - self.slope[1] * z, x - self.centre_mm[0] - self.slope[0] * z


def axes_mm(volume: Volume) -> list[NDArray[np.float64]]:
    """The voxel centres of an upright volume along z, y and x."""
    shape, affine = volume.values.shape, volume.affine
    return [affine[k, 3] + affine[k, k] * np.arange(n) for k, n in zip((2, 1, 0), shape, strict=True)]


def fit_cylinder(volume: Volume) -> Cylinder:
    """The best circle around what an upright volume shows, with or without attenuation correction."""
    z, y, x = axes_mm(volume)
    mean = ndimage.gaussian_filter(volume.values.mean(axis=0), 1)
    regions, _ = ndimage.label(ndimage.binary_fill_holes(mean > median_by_mass(mean) / 2))
    rows, columns = np.nonzero(regions == np.bincount(regions.ravel(), regions.ravel() > 0).argmax())
    centre = np.array([x[columns].mean(), y[rows].mean()])
    radius = max(float(np.sqrt(len(rows) / np.pi) * (x[1] - x[0])), _MIN_RADIUS_MM)

    inner = np.hypot(y[:, None] - centre[1], x - centre[0]) < 0.8 * radius
    (low, high), seen = _ends(z, volume.values[:, inner].mean(axis=1), volume.units is Units.PER_MM)
    body = np.flatnonzero(abs(z - (low + high) / 2) <= max(0.42 * (high - low), z[1] - z[0]))
    for _ in range(2):
        centre, radius, roundness = _circle(volume.values[body].mean(axis=0), x, y, centre, radius)
    halves = np.array_split(body, 2)
    first, second = (_circle(volume.values[half].mean(axis=0), x, y, centre, radius)[0] for half in halves)
    slope = (second - first) / (z[halves[1]].mean() - z[halves[0]].mean())
    return Cylinder(
        centre_mm=centre - slope * z[body].mean(),
        slope=slope,
        radius_mm=radius,
        ends_mm=(low, high),
        ends_seen=seen,
        roundness_mm=roundness,
    )


def _ends(
    z: NDArray[np.float64], profile: NDArray[np.float32], is_map: bool
) -> tuple[tuple[float, float], tuple[bool, bool]]:
    """Where the profile falls to half. A slice of zeros in an emission image was not measured."""
    kept = np.ones(len(z), bool) if is_map or not profile.any() else profile > 0
    z, profile = z[kept], profile[kept] / (median_by_mass(profile) or 1) - 0.5
    above = np.flatnonzero(profile >= 0)
    first, last = (above[0], above[-1]) if len(above) else (0, len(z) - 1)
    seen = bool(first > 0), bool(last < len(z) - 1)
    low = np.interp(0, profile[[first - 1, first]], z[[first - 1, first]]) if seen[0] else z[0]
    high = np.interp(0, profile[[last + 1, last]], z[[last + 1, last]]) if seen[1] else z[-1]
    return (float(low), float(high)), seen


def _circle(
    plane: NDArray[np.float32],
    x: NDArray[np.float64],
    y: NDArray[np.float64],
    centre: NDArray[np.float64],
    radius: float,
) -> tuple[NDArray[np.float64], float, float]:
    """Through the steepest fall along rays from `centre`: the better centre, the radius and the scatter about it."""
    angles = np.arange(_N_RAYS) * 2 * np.pi / _N_RAYS
    steps = np.arange(0.6 * radius, 1.4 * radius, _RAY_STEP_MM)
    columns = (centre[0] + np.cos(angles)[:, None] * steps - x[0]) / (x[1] - x[0])
    rows = (centre[1] + np.sin(angles)[:, None] * steps - y[0]) / (y[1] - y[0])
    rays = ndimage.map_coordinates(ndimage.gaussian_filter(plane, 0.7), [rows, columns], order=3)
    edges = steps[np.gradient(rays, axis=1).argmin(axis=1)]
    # A shift of a few mm adds one harmonic to the radius. A table or a filling port spoils a few rays.
    design, kept = np.stack([np.cos(angles), np.sin(angles), np.ones(_N_RAYS)], axis=1), np.ones(_N_RAYS, bool)
    for _ in range(3):
        solution = np.linalg.lstsq(design[kept], edges[kept])[0]
        misses = abs(edges - design @ solution)
        kept = misses <= np.quantile(misses, 0.85)
    return centre + solution[:2], float(solution[2]), float(np.sqrt(np.mean(misses[kept] ** 2)))


def unevenness(volume: Volume, cylinder: Cylinder) -> float:
    """How far the inside strays from what its distance from the axis predicts, as a share of its mean."""
    z, y, x = cylinder.around_axis(volume)
    radii, (low, high) = np.hypot(y, x), cylinder.ends_mm
    inside = (radii < 0.85 * cylinder.radius_mm) & (abs(z - (low + high) / 2) <= 0.4 * (high - low))
    if (
        cylinder.radius_mm < _MIN_RADIUS_MM
        or not inside.any()
        or volume.values[radii < 1.1 * cylinder.radius_mm].sum() < volume.values.sum() / 3
    ):
        return np.inf
    values, rings = smoothed(volume, 20.0).values[inside], (radii[inside] / 4).astype(int)
    means = np.bincount(rings, values) / np.maximum(np.bincount(rings), 1)
    return float(abs(values - means[rings]).max() / (values.mean() or 1))


def computed_map(cylinder: Cylinder, wall_mm: float, filling_per_mm: float, span_mm: float) -> Volume:
    """A filled acrylic cylinder, on a grid that holds it and at least `span_mm` about the scanner's centre."""
    low, high = cylinder.ends_mm
    length_mm = max(span_mm, 2 * (max(-low, high) + wall_mm)) + 4 * _MAP_VOXEL_MM
    width_mm = 2 * (cylinder.radius_mm + wall_mm + 40) + length_mm * abs(cylinder.slope).max()
    grid = grid_around([*cylinder.centre_mm, 0], [width_mm, width_mm, length_mm], _MAP_VOXEL_MM)
    z, y, x = (axis.astype(np.float32) for axis in cylinder.around_axis(grid))
    depths_mm = cylinder.radius_mm - np.hypot(y, x), np.minimum(z - low, high - z)

    def share(margin_mm: float) -> NDArray[np.float32]:
        across, along = (np.clip((depth + margin_mm) / _MAP_VOXEL_MM + 0.5, 0, 1) for depth in depths_mm)
        return across * along

    values = ACRYLIC_PER_MM * share(wall_mm) + (filling_per_mm - ACRYLIC_PER_MM) * share(0.0)
    return Volume(values.astype(np.float32), grid.affine, Units.PER_MM)
