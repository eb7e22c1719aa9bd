"""The matched forward and back projector, on the CPU or on CUDA."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor
from torch.nn.functional import embedding_bag

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.grid import ImageGrid
from sparsepet_clinical.tomography.system_matrix import axial_matrix, obliqueness, transaxial_matrix

# As many lines as fit the CPU's vector registers side by side.
_CPU_LINES = 96
_MAX_BLOCK_VIEWS = 12


class _SparseMatrix:
    """A CSR matrix applied as an embedding bag, which is two to three times faster than torch's CSR product."""

    def __init__(self, matrix: csr_array, device: torch.device) -> None:
        self._columns, self._offsets, self._weights = (
            torch.from_numpy(part).to(device) for part in (matrix.indices, matrix.indptr, matrix.data)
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
    transposed: _SparseMatrix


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
            raise InputError(
                f"{n_subsets} subsets were asked for, but the sinogram has {geometry.n_views} views."
            )
        self.geometry, self.grid, self.n_subsets, self.device = (
            geometry,
            grid,
            n_subsets,
            torch.device(device),
        )
        pairs = geometry.ring_pairs
        # Mid-line, the steepest line rises by about one slice in a step.
        self._n_steps = max(round(1.1 * np.abs(pairs.second - pairs.first).max()), 24)

        axial = axial_matrix(geometry, grid, self._n_steps)
        # Planes that share a first ring read nearly the same rows, so in this order the rows stay in the cache.
        starts = np.searchsorted(pairs.plane, np.arange(geometry.n_planes))
        order = np.lexsort((pairs.second[starts], pairs.first[starts]))
        self._axial = _SparseMatrix(axial[order], self.device)
        self._plane_rows = torch.from_numpy(np.argsort(order)).to(self.device)
        self._axial_transposed = _SparseMatrix(axial.T.tocsr(), self.device)

        self._ends_mm = geometry.line_ends_mm().reshape(
            2, geometry.n_views, geometry.mashing, geometry.n_bins, 2
        )
        width = _CPU_LINES if self.device.type == "cpu" else geometry.n_bins
        lengths = torch.from_numpy(obliqueness(geometry)).to(self.device)
        self._strips = [
            (
                slice(start, min(start + width, geometry.n_bins)),
                lengths[:, None, start : start + width].contiguous(),
            )
            for start in range(0, geometry.n_bins, width)
        ]
        starts_by_subset = [range(0, len(self._views(k)), _MAX_BLOCK_VIEWS) for k in range(n_subsets)]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            pending = [
                [pool.submit(self._block, k, i) for i in starts] for k, starts in enumerate(starts_by_subset)
            ]
        self._blocks = [[block.result() for block in subset] for subset in pending]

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
        return _Block(chunks, _SparseMatrix(vstack(pieces, format="csr").T.tocsr(), self.device))

    @cached_property
    def _scratch(self) -> Tensor:
        n_lines = self._blocks[0][0].chunks[-1].lines.stop
        return torch.empty(n_lines, self._n_steps * self.grid.n_slices, device=self.device)

    def subset_shape(self, subset: int) -> tuple[int, int, int]:
        return self.geometry.n_planes, len(self._views(subset)), self.geometry.n_bins

    def forward(self, image: Tensor, subset: int = 0, out: Tensor | None = None) -> Tensor:
        """Project onto one subset's views."""
        _check_shape("image", image, self.grid.shape)
        if out is None:
            out = torch.empty(self.subset_shape(subset), device=self.device)
        columns = image.permute(1, 2, 0).contiguous().flatten(0, 1)
        for block in self._blocks[subset]:
            for chunk in block.chunks:
                steps = _swap_last_axes((chunk.transaxial @ columns).unflatten(0, (self._n_steps, -1)))
                planes = (self._axial @ steps.flatten(0, 1)).index_select(0, self._plane_rows)
                target = out[:, chunk.views, chunk.bins]
                torch.mul(planes.view_as(target), chunk.obliqueness, out=target)
        return out

    def back(self, sinogram: Tensor, subset: int = 0) -> Tensor:
        """The adjoint of `forward`. The image has z fastest in memory, which `forward` takes without a copy."""
        _check_shape("sinogram", sinogram, self.subset_shape(subset))
        total = None
        for block in self._blocks[subset]:
            for chunk in block.chunks:
                planes = (sinogram[:, chunk.views, chunk.bins] * chunk.obliqueness).flatten(1)
                steps = (self._axial_transposed @ planes).unflatten(0, (self._n_steps, -1))
                self._scratch[chunk.lines].view(self._n_steps, -1, self.grid.n_slices).copy_(steps.mT)
            columns = block.transposed @ self._scratch.view(-1, self.grid.n_slices)
            total = columns if total is None else total.add_(columns)
        assert total is not None
        return total.view(self.grid.matrix, self.grid.matrix, -1).permute(2, 0, 1)

    def project(self, image: Tensor) -> Tensor:
        """Project onto all views."""
        sinogram = torch.empty(self.geometry.shape, device=self.device)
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
