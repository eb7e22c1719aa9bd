"""The flips, rotation and shift that lay our image of a phantom on the console's."""

from dataclasses import dataclass, replace
from itertools import product
from math import remainder
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, optimize

from sparsepet_clinical.calibration.cylinder import axes_mm
from sparsepet_clinical.imaging.registration import coarsened
from sparsepet_clinical.imaging.resample import grid_around, positions_mm, resample, smoothed
from sparsepet_clinical.imaging.volume import Volume, median_by_mass
from sparsepet_clinical.tomography.placement import Alignment, to_gantry

REACH_MM = 45.0
"""How far from the scanner's centre a match is looked for."""
_FINE_MM, _BROAD_MM = 10.0, 40.0
_SEARCH_MM, _SEARCH_DEG, _DISTINCT_DEG = 8.0, 6, 18


@dataclass(frozen=True)
class Fit:
    """`alignment` takes the scanner's axes to the console image's. `correlation` is that of their details."""

    alignment: Alignment
    correlation: float


def best_fits(ours: Volume, console: Volume, reach_z_mm: tuple[float, float], n_tried: int = 4) -> list[Fit]:
    """The best fit, and then those of the `n_tried` likeliest that differ from it by a flip or a large turn.

    Both images are in axes like the scanner's, and ours is upright. Its centre is looked for within `reach_z_mm`.
    """
    own, theirs = _details(ours), _details(console)
    points, values = _samples(ours, own)
    starts = _starts(own, theirs, 2 * np.hypot(*points.T[:2]).max(), reach_z_mm)[:n_tried]
    fits = [_refined(start, points, values, theirs, reach_z_mm) for start in starts]
    best, *others = sorted(fits, key=lambda fit: -fit.correlation)
    rivals = [fit for fit in others if difference(best.alignment, fit.alignment)]
    return [replace(fit, alignment=_least_turned(fit.alignment)) for fit in (best, *rivals)]


def difference(one: Alignment, other: Alignment) -> str:
    """In words, what sets two alignments far apart, or nothing."""
    first, second = (to_gantry(each)[:3, :3] for each in (one, other))
    change = second @ first.T
    kinds = ["a flip across the scanner"] if np.linalg.det(change[:2, :2]) < 0 else []
    if not kinds and (turn := abs(np.degrees(np.arctan2(change[1, 0], change[0, 0])))) > _DISTINCT_DEG / 2:
        kinds.append(f"a turn of {turn:.0f} degrees")
    return " with ".join(kinds + ["a flip along the scanner"] * bool(change[2, 2] < 0))


def _details(volume: Volume) -> Volume:
    """Without noise, and without the slow changes that attenuation and scatter make. End slices stand for beyond."""
    volume = coarsened(volume, max(volume.spacing_mm.max(), 4.0)) if volume.spacing_mm[1] < 3 else volume
    fine, broad = (smoothed(volume, fwhm_mm).values for fwhm_mm in (_FINE_MM, _BROAD_MM))
    return replace(volume, values=fine - broad)


def _samples(ours: Volume, details: Volume) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Points in and around the phantom, away from the noisy end slices, and our details there."""
    level, z = smoothed(ours, 2 * _FINE_MM).values, axes_mm(ours)[0]
    outline = ndimage.binary_fill_holes(level.max(axis=0) > median_by_mass(level) / 5)
    keep = np.zeros(level.shape, bool)
    lattice = tuple(slice(None, None, max(int(_SEARCH_MM / step), 1)) for step in ours.spacing_mm)
    keep[lattice] = True
    keep &= ndimage.distance_transform_edt(~outline) * ours.spacing_mm[1] <= _FINE_MM
    keep[abs(z - z.mean()) > 0.43 * np.ptp(z)] = False
    points = positions_mm(ours, np.argwhere(keep))
    values = _at(details, points)
    values -= values.mean()
    return points, values / (np.linalg.norm(values) or 1)


def _at(volume: Volume, points_mm: NDArray[np.float64]) -> NDArray[np.float64]:
    to_voxels = np.linalg.inv(volume.affine)[2::-1]
    voxels = to_voxels[:, :3] @ points_mm.T + to_voxels[:, 3:]
    return ndimage.map_coordinates(volume.values, voxels, np.float64, order=1, mode="nearest")


def _starts(own: Volume, theirs: Volume, width_mm: float, reach_z_mm: tuple[float, float]) -> list[Alignment]:
    """For each handedness, the best turn and the best that is distinct from it, with their shifts; the best first."""
    z, width_mm, middle_mm = axes_mm(own)[0], width_mm + REACH_MM, sum(reach_z_mm) / 2
    extent_mm = np.array([width_mm, width_mm, np.ptp(z) + reach_z_mm[1] - reach_z_mm[0]])
    sizes = [fft.next_fast_len(round(each / _SEARCH_MM), real=True) for each in extent_mm]
    grid = grid_around([0, 0, 0], np.array(sizes) * _SEARCH_MM, _SEARCH_MM)
    target = fft.rfftn(
        resample(theirs, grid_around([0, 0, middle_mm], np.array(sizes) * _SEARCH_MM, _SEARCH_MM)).values
    )
    along, down, across = np.ix_(*(fft.fftfreq(n, 1 / (n * _SEARCH_MM)) for n in grid.values.shape))
    in_reach = (np.hypot(down, across) <= REACH_MM) & (abs(along) <= max(reach_z_mm[1] - middle_mm, _SEARCH_MM))

    found: dict[tuple[bool, bool], list[tuple[float, Alignment]]] = {}
    for flip_x, angle in product((False, True), range(-180, 180, _SEARCH_DEG)):
        turn = Alignment(flips=(flip_x, False, False), rotation_deg=angle)
        turned = resample(replace(own, affine=to_gantry(turn) @ own.affine), grid).values
        for flip_z in (False, True):
            scores = fft.irfftn(target * fft.rfftn(turned[::-1] if flip_z else turned).conj(), turned.shape)
            k, j, i = np.unravel_index(np.where(in_reach, scores, -np.inf).argmax(), scores.shape)
            shift = (float(across[0, 0, i]), float(down[0, j, 0]), float(along[k, 0, 0] + middle_mm))
            start = replace(turn, flips=(flip_x, False, flip_z), offset_mm=shift)
            found.setdefault((flip_x, flip_z), []).append((float(scores[k, j, i]), start))
    peaks = []
    for scored in found.values():
        best = max(scored, key=itemgetter(0))
        apart = [
            each for each in scored if abs(remainder(each[1].rotation_deg - best[1].rotation_deg, 360)) > _DISTINCT_DEG
        ]
        peaks += [best, max(apart, key=itemgetter(0))]
    return [start for _, start in sorted(peaks, key=itemgetter(0), reverse=True)]


def _refined(
    start: Alignment,
    points: NDArray[np.float64],
    values: NDArray[np.float64],
    theirs: Volume,
    reach_z_mm: tuple[float, float],
) -> Fit:
    def aligned(numbers: NDArray[np.float64]) -> Alignment:
        angle, x, y, z = numbers.tolist()
        return replace(start, rotation_deg=angle, offset_mm=(x, y, z))

    def misses(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        transform = to_gantry(aligned(numbers))
        seen = _at(theirs, points @ transform[:3, :3].T + transform[:3, 3])
        seen -= seen.mean()
        return seen / (np.linalg.norm(seen) or 1) - values

    low = np.array([start.rotation_deg - _SEARCH_DEG, -REACH_MM, -REACH_MM, reach_z_mm[0] - _SEARCH_MM])
    high = np.array([start.rotation_deg + _SEARCH_DEG, REACH_MM, REACH_MM, reach_z_mm[1] + _SEARCH_MM])
    first = np.clip([start.rotation_deg, *start.offset_mm], low, high)
    # Counted from the start, so that the first steps are of about a voxel wherever the table stood.
    best = optimize.least_squares(
        lambda steps: misses(first + steps - 1),
        np.ones(4),
        bounds=(low - first + 1, high - first + 1),
        ftol=1e-4,
        max_nfev=15,
    )
    return Fit(aligned(first + best.x - 1), 1 - float(best.cost))


def _least_turned(alignment: Alignment) -> Alignment:
    """The same transform, with half a turn given as flips of both x and y."""
    n_halves = round(alignment.rotation_deg / 180)
    (x, y, z), odd = alignment.flips, bool(n_halves % 2)
    return replace(alignment, flips=(x != odd, y != odd, z), rotation_deg=alignment.rotation_deg - 180 * n_halves)
