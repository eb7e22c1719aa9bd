"""The matched forward and back projector, on the CPU or on CUDA."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor
from torch.nn.functional import embedding_bag

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.grid import ImageGrid
from sparsepet_clinical.tomography.system_matrix import axial_matrix, obliqueness, step_count, transaxial_matrix
from sparsepet_clinical.tomography.threads import bands, parallel_map

# As many lines as fit the CPU's vector registers side by side.
_CPU_LINES = 96
_CPU_PIXELS = 4096
_MAX_BLOCK_VIEWS = 12


class _SparseMatrix:
    """A CSR matrix applied as an embedding bag, which is two to three times faster than torch's CSR product."""

    def __init__(self, matrix: csr_array, device: torch.device, rows: slice | None = None) -> None:
        offsets = matrix.indptr if rows is None else matrix.indptr[rows.start : rows.stop + 1]
        entries = slice(offsets[0], offsets[-1])
        self._columns, self._offsets, self._weights = (
            torch.from_numpy(part).to(device)
            for part in (matrix.indices[entries], offsets - offsets[0], matrix.data[entries])
        )

    def __matmul__(self, dense: Tensor) -> Tensor:
        return embedding_bag(
            self._columns,
            dense,
            self._offsets,
            mode="sum",
            per_sample_weights=self._weights,
            include_last_offset=True,
        )


@dataclass(frozen=True)
class _Chunk:
    """Lines that are projected together: where they lie in a subset's sinogram, and among their block's lines."""

    views: slice
    bins: slice
    lines: slice
    transaxial: _SparseMatrix
    obliqueness: Tensor


@dataclass(frozen=True)
class _Block:
    """A few views of a subset, which go back into the image in one product."""

    chunks: list[_Chunk]
    transposed: list[tuple[slice, _SparseMatrix]]
    """Bands of pixels, each with its rows of the matrix."""


class Projector:
    """Line integrals in mm from a (z, y, x) image to (plane, view, bin), and their exact adjoint.

    Subset k holds the views `k::n_subsets`. A bin is the mean over the ring pairs and views that it sums.
    An instance has scratch memory, so it serves one thread.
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
        self.geometry, self.grid, self.n_subsets, self.device = (
            geometry,
            grid,
            n_subsets,
            torch.device(device),
        )
        pairs = geometry.ring_pairs
        self._n_steps = step_count(geometry)

        axial = axial_matrix(geometry, grid, self._n_steps)
        # Planes that share a first ring read nearly the same rows, so in this order the rows stay in the cache.
        starts = geometry.first_pairs
        order = np.lexsort((pairs.second[starts], pairs.first[starts]))
        self._axial = _SparseMatrix(axial[order], self.device)
        self._plane_rows = torch.from_numpy(np.argsort(order)).to(self.device)
        self._axial_transposed = _SparseMatrix(axial.T.tocsr(), self.device)

        self._ends_mm = geometry.line_ends_mm().reshape(2, geometry.n_views, geometry.mashing, geometry.n_bins, 2)
        lengths = torch.from_numpy(obliqueness(geometry)).to(self.device)
        self._strips = [
            (bins, lengths[:, None, bins].contiguous()) for bins in bands(geometry.n_bins, _CPU_LINES, self.device)
        ]
        self._blocks = parallel_map(
            lambda k: [self._block(k, first) for first in range(0, len(self._views(k)), _MAX_BLOCK_VIEWS)],
            range(n_subsets),
        )

    def _views(self, subset: int) -> range:
        return range(subset, self.geometry.n_views, self.n_subsets)

    def _block(self, subset: int, first: int) -> _Block:
        n_bins, mashing, n_steps = self.geometry.n_bins, self.geometry.mashing, self._n_steps
        matrices = []
        for view in self._views(subset)[first : first + _MAX_BLOCK_VIEWS]:
            parts = [transaxial_matrix(self._ends_mm[:, view, i], self.grid, n_steps) for i in range(mashing)]
            matrices.append(parts[0] if mashing == 1 else sum(parts[1:], parts[0]) * np.float32(1 / mashing))
        matrix = vstack(matrices, format="csr")
        n_together = 1 if self.device.type == "cpu" else len(matrices)
        chunks, pieces = [], []
        for view in range(0, len(matrices), n_together):
            for bins, lengths in self._strips:
                lines = slice(view * n_bins + bins.start, (view + n_together - 1) * n_bins + bins.stop)
                by_step = np.arange(n_steps)[:, None] + np.arange(lines.start, lines.stop) * n_steps
                pieces.append(matrix[by_step.ravel()])
                views = slice(first + view, first + view + n_together)
                chunks.append(_Chunk(views, bins, lines, _SparseMatrix(pieces[-1], self.device), lengths))
        transposed = vstack(pieces, format="csr").T.tocsr()
        pixel_bands = bands(self.grid.matrix**2, _CPU_PIXELS, self.device)
        return _Block(chunks, [(band, _SparseMatrix(transposed, self.device, band)) for band in pixel_bands])

    @cached_property
    def _scratch(self) -> Tensor:
        n_lines = self._blocks[0][0].chunks[-1].lines.stop
        return torch.empty(n_lines, self._n_steps * self.grid.n_slices, device=self.device)

    def subset_shape(self, subset: int) -> tuple[int, int, int]:
        return self.geometry.n_planes, len(self._views(subset)), self.geometry.n_bins

    def forward(self, image: Tensor, subset: int = 0, out: Tensor | None = None) -> Tensor:
        """Project onto one subset's views."""
        columns = self._columns(image)
        sinogram = torch.empty(self.subset_shape(subset), device=self.device) if out is None else out

        def fill(chunk: _Chunk) -> None:
            sinogram[:, chunk.views, chunk.bins] = self._forward(columns, chunk)

        parallel_map(fill, [chunk for block in self._blocks[subset] for chunk in block.chunks], self.device)
        return sinogram

    def back(self, sinogram: Tensor, subset: int = 0) -> Tensor:
        """The adjoint of `forward`. The image has z fastest in memory, which `forward` takes without a copy."""
        _check_shape("sinogram", sinogram, self.subset_shape(subset))
        return self._back(subset, lambda chunk: sinogram[:, chunk.views, chunk.bins] * chunk.obliqueness)

    def round_trip(self, image: Tensor, subset: int, change: Callable[[Tensor, tuple[slice, ...]], Tensor]) -> Tensor:
        """`back` of a changed `forward`, in pieces that stay in the cache.

        `change` is given a piece of the projection, which it may overwrite, and its index in the subset's sinogram.
        """
        columns = self._columns(image)

        def piece(chunk: _Chunk) -> Tensor:
            return change(self._forward(columns, chunk), (slice(None), chunk.views, chunk.bins)).mul_(chunk.obliqueness)

        return self._back(subset, piece)

    def _columns(self, image: Tensor) -> Tensor:
        _check_shape("image", image, self.grid.shape)
        return image.permute(1, 2, 0).contiguous().flatten(0, 1)

    def _forward(self, columns: Tensor, chunk: _Chunk) -> Tensor:
        steps = _swap_last_axes((chunk.transaxial @ columns).unflatten(0, (self._n_steps, -1)))
        planes = (self._axial @ steps.flatten(0, 1)).index_select(0, self._plane_rows)
        return planes.unflatten(1, (-1, chunk.obliqueness.shape[2])).mul_(chunk.obliqueness)

    def _back(self, subset: int, piece: Callable[[_Chunk], Tensor]) -> Tensor:
        n_slices, scratch = self.grid.n_slices, self._scratch
        columns = torch.empty(self.grid.matrix**2, n_slices, device=self.device)

        def spread(chunk: _Chunk) -> None:
            steps = (self._axial_transposed @ piece(chunk).flatten(1)).unflatten(0, (self._n_steps, -1))
            scratch[chunk.lines].view(self._n_steps, -1, n_slices).copy_(_swap_last_axes(steps))

        def gather(first: bool, band: tuple[slice, _SparseMatrix]) -> None:
            pixels, matrix = band
            (Tensor.copy_ if first else Tensor.add_)(columns[pixels], matrix @ scratch.view(-1, n_slices))

        for index, block in enumerate(self._blocks[subset]):
            parallel_map(spread, block.chunks, self.device)
            parallel_map(partial(gather, index == 0), block.transposed, self.device)
        return columns.view(self.grid.matrix, self.grid.matrix, n_slices).permute(2, 0, 1)

    def project(self, image: Tensor) -> Tensor:
        """Project onto all views."""
        sinogram = torch.empty(self.geometry.shape, device=self.device)
        image = image.permute(1, 2, 0).contiguous().permute(2, 0, 1)
        for subset in range(self.n_subsets):
            self.forward(image, subset, out=sinogram[:, subset :: self.n_subsets])
        return sinogram


def _swap_last_axes(values: Tensor) -> Tensor:
    """A contiguous transpose. A channels-last shuffle is one, and unlike torch's strided copy it is vectorised."""
    n, n_rows, n_columns = values.shape
    channels_last = values.view(1, n, 1, -1).permute(0, 3, 1, 2)
    return torch.channel_shuffle(channels_last, n_rows).permute(0, 2, 3, 1).reshape(n, n_columns, n_rows)


def _check_shape(name: str, values: Tensor, shape: tuple[int, int, int]) -> None:
    if values.shape != shape:
        raise ValueError(f"The {name} has shape {tuple(values.shape)}, but the projector takes {shape}.")
