"""How much a scan measured."""

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Limits, Metric


def count_metrics(scan: api.SparseScan) -> list[Metric]:
    n_prompts = float(scan.prompts.sum(axis=(1, 2)).sum(dtype=float))
    return [
        Metric(
            "measured_fraction",
            100 * float(scan.fraction.mean()),
            "%",
            "The share of the full ring's lines of response that the layout measures.",
            Limits(warn_below=10),
        ),
        Metric(
            "prompts",
            n_prompts,
            "counts",
            "The prompts that were recorded; with under a million, the image is mostly noise.",
            Limits(warn_below=1e6),
        ),
        Metric(
            "unused_prompts",
            100 * scan.unused_prompts() / n_prompts,
            "%",
            "The share of the prompts that lie on lines whose factor is zero, and were left out.",
            Limits(warn_above=1),
        ),
    ]
