"""Simulated jobs for the sparse-sinogram plugin, sound and spoiled. The plugin is never told which."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Input, Progress, Result, SeriesHeader, SeriesKind, no_progress
from sparsepet_sinogram import bed
from sparsepet_sinogram.checks import held_out
from sparsepet_sinogram.model import Restorer, load_restorer
from sparsepet_sinogram.restore import Guide, make_guide
from sparsepet_sinogram.run import run
from sparsepet_sinogram.settings import RunSettings
from sparsepet_sinogram.terms import Terms

Sinogram = NDArray[np.float32]
Spoiling = Callable[[Tensor, Tensor], Tensor]
"""From what the model adds to each bin, and the share of the bin that is missing, to what a bad model would add."""

_BLUR_MM = 4.0
_PROJECTOR_LENDERS: dict[api.SinogramGeometry, Guide] = {}


def scaled(factor: float) -> Spoiling:
    return lambda fill, missing: fill * factor


def with_counts(counts: Sinogram) -> Spoiling:
    """A model that adds three quarters of `counts` to the sinogram, or takes them away if they are negative.

    Measured counts pass through, so that is all that a model can do under a chessboard by leaving a lesion out of
    its prediction, or by putting one in. Under a denser layout the prediction is moved further, to the same effect.
    """
    return lambda fill, missing: (fill + torch.from_numpy(counts) * missing * (0.75 / missing.mean())).clamp_(min=0)


def expected_scan(
    geometry: api.SinogramGeometry, phantom: api.Phantom, millions_per_mm: float, rng: np.random.Generator
) -> api.Acquisition:
    """Counts are the full ring's prompts, for each mm of the scanner's length."""
    with patch("sparsepet_clinical.simulate.scan.Projector", return_value=_projector(geometry, phantom.grid)):
        return api.expected_scan(
            geometry, phantom, 1e6 * millions_per_mm * geometry.scanner.length_mm, rng, blur_mm=_BLUR_MM
        )


def lesion_counts(expected: api.Acquisition, without: api.Phantom, with_lesion: api.Phantom) -> Sinogram:
    """The mean counts that a lesion adds to a full ring's scan."""
    added = api.gaussian_blur(torch.from_numpy(with_lesion.activity - without.activity), without.grid, _BLUR_MM)
    return _projector(expected.geometry, without.grid).project(added).numpy() * expected.factors


@cache
def _projector(geometry: api.SinogramGeometry, grid: api.ImageGrid) -> api.Projector:
    return api.Projector(geometry, grid, geometry.n_views // 8)


@cache
def _shipped() -> Restorer:
    return load_restorer(None, "cpu")


@dataclass(frozen=True)
class _Model:
    """The shipped model as the plugin sees it, but with no objection to the study's short scanner."""

    model: api.Model
    restore: held_out.Fill
    device: str = "cpu"

    def objection(self, scan: api.SparseScan) -> None:
        return None


@dataclass
class Jobs:
    """The jobs of one scan. They share its guides and the shipped model's output, which no spoiling changes."""

    scan: api.Acquisition
    _guides: dict[bool, Guide] = field(default_factory=dict)
    _terms: dict[bool, Terms] = field(default_factory=dict)

    def run(self, spoiling: Spoiling | None = None) -> Result:
        def restore(scan: api.SparseScan, guide: Guide, progress: Progress, planes: Sequence[int] | None) -> Terms:
            if (whole := guide is self._guides[True]) not in self._terms:
                self._terms[whole] = _shipped().restore(scan, guide, progress, planes)
            restored, factors, additive = self._terms[whole]
            if spoiling is not None:
                measured = torch.from_numpy(scan.prompts)
                restored = measured + spoiling(restored - measured, 1 - torch.from_numpy(scan.fraction))
            return restored, factors, additive

        header = SeriesHeader(kind=SeriesKind.RAW_EMISSION, files=(), modality="PT")
        with (
            patch.object(bed, "load_restorer", return_value=_Model(_shipped().model, restore)),
            patch.object(bed, "make_guide", self._guide),
            patch.object(held_out, "make_guide", self._guide),
        ):
            return run({"emission": Input(header, self.scan)}, RunSettings(device="cpu"), no_progress)

    def _guide(
        self,
        scan: api.SparseScan,
        device: torch.device,
        progress: Progress,
        like: Guide | None = None,
        fork: api.Fork | None = None,
    ) -> Guide:
        if (whole := like is None) not in self._guides:
            self._guides[whole] = _PROJECTOR_LENDERS[scan.geometry] = make_guide(
                scan, device, progress, _PROJECTOR_LENDERS.get(scan.geometry), fork
            )
        return self._guides[whole]
