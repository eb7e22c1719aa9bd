"""The matched forward and back projector, on the CPU or on CUDA."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.gradients import apply_linear, needs_gradient
from sparsepet_clinical.tomography.grid import ImageGrid
from sparsepet_clinical.tomography.system_matrix import axial_matrix, obliqueness, step_count, transaxial_matrix
from sparsepet_clinical.tomography.tensors import SparseMatrix, large_empty, swap_last_axes
from sparsepet_clinical.tomography.threads import bands, parallel_map

# As many lines as fit the CPU's vector registers side by side.
_CPU_LINES = 96
_CPU_PIXELS = 2048
_MAX_BLOCK_VIEWS = 12
_TILE_RINGS = 8

_Bands = list[tuple[slice, SparseMatrix]]
"""Bands of pixels, each with its rows of a matrix."""


@dataclass(frozen=True)
class _Chunk:
    """Lines that are projected together: where they lie in a subset's sinogram, and their rows of their block."""

    views: slice
    bins: slice
    rows: slice
    transaxial: SparseMatrix
    obliqueness: Tensor


@dataclass(frozen=True)
class _Block:
    """A few views of a subset, which go back into the image in one product."""

    chunks: list[_Chunk]
    matrix: csr_array
    """From pixels to (chunk, step, line)."""

    def transposed(self, device: torch.device) -> _Bands:
        matrix = self.matrix.T.tocsr()
        return [(band, SparseMatrix(matrix, device, band)) for band in bands(matrix.shape[0], _CPU_PIXELS, device)]


class Projector:
    """Line integrals in mm from a (z, y, x) image to (plane, view, bin), and their exact adjoint, in float32.

    Subset k holds the views `k::n_subsets`. A bin is the mean over the ring pairs and views that it sums.
    `forward`, `back`, `project` and `back_project` are differentiable. An instance has scratch memory, so it serves
    one thread.
    """

    def __init__(
        self,
        geometry: SinogramGeometry,
        grid: ImageGrid,
        n_subsets: int = 1,
        device: torch.device | str = "cpu",
    ) -> None:
        if not 1 <= n_subsets <= geometry.n_views:
            raise InputError(f"{n_subsets} subsets were asked for, but the sinogram has {geometry.n_views} views.")
        self.geometry, self.grid, self.n_subsets, self.device = geometry, grid, n_subsets, torch.device(device)
        self._n_steps = step_count(geometry)

        axial = axial_matrix(geometry, grid, self._n_steps)
        # Planes whose rings are close at both ends read nearly the same rows, which in this order stay in the cache.
        first, second = (rings[geometry.first_pairs] for rings in geometry.ring_pairs[1:])
        order = np.lexsort((first, second, first // _TILE_RINGS))
        self._axial = SparseMatrix(axial[order], self.device)
        self._plane_rows = torch.from_numpy(np.argsort(order)).to(self.device)
        self._axial_transposed = SparseMatrix(axial.T.tocsr(), self.device)

        self._ends_mm = geometry.line_ends_mm().reshape(2, geometry.n_views, geometry.mashing, geometry.n_bins, 2)
        lengths = torch.from_numpy(obliqueness(geometry)).to(self.device)
        self._strips = [
            (bins, lengths[:, None, bins].contiguous()) for bins in bands(geometry.n_bins, _CPU_LINES, self.device)
        ]
        self._blocks = parallel_map(
            lambda k: [self._block(k, first) for first in range(0, len(self._views(k)), _MAX_BLOCK_VIEWS)],
            range(n_subsets),
        )
        self._for_back: tuple[list[list[_Bands]], Tensor] | None = None

    def subset_shape(self, subset: int) -> tuple[int, int, int]:
        return self.geometry.n_planes, len(self._views(subset)), self.geometry.n_bins

    def forward(self, image: Tensor, subset: int = 0, out: Tensor | None = None) -> Tensor:
        """Project onto one subset's views."""
        if out is not None and not needs_gradient(image):
            return self._forward(subset, image.detach(), out)
        sinogram = apply_linear(partial(self._forward, subset), partial(self._back, subset), image)
        return sinogram if out is None else out.copy_(sinogram)

    def back(self, sinogram: Tensor, subset: int = 0) -> Tensor:
        """The adjoint of `forward`. The image has z fastest in memory, which `forward` takes without a copy."""
        return apply_linear(partial(self._back, subset), partial(self._forward, subset), sinogram)

    def project(self, image: Tensor) -> Tensor:
        """Project onto all views."""
        return apply_linear(self._project, self._back_project, image)

    def back_project(self, sinogram: Tensor) -> Tensor:
        """The adjoint of `project`."""
        return apply_linear(self._back_project, self._project, sinogram)

    def round_trip(self, image: Tensor, subset: int, change: Callable[[Tensor, tuple[slice, ...]], Tensor]) -> Tensor:
        """`back` of a changed `forward`, in pieces that stay in the cache.

        `change` is given a piece of the projection, which it may overwrite, and its index in the subset's sinogram.
        """
        if needs_gradient(image):
            raise ValueError("round_trip has no gradient. Use forward and back.")
        columns = self._columns(image.detach())

        def piece(chunk: _Chunk) -> Tensor:
            projection = self._planes(columns, chunk).mul_(chunk.obliqueness)
            return change(projection, (slice(None), chunk.views, chunk.bins)).mul_(chunk.obliqueness)

        return self._spread(subset, piece)

    def _views(self, subset: int) -> range:
        return range(subset, self.geometry.n_views, self.n_subsets)

    def _block(self, subset: int, first: int) -> _Block:
        n_bins, mashing, n_steps = self.geometry.n_bins, self.geometry.mashing, self._n_steps
        matrices = []
        for view in self._views(subset)[first : first + _MAX_BLOCK_VIEWS]:
            parts = [transaxial_matrix(self._ends_mm[:, view, i], self.grid, n_steps) for i in range(mashing)]
            matrices.append(parts[0] if mashing == 1 else sum(parts[1:], parts[0]) * np.float32(1 / mashing))
        n_together = 1 if self.device.type == "cpu" else len(matrices)
        places, order = [], []
        for view in range(0, len(matrices), n_together):
            for bins, lengths in self._strips:
                rows = slice(
                    (view * n_bins + bins.start) * n_steps, ((view + n_together - 1) * n_bins + bins.stop) * n_steps
                )
                order.append(np.arange(rows.start, rows.stop, dtype=np.int32).reshape(-1, n_steps).T.ravel())
                places.append((slice(first + view, first + view + n_together), bins, rows, lengths))
        matrix = vstack(matrices, format="csr")[np.concatenate(order)]
        chunks = [
            _Chunk(views, bins, rows, SparseMatrix(matrix, self.device, rows), lengths)
            for views, bins, rows, lengths in places
        ]
        return _Block(chunks, matrix)

    def _prepare_back(self) -> tuple[list[list[_Bands]], Tensor]:
        """Each block's transpose, and scratch memory. They are made late, since many callers only project forward."""
        if self._for_back is None:
            transposes = parallel_map(lambda blocks: [block.transposed(self.device) for block in blocks], self._blocks)
            n_rows = self._blocks[0][0].matrix.shape[0]
            self._for_back = transposes, large_empty((n_rows, self.grid.n_slices), self.device)
        return self._for_back

    def _empty_columns(self) -> Tensor:
        return large_empty((self.grid.matrix**2, self.grid.n_slices), self.device)

    def _columns(self, image: Tensor) -> Tensor:
        """(pixel, z)."""
        _check_shape("image", image, self.grid.shape)
        image = image.float()
        if image.permute(1, 2, 0).is_contiguous():
            return image.permute(1, 2, 0).flatten(0, 1)
        slices, columns = image.flatten(1), self._empty_columns()

        def turn(pixels: slice) -> None:
            columns[pixels] = swap_last_axes(slices[None, :, pixels].contiguous())[0]

        parallel_map(turn, bands(len(columns), _CPU_PIXELS, self.device), self.device)
        return columns

    def _image(self, columns: Tensor) -> Tensor:
        return columns.unflatten(0, (self.grid.matrix, self.grid.matrix)).permute(2, 0, 1)

    def _planes(self, columns: Tensor, chunk: _Chunk) -> Tensor:
        """(plane, view, bin), before the lengths are corrected."""
        steps = swap_last_axes((chunk.transaxial @ columns).unflatten(0, (self._n_steps, -1)))
        planes = (self._axial @ steps.flatten(0, 1)).index_select(0, self._plane_rows)
        return planes.unflatten(1, (-1, chunk.obliqueness.shape[2]))

    def _forward(self, subset: int, image: Tensor, out: Tensor | None = None) -> Tensor:
        columns = self._columns(image)
        sinogram = large_empty(self.subset_shape(subset), self.device) if out is None else out
        _check_shape("sinogram", sinogram, self.subset_shape(subset))

        def fill(chunk: _Chunk) -> None:
            torch.mul(self._planes(columns, chunk), chunk.obliqueness, out=sinogram[:, chunk.views, chunk.bins])

        parallel_map(fill, [chunk for block in self._blocks[subset] for chunk in block.chunks], self.device)
        return sinogram

    def _back(self, subset: int, sinogram: Tensor, onto: Tensor | None = None) -> Tensor:
        _check_shape("sinogram", sinogram, self.subset_shape(subset))
        return self._spread(
            subset, lambda chunk: sinogram[:, chunk.views, chunk.bins].float() * chunk.obliqueness, onto
        )

    def _spread(self, subset: int, piece: Callable[[_Chunk], Tensor], onto: Tensor | None = None) -> Tensor:
        """The back projection of pieces whose lengths are corrected, added to `onto` if that is given."""
        transposes, scratch = self._prepare_back()
        columns = self._empty_columns() if onto is None else self._columns(onto)

        def axial(chunk: _Chunk) -> None:
            steps = (self._axial_transposed @ piece(chunk).flatten(1).contiguous()).unflatten(0, (self._n_steps, -1))
            scratch[chunk.rows] = swap_last_axes(steps).flatten(0, 1)

        def transaxial(first: bool, band: tuple[slice, SparseMatrix]) -> None:
            pixels, matrix = band
            (Tensor.copy_ if first else Tensor.add_)(columns[pixels], matrix @ scratch)

        for index, block in enumerate(self._blocks[subset]):
            parallel_map(axial, block.chunks, self.device)
            parallel_map(partial(transaxial, index == 0 and onto is None), transposes[subset][index], self.device)
        return self._image(columns)

    def _project(self, image: Tensor) -> Tensor:
        image, sinogram = self._image(self._columns(image)), large_empty(self.geometry.shape, self.device)
        for subset in range(self.n_subsets):
            self._forward(subset, image, sinogram[:, subset :: self.n_subsets])
        return sinogram

    def _back_project(self, sinogram: Tensor) -> Tensor:
        _check_shape("sinogram", sinogram, self.geometry.shape)
        image = self._back(0, sinogram[:, :: self.n_subsets])
        for subset in range(1, self.n_subsets):
            self._back(subset, sinogram[:, subset :: self.n_subsets], image)
        return image


def _check_shape(name: str, values: Tensor, shape: tuple[int, int, int]) -> None:
    if values.shape != shape:
        raise ValueError(f"The {name} has shape {tuple(values.shape)}, but the projector takes {shape}.")
