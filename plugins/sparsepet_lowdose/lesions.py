"""Spheres of changed uptake, or of changed MR signal, and where they go."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume

LESION_KINDS = ((4.0, 10.0), (0.7, 20.0), (4.0, 12.0), (2.0, 12.0), (4.0, 20.0), (2.0, 10.0), (4.0, 8.0))
FINDING_KINDS = ((1.0, 12.0), (1.0, 20.0))
"""Each kind is a ratio to the uptake that was there, and a diameter in mm."""

_GAP_MM = 20.0


@dataclass(frozen=True)
class Sphere:
    """A lesion that MR does not show or, with a ratio of 1, an MR finding that PET does not share."""

    ratio: float
    diameter_mm: float
    centre_mm: tuple[float, float, float]

    def cover(self, grid: Volume) -> tuple[tuple[slice, ...], NDArray[np.float32]]:
        """A box of `grid`, and about what fraction of each voxel in it lies in the sphere."""
        centre = np.linalg.solve(grid.affine, [*self.centre_mm, 1])[2::-1]
        reach = self.diameter_mm / 2 / grid.spacing_mm + 1
        first, last = (np.clip(edge, 0, grid.values.shape).astype(int) for edge in (centre - reach, centre + reach + 1))
        voxels = np.moveaxis(np.indices(tuple(last - first)), 0, -1) + first
        distance_mm = np.linalg.norm(api.positions_mm(grid, voxels) - self.centre_mm, axis=-1)
        fraction = np.clip(0.5 + (self.diameter_mm / 2 - distance_mm) / grid.spacing_mm.mean(), 0, 1)
        return tuple(map(slice, first, last)), fraction.astype(np.float32)

    def mean(self, volume: Volume) -> float:
        box, fraction = self.cover(volume)
        return float(np.average(volume.values[box], weights=fraction))


def place_spheres(labels: Volume, kinds: Iterable[tuple[float, float]], rng: np.random.Generator) -> list[Sphere]:
    """One sphere of each kind, centred anywhere in grey or white matter, while there is room for them apart."""
    free = api.positions_mm(labels, 2 * np.argwhere(parenchyma(labels)[::2, ::2, ::2]))
    room_mm = np.full(len(free), np.inf)
    spheres = []
    for ratio, diameter_mm in kinds:
        places = free[room_mm > diameter_mm / 2 + _GAP_MM]
        if not len(places):
            break
        x, y, z = rng.choice(places).round(2).tolist()
        spheres.append(Sphere(ratio, diameter_mm, (x, y, z)))
        room_mm = np.minimum(room_mm, np.linalg.norm(free - (x, y, z), axis=1) - diameter_mm / 2)
    return spheres


def parenchyma(labels: Volume) -> NDArray[np.bool_]:
    """Grey and white matter."""
    tissues = [tissue for name, tissue in api.BRAIN_TISSUES.items() if name not in ("ventricles", "choroid plexus")]
    return np.isin(labels.values, [label for tissue in tissues for label in tissue.labels])


def uptake_gain(grid: Volume, lesions: Sequence[Sphere]) -> NDArray[np.float32]:
    """What the lesions multiply uptake by."""
    gain = np.ones_like(grid.values)
    for lesion in lesions:
        box, fraction = lesion.cover(grid)
        gain[box] += (lesion.ratio - 1) * fraction
    return gain


def with_findings(labels: Volume, findings: Sequence[Sphere]) -> Volume:
    """The label map that MR sees."""
    values, tissue = labels.values.copy(), parenchyma(labels)
    for finding in findings:
        box, fraction = finding.cover(labels)
        values[box][(fraction > 0.5) & tissue[box]] = api.MR_FINDING
    return Volume(values, labels.affine, labels.units)
