"""Whether each crystal counts as its layout and its factors say that it should."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_sinogram.checks.fit import Sample

# Noise passes this at one of a scanner's 30,000 crystals in one scan of 17,000.
_SIGMAS = 6.0
_NORMALISED_RATIO, _UNNORMALISED_RATIO = 4 / 3, 2.0
_FRACTION_STEPS = 24
_MISFIT_BINS = 4_000_000


@dataclass(frozen=True, eq=False)
class Detectors:
    """All are (ring, crystal). Where bins sum crystals, a crystal has the state of the group around it."""

    present: NDArray[np.bool_]
    dead: NDArray[np.bool_]
    weak: NDArray[np.bool_]
    hot: NDArray[np.bool_]
    ratio: NDArray[np.float64]
    """The counts over those predicted, against the typical crystal's. NaN where none are predicted."""


def is_normalised(acquisition: api.Acquisition) -> bool:
    """Whether the factors hold the detectors' efficiencies, so that the counts should follow them closely."""
    return acquisition.factors is not None and "NORM" in (acquisition.corrections or ["NORM"])


def inspect_detectors(
    scan: api.SparseScan, sample: Sample, layout: api.Layout, dead: NDArray[np.bool_], normalised: bool
) -> Detectors:
    geometry = scan.geometry
    counts, predicted = (
        _centred(api.fan_sums(geometry, each, sample.views), geometry) for each in (sample.prompts, sample.predicted)
    )
    present = layout.present & geometry.scanner.real_crystals
    seen = present & ~dead & (predicted > 0)
    predicted = predicted * (counts[seen].sum() / predicted[seen].sum() if seen.any() else 1)
    ratio = np.divide(counts, predicted, out=np.full_like(counts, np.nan), where=seen & (predicted > 0))
    # On the square-root scale, Poisson noise has a deviation of a half even at a few counts.
    significant = (
        np.abs(np.sqrt(counts.clip(0)) - np.sqrt(predicted.clip(0))) > _SIGMAS * np.sqrt(sample.dispersion) / 2
    )
    limit = _NORMALISED_RATIO if normalised else _UNNORMALISED_RATIO
    return Detectors(present, dead, significant & (ratio < 1 / limit), significant & (ratio > limit), ratio)


def _centred(groups: NDArray[np.float64], geometry: api.SinogramGeometry) -> NDArray[np.float64]:
    """Give each crystal the sum of the group that it is in the middle of."""
    n_rings = geometry.scanner.n_rings
    rings = (np.arange(n_rings) - (n_rings - len(groups)) // 2).clip(0, len(groups) - 1)
    return groups[rings][:, np.arange(groups.shape[1]) // geometry.mashing * geometry.mashing]


def efficiency_metrics(detectors: Detectors, normalised: bool) -> list[Metric]:
    limits = Limits(warn_above=0.1, fail_above=1 if normalised else None)
    weak, hot = (100 * float(each.sum() / detectors.present.sum()) for each in (detectors.weak, detectors.hot))
    low, high = ("three quarters", "four thirds") if normalised else ("half", "twice")
    return [
        Metric(
            "weak_crystals",
            weak,
            "%",
            f"The share of the crystals with under {low} of their predicted counts, beyond noise.",
            limits,
        ),
        Metric(
            "hot_crystals",
            hot,
            "%",
            f"The share of the crystals with over {high} of their predicted counts, beyond noise.",
            limits,
        ),
    ]


def dead_metric(dead: NDArray[np.bool_]) -> Metric:
    meaning = "The crystals that recorded nothing, although the layout's pattern has them."
    return Metric("dead_crystals", float(dead.sum()), "crystals", meaning, Limits(warn_above=0))


def silent_metric(silent: NDArray[np.bool_], layout: api.Layout) -> Metric:
    return Metric(
        "silent_crystals",
        100 * float(silent.sum() / layout.present.sum()),
        "%",
        "The share of the stated layout's crystals that recorded nothing; above 0, that layout is wrong.",
        Limits(warn_above=0, fail_above=0.1),
    )


def layout_misfit(scan: api.SparseScan, sample: Sample, normalised: bool) -> Metric:
    """Where bins sum crystals, a wrong layout silences none, but it misstates the fraction that each bin measures."""
    some = slice(None, None, sample.prompts.size // _MISFIT_BINS + 1)
    steps = np.rint(scan.fraction[:, sample.views[some]] * _FRACTION_STEPS).astype(np.intp)
    classes = (steps + np.arange(len(steps))[:, None, None] * (_FRACTION_STEPS + 1)).ravel()
    counts, predicted = (np.bincount(classes, each[:, some].ravel()) for each in (sample.prompts, sample.predicted))
    counts, predicted = counts[predicted > 0], predicted[predicted > 0]
    misfit = 0.0
    if (n_counts := counts.sum()) > 0:
        predicted *= n_counts / predicted.sum()
        variance = sample.dispersion * (2 * len(counts) + sample.dispersion * np.sum(1 / predicted))
        by_chance = sample.dispersion * len(counts) + _SIGMAS * np.sqrt(sample.dispersion * variance)
        misfit = np.sqrt(max(np.sum((counts - predicted) ** 2 / predicted) - by_chance, 0) / n_counts)
    return Metric(
        "layout_misfit",
        100 * float(misfit),
        "%",
        "How far, beyond noise, each plane's counts stray from the share of its lines that the layout measures.",
        Limits(warn_above=5, fail_above=10) if normalised else Limits(warn_above=25),
    )
