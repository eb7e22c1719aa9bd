"""The evenly spaced rings and crystals that come closest to a scanner's detecting elements.

Gaps between modules, like missing modules, become absent crystals. Layers in depth become one crystal.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.petsird.elements import ModuleType
from sparsepet_clinical.tomography.geometry import MAX_CRYSTALS, MAX_RINGS
from sparsepet_clinical.tomography.scanner import Scanner, known_scanner

Values = NDArray[np.float64]

# The spacings that are tried, in widths of an element.
_SPACINGS = (0.8, 1.5)
_MAX_THICKNESS_MM = 60
# LSO's attenuation at 511 keV. BGO's is 10 % higher, which moves the mean depth by 0.3 mm.
_MU_PER_MM = 0.087
_SAME_LENGTH = 0.005
_MAX_SAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Cylinder:
    scanner: Scanner
    places: list[NDArray[np.int32]]
    """For each type of module, (module, element, 2): the ring and the crystal."""


def fit_cylinder(name: str, types: list[ModuleType]) -> Cylinder:
    """The file's x, y and z are taken for the scanner's. Raises InputError, worded to follow the scanner's name."""
    x, y, z = np.concatenate([each.centres_mm.reshape(-1, 3) for each in types]).T
    radii, turns = np.hypot(x, y), np.arctan2(x, -y) / (2 * np.pi)
    length_mm, width_mm, height_mm = np.min([each.size_mm for each in types], axis=0)
    radius_mm = float(radii.mean())
    if np.ptp(radii) > min(_MAX_THICKNESS_MM, radius_mm / 2):
        raise _not_cylindrical(f"its elements lie {radii.min():.0f} to {radii.max():.0f} mm from the z axis")
    n_most = 2 * math.pi * radius_mm / max(width_mm, 1e-3)
    if not (16 <= n_most <= MAX_CRYSTALS and 0.1 < height_mm <= np.ptp(z) * 1.5 <= MAX_RINGS * height_mm * 1.5):
        raise InputError(f"must have room for 2 to {MAX_RINGS} rings of 16 to {MAX_CRYSTALS} crystals.")

    rings, pitch_mm = _rings(z, height_mm)
    counts = np.arange(2 * math.ceil(n_most / _SPACINGS[1] / 2), math.ceil(n_most / _SPACINGS[0]), 2)
    n_crystals, phase = _crystals(turns, rings, counts)
    known = known_scanner(name)
    # Any crystal could be called the first. It is the one nearest the top, or nearest a built-in scanner's first.
    phase += round((known.view_offset_deg if known else 0) / 360 * n_crystals - phase)
    crystals = np.rint(turns * n_crystals - phase).astype(np.int32) % n_crystals

    # Each crystal is where its layers are on average.
    _, crystal_of, n_layers = np.unique(rings * n_crystals + crystals, return_inverse=True, return_counts=True)
    angles, z_fitted = 2 * np.pi * (crystals + phase) / n_crystals, rings * pitch_mm
    misses = (x - radius_mm * np.sin(angles), y + radius_mm * np.cos(angles), z - z_fitted - (z - z_fitted).mean())
    error_mm = float(np.linalg.norm([np.bincount(crystal_of, miss) / n_layers for miss in misses], axis=0).max())
    if error_mm > (tolerance_mm := max(pitch_mm, 2 * math.pi * radius_mm / n_crystals)):
        raise _not_cylindrical(f"a crystal lies {error_mm:.1f} mm off, and {tolerance_mm:.1f} mm is the limit")

    thickness_mm = float(length_mm * n_layers[0])
    scanner = Scanner(
        name=name,
        n_rings=int(rings.max()) + 1,
        n_crystals=n_crystals,
        inner_radius_mm=round(radius_mm - thickness_mm / 2, 3),
        depth_of_interaction_mm=round(_mean_depth_mm(thickness_mm), 3),
        ring_pitch_mm=round(pitch_mm, 5),
        view_offset_deg=round(360 * phase / n_crystals, 4),
    )
    if scanner.inner_radius_mm <= 0:
        raise _not_cylindrical("its elements reach the z axis")
    ends = np.cumsum([each.centres_mm.size // 3 for each in types])[:-1]
    places = np.split(np.stack([rings, crystals], axis=1), ends)
    places = [part.reshape(*each.shape[:2], 2) for part, each in zip(places, types, strict=True)]
    return Cylinder(known if known and _same(known, scanner) else scanner, places)


def _not_cylindrical(reason: str) -> InputError:
    return InputError(f"is not cylindrical: {reason}. Only cylindrical scanners can be reconstructed.")


def _ranked(positions: Values, densities: Values) -> tuple[NDArray[np.intp], Values]:
    """For grids of so many points a unit: their order from the best fit to the worst, and each one's phase."""
    distinct = np.unique(positions.round(5))
    sample = np.random.default_rng(0).permutation(distinct)[:_MAX_SAMPLES]
    waves = np.array([np.exp(2j * np.pi * density * sample).mean() for density in densities])
    return np.argsort(-np.abs(waves).round(9), kind="stable"), np.angle(waves) / (2 * np.pi)


def _rings(z: Values, height_mm: float) -> tuple[NDArray[np.int32], float]:
    """Each element's ring, and the pitch. Elements that lie side by side along z never share a ring."""
    z = z - z.min()
    levels = np.unique(z.round(3))
    counts = np.arange(max(math.ceil(z.max() / height_mm / _SPACINGS[1]), 1), z.max() / height_mm / _SPACINGS[0] + 1)
    order, phases = _ranked(z, counts / z.max())
    for best in order:
        ring_of = np.rint(levels * counts[best] / z.max() - phases[best])
        if not ((np.diff(ring_of) == 0) & (np.diff(levels) > height_mm / 2)).any():
            rings = np.rint(z * counts[best] / z.max() - phases[best]).astype(np.int32)
            return rings - rings.min(), float(np.polyfit(rings, z, 1)[0])
    raise _not_cylindrical("its elements do not form rings")


def _crystals(turns: Values, rings: NDArray[np.int32], counts: NDArray[np.intp]) -> tuple[int, float]:
    """The crystals a ring, and where one lies. All must have as many elements, or they would differ in efficiency."""
    order, phases = _ranked(turns, counts.astype(float))
    for best in order[:64]:
        n = int(counts[best])
        n_layers = np.bincount(rings * n + np.rint(turns * n - phases[best]).astype(np.int32) % n)
        if n_layers[n_layers > 0].min() == n_layers.max():
            return n, float(phases[best])
    raise _not_cylindrical("its elements do not fall evenly on crystals around a ring")


def _mean_depth_mm(thickness_mm: float) -> float:
    """Where the photons that a crystal stops do so."""
    depths = np.linspace(0, thickness_mm, 1001)
    return float(np.average(depths, weights=np.exp(-_MU_PER_MM * depths)))


def _same(known: Scanner, found: Scanner) -> bool:
    return (
        (known.n_rings, known.n_crystals, known.virtual_crystals) == (found.n_rings, found.n_crystals, False)
        and math.isclose(known.radius_mm, found.radius_mm, rel_tol=_SAME_LENGTH)
        and math.isclose(known.ring_pitch_mm, found.ring_pitch_mm, rel_tol=_SAME_LENGTH)
        and abs(known.view_offset_deg - found.view_offset_deg) < 0.02
    )
