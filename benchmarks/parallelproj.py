"""parallelproj's Joseph projector, called through its C library on our lines of response."""

import ctypes
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.grid import ImageGrid


class Parallelproj:
    """Traces one line for each ring pair of the given unmashed views. Images are (z, y, x)."""

    def __init__(self, prefix: Path, geometry: SinogramGeometry, grid: ImageGrid, views: slice) -> None:
        self._library = ctypes.CDLL(str(prefix / "lib" / "libparallelproj_c.so"))
        self._geometry, self._grid = geometry, grid
        pairs, xy = geometry.ring_pairs, geometry.line_ends_mm()[:, views]
        # z is the fastest axis of both the image and the lines, which suits parallelproj's memory access best.
        self._ends = np.empty((*xy.shape[:3], len(pairs.plane), 3), np.float32)
        self._ends[..., :2] = xy[..., None, :]
        self._ends[..., 2] = geometry.scanner.ring_z_mm[np.stack([pairs.first, pairs.second])][:, None, None]

    def _call(self, name: str, image: NDArray[np.float32], lines: NDArray[np.float32]) -> None:
        origin = np.array([axis[0] for axis in self._grid.axes_mm[::-1]], np.float32)
        spacing, shape = np.array(self._grid.spacing_mm[::-1], np.float32), np.array(image.shape, np.int32)
        arrays = (self._ends[0], self._ends[1], image, origin, spacing, lines)
        self._library[name](*(array.ctypes for array in arrays), ctypes.c_longlong(lines.size), shape.ctypes)

    def forward(self, image: NDArray[np.float32]) -> NDArray[np.float32]:
        """(view, bin, ring pair)."""
        lines = np.zeros(self._ends.shape[1:4], np.float32)
        self._call("joseph3d_fwd", np.ascontiguousarray(image.T, np.float32), lines)
        return lines

    def back(self, lines: NDArray[np.float32]) -> NDArray[np.float32]:
        image = np.zeros(self._grid.shape[::-1], np.float32)
        self._call("joseph3d_back", image, lines)
        return image.T

    def as_sinogram(self, lines: NDArray[np.float32]) -> NDArray[np.float32]:
        """(plane, view, bin), averaged over each plane's ring pairs."""
        means = np.add.reduceat(lines, self._geometry.first_pairs, axis=2) / self._geometry.pairs_per_plane
        return np.moveaxis(means, 2, 0).astype(np.float32)
