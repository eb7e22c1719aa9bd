"""Three planes and a maximum-intensity projection of a volume, as a radiologist expects to see them."""

from dataclasses import dataclass
from io import BytesIO
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sparsepet_clinical.imaging.volume import Volume

_SIDE_PX = 256


@dataclass(frozen=True)
class Picture:
    """`left` and `top` are the patient's directions at those edges."""

    title: str
    left: str
    top: str
    png: bytes


def centre_of_uptake_mm(volume: Volume) -> NDArray[np.float64]:
    """The LPS centroid of the positive values, or the middle of a volume that has none."""
    weights = np.maximum(volume.values, 0)
    profiles = [weights.sum(axis=others, dtype=np.float64) for others in ((0, 1), (0, 2), (1, 2))]
    index = [np.average(np.arange(p.size), weights=p if p.any() else None) for p in profiles]
    return (volume.affine @ [*index, 1])[:3]


def display_range(volume: Volume) -> tuple[float, float]:
    """From zero to just under the hottest voxels, so that one of them cannot wash out the rest."""
    values = volume.values[volume.values != 0]
    low, high = np.percentile(values, [0.05, 99.95]) if values.size else (0, 0)
    low = min(float(low), 0.0)
    return low, float(high) if high > low else low + 1


def draw_views(volume: Volume, point_mm: NDArray[np.float64], window: tuple[float, float]) -> list[Picture]:
    """Cuts through the LPS point, along the grid's axes that lie nearest to the patient's."""
    directions = volume.affine[:3, 2::-1] / volume.spacing_mm
    order = list(max(permutations(range(3)), key=lambda axes: np.abs(directions[range(3), axes]).sum()))
    flipped = directions[range(3), order] < 0
    values = np.flip(volume.values.transpose(order), tuple(np.flatnonzero(flipped)))  # Axes L, P, S.
    last = np.array(values.shape) - 1
    index = np.clip(np.rint(np.linalg.solve(volume.affine, [*point_mm, 1])[2::-1][order]), 0, last)
    x, y, z = np.where(flipped, last - index, index).astype(int)
    width, depth, height = values.shape * volume.spacing_mm[order]
    px_per_mm = _SIDE_PX / max(width, depth, height)

    def png(plane: NDArray[np.float32], across_mm: float, down_mm: float) -> bytes:
        grey = 255 * (1 - np.clip((plane - window[0]) / (window[1] - window[0]), 0, 1))
        size = max(1, round(across_mm * px_per_mm)), max(1, round(down_mm * px_per_mm))
        buffer = BytesIO()
        Image.fromarray(np.rint(grey).astype(np.uint8)).resize(size, Image.Resampling.BILINEAR).save(buffer, "PNG")
        return buffer.getvalue()

    return [
        Picture("Transaxial", "R", "A", png(values[:, :, z].T, width, depth)),
        Picture("Coronal", "R", "H", png(values[:, y, ::-1].T, width, height)),
        Picture("Sagittal", "A", "H", png(values[x, :, ::-1].T, depth, height)),
        Picture("MIP", "R", "H", png(values.max(axis=1)[:, ::-1].T, width, height)),
    ]
