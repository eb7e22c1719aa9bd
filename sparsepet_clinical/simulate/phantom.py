"""An object in the scanner's frame, and lesions added to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
import torch
from numpy.typing import NDArray

from sparsepet_clinical.imaging.volume import WATER_PER_MM
from sparsepet_clinical.tomography.filters import gaussian_blur, regridded
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.grid import ImageGrid, image_grid

# Linear attenuation at 511 keV, per mm.
SOFT_TISSUE, LUNG, BONE = WATER_PER_MM, 0.003, 0.0145
_OVERSAMPLING = 1.5
_LESION_GAP_MM = 15.0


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


def texture(grid: ImageGrid, scale_mm: float, strength: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """A smooth random factor whose logarithm has the spread `strength` at knots `scale_mm` apart."""
    knots = [max(round(n * step / scale_mm), 2) for n, step in zip(grid.shape, grid.spacing_mm, strict=True)]
    coarse = torch.from_numpy(rng.normal(0, strength, (1, 1, *knots)).astype(np.float32))
    return torch.nn.functional.interpolate(coarse, grid.shape, mode="trilinear")[0, 0].exp_().numpy()


def with_lesions(
    phantom: Phantom,
    rng: np.random.Generator,
    diameters_mm: Sequence[float],
    ratios: Sequence[float],
    *,
    axial_share: float = 0.75,
    unevenness: float = 0.0,
) -> Phantom:
    """Add as many of the lesions as fit apart, anywhere in tissue that takes up tracer. `ratios` repeats.

    They lie in the central `axial_share` of the field: by default, what a bed position gives a whole-body scan.
    `unevenness` is the spread of the logarithms of a lesion's three axes.
    """
    if not len(diameters_mm):
        return phantom
    places = _places(phantom, axial_share)
    places = places[rng.permutation(len(places))[:20_000]]
    places += rng.uniform(-0.5, 0.5, places.shape) * 2 * phantom.grid.pixel_mm
    activity, lesions = phantom.activity.copy(), list(phantom.lesions)

    def room_mm(lesion: Lesion) -> NDArray[np.float64]:
        return np.linalg.norm(places - lesion.centre_mm, axis=1) - lesion.diameter_mm / 2 - _LESION_GAP_MM

    room = np.min([np.full(len(places), np.inf), *map(room_mm, lesions)], axis=0)
    for diameter_mm, ratio in zip(diameters_mm, cycle(ratios)):
        if (fits := room > diameter_mm / 2).any():
            z, y, x = places[fits.argmax()].tolist()
            radii = diameter_mm / 2 * np.exp(unevenness * rng.standard_normal(3))
            box, inside = ellipsoid(phantom.grid, (z, y, x), radii.tolist())
            activity[box] *= 1 + (ratio - 1) * inside
            lesions.append(Lesion((z, y, x), diameter_mm, ratio))
            room = np.minimum(room, room_mm(lesions[-1]))
    return replace(phantom, activity=activity, lesions=tuple(lesions))


def _places(phantom: Phantom, axial_share: float) -> NDArray[np.float64]:
    """(place, zyx): about 10 mm or more from air and lung, with at least half the tissue's median uptake."""
    fine = phantom.grid
    grid = ImageGrid(fine.matrix // 2, 2 * fine.pixel_mm, fine.n_slices // 2, 2 * fine.slice_mm)
    mu, activity = (regridded(torch.from_numpy(each), fine, grid) for each in (phantom.mu_per_mm, phantom.activity))
    inside = gaussian_blur((mu > 0.7 * SOFT_TISSUE).float(), grid, 15) > 0.94
    uptake = gaussian_blur(activity, grid, 8)
    indices = (inside & (uptake >= uptake[inside].median() / 2)).nonzero().numpy()
    places = np.stack([axis_mm[index] for axis_mm, index in zip(grid.axes_mm, indices.T, strict=True)], axis=1)
    return places[np.abs(places[:, 0]) <= axial_share * grid.axes_mm[0][-1]]
