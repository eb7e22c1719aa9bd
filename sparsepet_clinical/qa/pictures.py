"""Three planes and a maximum-intensity projection of a volume, as a radiologist expects to see them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from sparsepet_clinical.imaging.volume import Volume

SIDE_PX = 256
_N_SAMPLES = 2_000_000
_TICK_PX = 7
_TICK_COLOUR = "#008a7a"

Plane = NDArray[np.float32]


@dataclass(frozen=True)
class View:
    """`left` and `top` are the patient's directions at those edges. `axes` run across and down, as L, P and S."""

    title: str
    left: str
    top: str
    axes: tuple[int, int]


VIEWS = (
    View("Transaxial", "R", "A", (0, 1)),
    View("Coronal", "R", "H", (0, 2)),
    View("Sagittal", "A", "H", (1, 2)),
    View("MIP", "R", "H", (0, 2)),
)


def centre_of_uptake_mm(volume: Volume) -> NDArray[np.float64]:
    """The LPS centroid of the positive values, or the middle of a volume that has none."""
    weights = np.maximum(volume.values, 0)
    profiles = [weights.sum(axis=others, dtype=np.float64) for others in ((0, 1), (0, 2), (1, 2))]
    index = [np.average(np.arange(p.size), weights=p if p.any() else None) for p in profiles]
    return (volume.affine @ [*index, 1])[:3]


def display_range(volume: Volume) -> tuple[float, float]:
    """From zero to just under the hottest voxels, so that one of them cannot wash out the rest."""
    step = math.ceil((volume.values.size / _N_SAMPLES) ** (1 / 3))
    sample = volume.values[::step, ::step, ::step]
    values = sample[sample != 0]
    low, high = np.percentile(values, [0.05, 99.95]) if values.size else (0, 0)
    low = min(float(low), 0.0)
    return low, float(high) if high > low else low + 1


class Cuts:
    """The `VIEWS` of one grid through an LPS point, along the axes that lie nearest to the patient's."""

    def __init__(self, grid: Volume, point_mm: NDArray[np.float64]) -> None:
        directions = grid.affine[:3, 2::-1] / grid.spacing_mm
        self._order = list(max(permutations(range(3)), key=lambda axes: np.abs(directions[range(3), axes]).sum()))
        # The last axis runs towards the feet, as a picture's rows do.
        flipped = (directions[range(3), self._order] < 0) ^ [False, False, True]
        self._flipped = tuple(np.flatnonzero(flipped).tolist())
        shape = np.array(grid.values.shape)[self._order]
        index = np.clip(np.rint(np.linalg.solve(grid.affine, [*point_mm, 1])[2::-1][self._order]), 0, shape - 1)
        self._index = np.where(flipped, shape - 1 - index, index).astype(int)
        extent_mm = shape * grid.spacing_mm[self._order]
        self._size_px = np.maximum(1, np.rint(extent_mm * SIDE_PX / extent_mm.max())).astype(int)
        self._point_px = (self._index + 0.5) / shape * self._size_px

    def planes(self, values: NDArray[np.float32]) -> list[Plane]:
        """Each view at its size in pixels. The projection keeps the value furthest from zero, with its sign."""
        values = np.flip(values.transpose(self._order), self._flipped)
        x, y, z = self._index
        highest, lowest = values.max(axis=1), values.min(axis=1)
        planes = values[:, :, z], values[:, y], values[x], np.where(-lowest > highest, lowest, highest)
        return [
            np.asarray(
                Image.fromarray(np.ascontiguousarray(plane.T, np.float32)).resize(
                    tuple(self._size_px[list(view.axes)].tolist()), Image.Resampling.BILINEAR
                )
            )
            for view, plane in zip(VIEWS, planes, strict=True)
        ]

    def pictures(self, colours: Sequence[NDArray[np.floating]]) -> list[Image.Image]:
        """The views from their (row, column, RGB) values of 0 to 255, with ticks at the edges that mark the point."""
        pictures = []
        for view, values in zip(VIEWS, colours, strict=True):
            picture = Image.fromarray(np.rint(values).astype(np.uint8))
            (x, y), (width, height), pen = self._point_px[list(view.axes)], picture.size, ImageDraw.Draw(picture)
            for start in (0, height - _TICK_PX):
                pen.line((x, start, x, start + _TICK_PX), _TICK_COLOUR, 2)
            for start in (0, width - _TICK_PX):
                pen.line((start, y, start + _TICK_PX, y), _TICK_COLOUR, 2)
            pictures.append(picture)
        return pictures
