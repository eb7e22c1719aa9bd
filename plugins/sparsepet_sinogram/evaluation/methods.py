"""The ways from a sparse scan to an image."""

from collections.abc import Callable, Mapping
from functools import partial

import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import no_progress
from sparsepet_sinogram.interpolate import interpolate
from sparsepet_sinogram.model import Restorer
from sparsepet_sinogram.restore import Guide
from sparsepet_sinogram.terms import Terms, full_ring_tensors

FULL_RING, DISTORTED, NO_NETWORK, MATCHED, RESTORED = (
    "full ring",
    "distorted",
    "no network",
    "matched noise",
    "restored",
)

Filler = Callable[[api.SparseScan, Guide], Terms]


def _distorted(scan: api.SparseScan, guide: Guide) -> Terms:
    """The missing lines are taken for lines that counted nothing. The background is scaled to the counts left."""
    factors, additive = full_ring_tensors(scan, guide.projector.device)
    background = None if additive is None else additive * float(scan.fraction.mean())
    return torch.as_tensor(scan.prompts), factors, background


def _interpolated(scan: api.SparseScan, guide: Guide, *, as_published: bool) -> Terms:
    return interpolate(scan, guide.projector.device, no_progress, as_published=as_published)


def fillers(restorers: Mapping[str, Restorer]) -> dict[str, Filler]:
    """The methods that give a full ring's sinogram, by name."""
    return {
        DISTORTED: _distorted,
        "interpolated": partial(_interpolated, as_published=False),
        "interpolated as published": partial(_interpolated, as_published=True),
        **{name: partial(restorer.restore, progress=no_progress) for name, restorer in restorers.items()},
    }
