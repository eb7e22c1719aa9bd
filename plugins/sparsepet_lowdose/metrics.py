"""All that the gate and the reports are told about a prediction."""

from collections.abc import Collection
from dataclasses import replace

from sparsepet_clinical.api import Volume
from sparsepet_lowdose.checks.bias import bias_metrics
from sparsepet_lowdose.checks.change import change_between, on_grid_of
from sparsepet_lowdose.checks.hot_regions import hot_regions, hot_values, peak_change
from sparsepet_lowdose.checks.registration import registration_metrics
from sparsepet_lowdose.checks.spots import Assessment, check_spots
from sparsepet_lowdose.checks.suitability import suitability_metrics
from sparsepet_lowdose.properties import Properties
from sparsepet_lowdose.restore import Aligned, Prediction


def assess(
    aligned: Aligned,
    prediction: Prediction,
    output: Volume,
    properties: Properties,
    *,
    suv_factor: float | None = None,
    same_frame: Collection[str] = (),
) -> Assessment:
    """Every difference is taken from `output`, the very image that is delivered.

    `same_frame` names the MR channels that share the PET's frame of reference.
    """
    brain, low = aligned.brain, aligned.low
    change = change_between(low, output, brain)
    spots = check_spots(change, brain, aligned.noise)
    hottest = hot_regions(low, output, on_grid_of(low, brain.mask, brain))
    metrics = [*spots.metrics, *bias_metrics(change, brain), peak_change(hottest)]
    for channel, found in aligned.anatomy.items():
        metrics += registration_metrics(channel, found, same_frame=channel in same_frame)
    metrics += [*suitability_metrics(aligned, prediction, properties), *hot_values(hottest, low.units, suv_factor)]
    return replace(spots, metrics=tuple(metrics))
