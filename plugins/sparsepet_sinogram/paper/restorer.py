"""A paper model, as ONNX Runtime runs it."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Progress
from sparsepet_sinogram.paper.network import restored_planes
from sparsepet_sinogram.terms import Terms, full_ring_tensors

NETWORK_NAME = "paper.onnx"

_PLANES_PER_REPORT = 16


def pattern_digest(scan: api.SparseScan) -> str:
    """Names the planes' patterns of missing and partly measured bins, in whatever order a file stores the planes."""
    patterns = {np.packbits([plane > 0, plane < 1]).tobytes() for plane in scan.fraction}
    return hashlib.sha256(b"".join(sorted(patterns))).hexdigest()


def restore(
    scan: api.SparseScan,
    network: Callable[[Tensor], Tensor],
    device: torch.device,
    progress: Progress,
    planes: Sequence[int] | None = None,
) -> Terms:
    """A partly measured bin is predicted whole, as in the paper. None is negative, and gaps stay empty."""
    factors, additive = full_ring_tensors(scan, device)
    restored = torch.tensor(scan.prompts, device=device)
    planes = range(len(restored)) if planes is None else planes

    def fill(plane: int) -> None:
        affected = torch.as_tensor(scan.fraction[plane] < 1, device=device) & (factors[plane] > 0)
        if affected.any():
            restored[plane] = restored_planes(network, restored[plane, None], affected[None])[0].clamp_(min=0)

    for group in api.bands(len(planes), _PLANES_PER_REPORT):
        progress("Restoring", group.start, len(planes))
        api.parallel_map(fill, planes[group], device)
    return restored, factors, additive
