"""Random body and head phantoms, in the scanner's frame. Activity is relative to soft tissue."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import interpolate

from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.grid import ImageGrid, image_grid

# Linear attenuation at 511 keV, per mm.
_SOFT_TISSUE, _LUNG, _BONE = 0.0096, 0.003, 0.0145
_OVERSAMPLING = 1.5


@dataclass(frozen=True)
class Lesion:
    """A sphere centred at (z, y, x), whose uptake is `ratio` times that of the tissue that it replaces."""

    centre_mm: tuple[float, float, float]
    diameter_mm: float
    ratio: float


@dataclass(frozen=True, eq=False)
class Phantom:
    """Both images are (z, y, x) on `grid`."""

    grid: ImageGrid
    activity: NDArray[np.float32]
    mu_per_mm: NDArray[np.float32]
    lesions: tuple[Lesion, ...] = ()


def fine_grid(geometry: SinogramGeometry) -> ImageGrid:
    """A grid finer than the reconstruction's and out of step with it, so that the two share no voxel model."""
    usual = image_grid(geometry)
    return ImageGrid(
        round(usual.matrix * _OVERSAMPLING),
        usual.pixel_mm / _OVERSAMPLING,
        round(usual.n_slices * _OVERSAMPLING) + 2,
        usual.slice_mm / _OVERSAMPLING,
    )


def ellipsoid(
    grid: ImageGrid, centre_mm: Sequence[float], radii_mm: Sequence[float]
) -> tuple[tuple[slice, ...], NDArray[np.float32]]:
    """The box around a (z, y, x) ellipsoid, and about how much of each of its voxels is inside."""
    box, offsets = [], []
    for axis_mm, centre, radius in zip(grid.axes_mm, centre_mm, radii_mm, strict=True):
        box.append(slice(*np.searchsorted(axis_mm, centre + (radius + grid.pixel_mm) * np.array([-1, 1]))))
        offsets.append(((axis_mm[box[-1]] - centre) / radius).astype(np.float32))
    z, y, x = np.ix_(*offsets)
    depth = (1 - np.sqrt(z**2 + y**2 + x**2)) * np.float32(min(radii_mm) / grid.pixel_mm)
    return tuple(box), np.clip(depth + 0.5, 0, 1)


def body_phantom(
    grid: ImageGrid,
    rng: np.random.Generator,
    *,
    head: bool = False,
    lesion_diameters_mm: Sequence[float] = (10, 13, 17, 22),
    lesion_ratios: Sequence[float] = (4.0,),
) -> Phantom:
    """A trunk with organs, spine and perhaps lungs and arms, or a head, with texture and separate lesions."""
    activity, mu = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.float32)
    half_length_mm, reach_mm = grid.axes_mm[0][-1], 0.85 * grid.axes_mm[2][-1]

    def paint(centre: Sequence[float], radii: Sequence[float], uptake: float, attenuation: float) -> None:
        box, inside = ellipsoid(grid, centre, radii)
        activity[box] += inside * (uptake - activity[box])
        mu[box] += inside * (attenuation - mu[box])

    width = min(rng.uniform(68, 85) if head else rng.uniform(135, 195), 0.8 * reach_mm)
    depth = width * (rng.uniform(1.1, 1.25) if head else rng.uniform(0.6, 0.8))
    length = rng.uniform(80, 105) if head else rng.uniform(3, 8) * max(half_length_mm, 120)
    radii = np.array([length, depth, width])
    centre = rng.uniform(-1, 1, 3) * [0.3 * half_length_mm, 0.1 * width, 0.07 * width]
    interior = np.array([min(half_length_mm, 0.6 * length), 0.6 * depth, 0.65 * width])

    def inner_point() -> NDArray[np.float64]:
        return centre * [head, 1, 1] + rng.uniform(-1, 1, 3) * interior

    if head:
        cortex = rng.uniform(4, 8)
        for inset, uptake, attenuation in (
            (0, 1, _SOFT_TISSUE),
            (5, 0.4, _BONE),
            (11, cortex, _SOFT_TISSUE),
            (18, cortex / 3, _SOFT_TISSUE),
        ):
            paint(list(centre), list(radii - inset), uptake, attenuation)
        for _ in range(60):
            paint(list(inner_point()), list(rng.uniform(4, 14, 3)), cortex * rng.uniform(0.1, 1), _SOFT_TISSUE)
    else:
        paint(list(centre), list(radii), rng.uniform(0.4, 0.8), 0.93 * _SOFT_TISSUE)
        paint(list(centre), list(radii - rng.uniform(8, 25)), 1, _SOFT_TISSUE)
        arm, has_arms, has_lungs = rng.uniform(32, 45), rng.random() < 0.5, rng.random() < 0.4
        lung_z = rng.uniform(-1.5, 0) * half_length_mm
        for side in (-1, 1):
            if has_arms and width + 2 * arm < reach_mm * 1.1:
                paint((0, centre[1], centre[2] + side * (width + arm)), (length, arm, arm), 0.8, _SOFT_TISSUE)
            if has_lungs:
                paint(
                    (lung_z, centre[1], centre[2] + side * 0.45 * width),
                    (110, depth / 2, width / 3.3),
                    0.4,
                    _LUNG,
                )
        for _ in range(max(round(half_length_mm / 15), 5)):
            organ = rng.uniform(0.5, 1.4, 3) * rng.uniform(0.08, 0.28) * width
            paint(
                list(inner_point()),
                list(organ),
                rng.choice([0.4, 1.6, 2.5, 3.5]) * rng.uniform(0.8, 1.2),
                _SOFT_TISSUE,
            )
        if rng.random() < 0.5:
            paint(list(inner_point()), list(rng.uniform(15, 32, 3)), rng.uniform(6, 20), _SOFT_TISSUE)
        for z in np.arange(-half_length_mm - rng.uniform(0, 30), half_length_mm + 30, 30):
            paint((z, centre[1] + 0.55 * depth, centre[2]), (13, 16, 19), rng.uniform(1.3, 2), _BONE)

    for scale_mm, strength in ((40, 0.2), (12, 0.12)):
        knots = [max(round(n * step / scale_mm), 2) for n, step in zip(grid.shape, grid.spacing_mm, strict=True)]
        coarse = torch.from_numpy(rng.normal(0, strength, (1, 1, *knots)).astype(np.float32))
        activity *= interpolate(coarse, grid.shape, mode="trilinear")[0, 0].exp_().numpy()

    lesions: list[Lesion] = []
    for diameter_mm, lesion_ratio in zip(lesion_diameters_mm, cycle(lesion_ratios)):
        for _ in range(200):
            z, y, x = inner_point().tolist()
            gaps = [
                np.linalg.norm(np.subtract((z, y, x), other.centre_mm)) - other.diameter_mm / 2 for other in lesions
            ]
            if abs(z) < half_length_mm - diameter_mm and min(gaps, default=np.inf) > diameter_mm / 2 + 15:
                box, inside = ellipsoid(grid, (z, y, x), [diameter_mm / 2] * 3)
                activity[box] *= 1 + (lesion_ratio - 1) * inside
                lesions.append(Lesion((z, y, x), diameter_mm, lesion_ratio))
                break
    return Phantom(grid, activity, mu, tuple(lesions))
