"""Whether the scan is like those that the model was trained on."""

import numpy as np

from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_lowdose.properties import Properties
from sparsepet_lowdose.restore import Aligned, Prediction

_UNCODED_NOISE = 0.8
"""Sound scans leave a coding residual of 0.35 to 0.75 of their noise."""


def suitability_metrics(aligned: Aligned, prediction: Prediction, properties: Properties) -> tuple[Metric, ...]:
    brain, noise = aligned.brain, aligned.noise
    return (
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
            "How much of a typical patch the dictionary could not represent, over typical brain uptake; more than "
            "this scan's noise explains means a brain or an artefact unlike the model's.",
            Limits(warn_above=round(100 * _UNCODED_NOISE * noise.deviation(), 1)),
        ),
    )
