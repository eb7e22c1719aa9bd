"""What the gate judges a prediction by. None of it needs a standard-dose scan."""

import numpy as np

from sparsepet_clinical.api import Volume
from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_lowdose.anatomy import MIN_AGREEMENT
from sparsepet_lowdose.consistency import scores
from sparsepet_lowdose.properties import Properties
from sparsepet_lowdose.restore import Aligned, Prediction


def metrics(aligned: Aligned, prediction: Prediction, output: Volume, properties: Properties) -> tuple[Metric, ...]:
    """The differences are taken from `output`, the very image that is delivered."""
    brain, noise = aligned.brain, aligned.noise
    before, after = brain.pet.values, brain.sample(output)
    difference = max(np.abs(score).max() / limit for score, limit in scores(before - after, after, brain.mask, noise))
    return (
        Metric(
            "local_difference",
            float(difference),
            "ratio",
            "The most significant local difference from the input, over what noise reaches in one scan of twenty; "
            "above 1, uptake may have been removed or invented.",
            Limits(warn_above=1.25, fail_above=1.6),
        ),
        Metric(
            "brain_bias",
            float(100 * (after[brain.mask].mean() / before[brain.mask].mean() - 1)),
            "%",
            "The change in the brain's mean uptake.",
            Limits(fail_below=-3, warn_below=-1.5, warn_above=1.5, fail_above=3),
        ),
        *(metric for channel in aligned.anatomy for metric in _registration(aligned, channel)),
        Metric(
            "brain_coverage",
            100 * brain.coverage,
            "%",
            "How much of the brain lies in the PET's field of view.",
            Limits(warn_below=95),
        ),
        Metric(
            "noise",
            100 * noise.deviation(),
            "%",
            "The input's estimated noise over typical brain uptake; it warns well outside the model's range.",
            Limits(
                warn_below=round(100 * properties.noise[0] / 1.8, 1), warn_above=round(180 * properties.noise[1], 1)
            ),
        ),
        Metric(
            "noise_grain",
            noise.fwhm_mm,
            "mm",
            "The FWHM of the input's noise, which follows its resolution; it warns well outside the model's range.",
            Limits(
                warn_below=round(properties.noise_fwhm_mm[0] / 1.35, 1),
                warn_above=round(properties.noise_fwhm_mm[1] * 1.35, 1),
            ),
        ),
        Metric(
            "left_as_measured",
            float(100 * prediction.measured[brain.mask].mean()),
            "%",
            "The part of the brain where the prediction could not explain the input, which was kept, noise and all.",
            Limits(warn_above=30),
        ),
        Metric(
            "coding_residual",
            float(100 * np.sqrt(prediction.coding_residual)),
            "%",
            "How much of a typical patch the dictionary could not represent, over typical brain uptake.",
        ),
    )


def _registration(aligned: Aligned, channel: str) -> tuple[Metric, Metric]:
    found, name = aligned.anatomy[channel], channel.upper()
    return (
        Metric(
            f"{channel}_agreement",
            found.agreement,
            "correlation",
            f"How well the {name} scan predicts the PET's own folds; low if registration failed or the MR is "
            "another person's.",
            Limits(fail_below=MIN_AGREEMENT[channel], warn_below=1.25 * MIN_AGREEMENT[channel]),
        ),
        Metric(f"{channel}_motion", found.motion_mm, "mm", f"How far registration moved the {name} scan."),
    )
