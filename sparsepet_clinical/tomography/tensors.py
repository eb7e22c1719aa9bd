"""Operations on tensors that are much slower on the CPU when written the plain way."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag


class SparseMatrix:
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


def swap_last_axes(values: Tensor) -> Tensor:
    """A contiguous transpose. A channels-last shuffle is one, and unlike torch's strided copy it is vectorised."""
    n, n_rows, n_columns = values.shape
    channels_last = values.view(1, n, 1, -1).permute(0, 3, 1, 2)
    return torch.channel_shuffle(channels_last, n_rows).permute(0, 2, 3, 1).reshape(n, n_columns, n_rows)


def large_empty(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Uninitialised float32. NumPy asks Linux for huge pages and torch does not, so this fills several times faster."""
    with torch.inference_mode(False):  # The mode is the caller's thread's, and other threads write here.
        return (
            torch.from_numpy(np.empty(shape, np.float32)) if device.type == "cpu" else torch.empty(shape, device=device)
        )
