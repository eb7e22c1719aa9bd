"""How well a restoration predicts measured bins that neither it nor its guide has seen."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Limits, Metric, Progress
from sparsepet_sinogram.restore import Guide, make_guide
from sparsepet_sinogram.terms import Terms

Fill = Callable[[api.SparseScan, Guide, Progress, Sequence[int] | None], Terms]
"""Gives the restored prompts, in the listed planes at least, with the full ring's factors and additive term."""

_STAGE = "Predicting held-out bins"
_PLANES_FOR_EACH_HELD, _MAX_PLANES = 3, 64
_HELD_SHARE = 0.5
_SIGMAS = 3.0
_FLOOR_COUNTS = 0.1
# At high counts both predictions are near the truth, and it matters little which is nearer.
_HARMLESS_ERROR = 0.05


def held_out_metrics(
    scan: api.SparseScan,
    full_ring_terms: tuple[Tensor, Tensor | None],
    fill: Fill,
    guide: Guide,
    progress: Progress,
) -> list[Metric]:
    """Restore the scan a second time, guide and all, without some of the measured bins of a few planes.

    They lie in the subsets that the guide's OSEM takes up last, so that its updates before those serve again.
    """
    factors, additive = (None if each is None else each.cpu().numpy() for each in full_ring_terms)
    scan = replace(scan, full_ring_factors=factors, additive=additive)
    planes, held = _choose(scan, guide.fork)
    counts, fraction, weights = (each[planes][held] for each in (scan.prompts, scan.fraction, scan.weights))
    if not counts.sum() > 0:
        return []

    def report(stage: str, done: int, total: int) -> None:
        progress(_STAGE, done, total)

    with _without(scan, planes, held) as rest:
        guide = make_guide(rest, guide.projector.device, report, like=guide, fork=guide.fork)
        restored = fill(rest, guide, report, planes)[0][planes].cpu().numpy()[held] * fraction
    projector = guide.projector
    lines = torch.zeros(held.shape, device=projector.device)
    # The last update leans on the noise of these very views, which would make it too easy to beat.
    for k in guide.fork.last_subsets:
        lines[:, k :: projector.n_subsets] = projector.forward(guide.steady, k)[planes]
    plain = (lines.cpu().numpy() + (0 if additive is None else additive[planes]))[held] * weights
    return _compare(*(each.astype(float) for each in (counts, restored, plain)))


def _choose(scan: api.SparseScan, fork: api.Fork) -> tuple[list[int], NDArray[np.bool_]]:
    """Some planes, and (those planes, view, bin) the bins to hold out. The choice never depends on the counts."""
    rng = np.random.default_rng(0)
    measured = [plane for plane, weights in enumerate(scan.weights) if weights.max() > 0]
    n_planes = min(-(-len(measured) // _PLANES_FOR_EACH_HELD), _MAX_PLANES)
    planes = np.sort(rng.choice(measured, n_planes, replace=False)).tolist()
    views = np.isin(np.arange(scan.geometry.n_views) % fork.n_subsets, fork.last_subsets)
    return planes, views[:, None] & (rng.random(scan.geometry.shape[1:]) < _HELD_SHARE) & (scan.weights[planes] > 0)


@contextmanager
def _without(scan: api.SparseScan, planes: list[int], held: NDArray[np.bool_]) -> Iterator[api.SparseScan]:
    """The scan with those bins missing. It borrows the scan's arrays and puts them back, as copies take gigabytes."""
    arrays = [np.require(each, requirements="W") for each in (scan.prompts, scan.weights, scan.fraction)]
    originals = [each[planes] for each in arrays]
    try:
        for array, original in zip(arrays, originals, strict=True):
            array[planes] = original * ~held
        yield replace(scan, prompts=arrays[0], weights=arrays[1], fraction=arrays[2])
    finally:
        for array, original in zip(arrays, originals, strict=True):
            array[planes] = original


def _compare(counts: NDArray[np.float64], restored: NDArray[np.float64], plain: NDArray[np.float64]) -> list[Metric]:
    variance = (np.abs(restored) + np.abs(plain)) / 2 + _FLOOR_COUNTS * counts.mean()
    error = np.sqrt(np.sum((counts - restored) ** 2 / variance) / np.sum(counts / variance))
    # The fall in squared error over the squared disagreement is 1 if `restored` is the true mean, and -1 if `plain` is.
    gains = ((counts - plain) ** 2 - (counts - restored) ** 2) / variance
    disagreement = np.sum((restored - plain) ** 2 / variance) + np.finfo(float).tiny
    harmless = np.sum((_HARMLESS_ERROR * plain) ** 2 / variance)
    gain_slack = round(100 * float((harmless + _SIGMAS * np.sqrt(np.sum(gains**2))) / disagreement), 0)
    bias_limit = round(3 + 100 * _SIGMAS * float(np.sqrt(np.sum((counts - restored) ** 2)) / counts.sum()), 1)
    return [
        Metric(
            "held_out_error",
            float(error),
            "ratio",
            "The restoration's error on measured bins that it never saw, over counting noise alone; 1 is perfect.",
            Limits(warn_above=1.5),
        ),
        Metric(
            "held_out_gain",
            100 * float(gains.sum() / disagreement),
            "%",
            "Which prediction those bins side with: +100 is wholly the restoration's, -100 the no-network image's.",
            Limits(warn_below=-gain_slack),
        ),
        Metric(
            "held_out_bias",
            100 * float(restored.sum() / counts.sum() - 1),
            "%",
            "How the restoration's total for those bins differs from what was counted in them.",
            Limits(warn_below=-bias_limit, warn_above=bias_limit),
        ),
    ]
