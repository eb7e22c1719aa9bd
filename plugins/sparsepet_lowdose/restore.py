"""From a study's images to a predicted standard-dose image on the PET's own grid and scale."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_clinical.plugin import InputError, Progress, no_progress
from sparsepet_lowdose.anatomy import Anatomy, align_mr
from sparsepet_lowdose.brain import Brain, find_brain
from sparsepet_lowdose.consistency import feathered, unexplained
from sparsepet_lowdose.filters import VOXEL_MM, Image, squared_distance
from sparsepet_lowdose.guided import correction, first_estimate, smooth_guide
from sparsepet_lowdose.mapping import mapped
from sparsepet_lowdose.model import LowDoseModel
from sparsepet_lowdose.noise import Noise, estimate_noise
from sparsepet_lowdose.paper import Coder
from sparsepet_lowdose.properties import Properties
from sparsepet_lowdose.study import Study

_REFUSED_BEYOND = {"noise": 2.6, "noise_fwhm_mm": 1.7}
"""How many times above or below the training scans' range a scan may lie."""


@dataclass(frozen=True, eq=False)
class Aligned:
    """A study in the model's space."""

    low: Volume
    brain: Brain
    noise: Noise
    anatomy: Mapping[str, Anatomy]

    @property
    def usable(self) -> dict[str, Anatomy]:
        """MR that does not agree with the PET guides nothing."""
        return {name: found for name, found in self.anatomy.items() if found.fit.serves(name)}


@dataclass(frozen=True, eq=False)
class Prediction:
    """On the brain's grid. Where `measured` is 1 the input stands in place of `image`."""

    image: Image
    measured: Image
    coding_residual: float


def align(study: Study, model: LowDoseModel, progress: Progress = no_progress) -> Aligned:
    """Raises InputError for a scan that the model is not for."""
    for name, volume in {"pet": study.low, **study.mr}.items():
        if not np.isfinite(volume.values).all() or min(volume.values.shape) < 4:
            raise InputError(f"The {name.upper()} image has under 4 slices, or values that are not numbers.")
    progress("Finding the brain", 0, 1)
    brain = find_brain(study.low, model.template)
    noise = estimate_noise(brain, study.low.spacing_mm.max())
    _check_range(noise, model.properties)
    progress("Registering MR", 0, 1)
    return Aligned(study.low, brain, noise, align_mr(study.mr, brain))


def _check_range(noise: Noise, properties: Properties) -> None:
    for name, found, words, form in (
        ("noise", noise.deviation(), "noise", "{:.1%}"),
        ("noise_fwhm_mm", noise.fwhm_mm, "resolution, judged by the grain of its noise,", "{:.1f} mm"),
    ):
        least, most = getattr(properties, name)
        if not least / _REFUSED_BEYOND[name] <= found <= most * _REFUSED_BEYOND[name]:
            raise InputError(
                f"The PET's {words} is {form.format(found)}, far outside the {form.format(least)} to "
                f"{form.format(most)} that the model was trained on. Train one on this protocol with `train low-dose`."
            )


def predict_default(aligned: Aligned, model: LowDoseModel) -> Prediction:
    brain, where = aligned.brain, aligned.brain.support
    ramps = [ramp for found in aligned.usable.values() for ramp in found.ramps]
    estimate = first_estimate(brain, ramps, aligned.noise)
    low = model.images("low")
    guides = model.images("guide") if ramps else np.stack(list(map(smooth_guide, low, model.supports)))
    coded, coding_residual = correction(estimate, where, guides, low, model.images("standard"))
    image = estimate.image + mapped(coded, model.kernels["guided" if ramps else "unguided"])
    left = (brain.pet.values - image) * (1 - estimate.measured)
    return Prediction(
        image, np.maximum(estimate.measured, feathered(unexplained(left, image, where, aligned.noise))), coding_residual
    )


def predict_paper(aligned: Aligned, model: LowDoseModel) -> Iterator[Prediction]:
    """Each layer's prediction in turn."""
    if not model.properties.paper_layers:
        raise InputError("This model was trained with paper_layers=0, so it cannot run preset=paper.")
    brain, image = aligned.brain, aligned.brain.pet.values
    mr = {channel: found.image for channel, found in aligned.usable.items() if channel in model.properties.channels}
    coder = Coder(model.layers, list(mr))
    for layer in range(model.properties.paper_layers):
        image, coding_residual = coder.run_layer(layer, image, mr, brain.mask)
        yield Prediction(image, (~brain.mask).astype(np.float32), coding_residual)


def on_pet_grid(prediction: Prediction, aligned: Aligned) -> Volume:
    """The prediction in the brain, fading into the input, which is untouched from 5 mm outside it."""
    brain, low = aligned.brain, aligned.low
    depth_mm = VOXEL_MM * np.sqrt(squared_distance(~np.pad(brain.support, 1), 6)[1:-1, 1:-1, 1:-1])
    share = (np.clip(depth_mm / 6, 0, 1) * (1 - prediction.measured)).astype(np.float32)
    weight = api.resample(replace(brain.pet, values=share), low).values
    values = low.values.copy()
    if weight.any():
        # The input fills in around the prediction, so that interpolation meets no cliff.
        whole = np.where(share > 0, np.maximum(prediction.image, 0), brain.pet.values) * np.float32(brain.scale)
        predicted = api.resample(replace(brain.pet, values=whole), api.cropped(low, weight > 0), "cubic").values
        box = api.bounding_box(weight > 0)
        values[box] += weight[box] * (np.maximum(predicted, 0) - values[box])
    return replace(low, values=values)
