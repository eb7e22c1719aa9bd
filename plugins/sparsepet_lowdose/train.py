"""`train low-dose`: a model from a cohort. Every costly step is kept, so a rerun goes on where it stopped."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_clinical.plugin import InputError, Progress
from sparsepet_lowdose.anatomy import align_mr
from sparsepet_lowdose.brain import find_brain
from sparsepet_lowdose.card import CARD_FILE, model_card
from sparsepet_lowdose.checkpoint import Checkpoint
from sparsepet_lowdose.cohort import Subject, read_cohort
from sparsepet_lowdose.filters import Image
from sparsepet_lowdose.fit import MIN_AGREEMENT
from sparsepet_lowdose.guided import Estimate, correction, first_estimate, smooth_guide
from sparsepet_lowdose.mapping import fit_kernel
from sparsepet_lowdose.model import MAPPINGS_FILE, SUBJECTS_FILE, layer_inputs, quantised, write_subjects
from sparsepet_lowdose.noise import estimate_noise, noise_cutoff
from sparsepet_lowdose.paper import train_layers
from sparsepet_lowdose.properties import Properties, tracer_key
from sparsepet_lowdose.reference import matched_standard
from sparsepet_lowdose.settings import NAME, TrainSettings
from sparsepet_lowdose.study import MR_CHANNELS
from sparsepet_lowdose.template import mean_brain, model_grid

MAX_SUBJECTS = 64
Stacks = Mapping[str, NDArray[Any]]


def train(inputs: Sequence[Path], out: Path, settings: TrainSettings, progress: Progress) -> str:
    subjects = read_cohort(inputs)
    check_size(subjects, 2)
    for subject in subjects:
        with naming(subject):
            if tracer_key(stated := subject.tracer()) not in ("", tracer_key(settings.tracer)):
                raise InputError(
                    f"its tracer is {stated!r}, not {settings.tracer}. Name the cohort's with --set tracer=."
                )
    simulated = [subject.simulated for subject in subjects]
    checkpoint = Checkpoint(out, subjects, "train")
    if not all(simulated):
        out.chmod(0o700)
    template, stacks = prepare_cohort(subjects, checkpoint, progress)
    fit_model(template, stacks, simulated, out, settings, checkpoint, "", progress)
    shutil.rmtree(checkpoint.folder)
    caution = "" if all(simulated) else " It holds brain images, so treat it as patient data."
    return f"Trained {settings.name} on {len(subjects)} subjects. Use it with --set model={out}.{caution}"


def check_size(subjects: Sequence[Subject], least: int) -> None:
    if not least <= len(subjects) <= MAX_SUBJECTS:
        raise InputError(f"The cohort lists {len(subjects)} subjects, and this needs {least} to {MAX_SUBJECTS}.")


@contextmanager
def naming(subject: Subject) -> Iterator[None]:
    """Say which row an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(
            str(error) if str(error).startswith("Line ") else f"Line {subject.line} of the cohort: {error}"
        ) from None


def prepare_cohort(subjects: Sequence[Subject], checkpoint: Checkpoint, progress: Progress) -> tuple[Volume, Stacks]:
    """The mean brain, and every subject's skull-stripped images in its space, stacked by name."""
    progress("Making the mean brain", 0, 1)
    mean = checkpoint.step("template", lambda: {"values": _mean_brain(subjects).values})
    template = replace(model_grid(), values=mean["values"])
    channels = [name for name in MR_CHANNELS if all(name in subject.channels for subject in subjects)]
    prepared = []
    for number, subject in enumerate(subjects):
        progress("Aligning subjects", number, len(subjects))
        with naming(subject):
            prepared.append(checkpoint.step(f"subject-{number}", partial(_prepare, subject, template, channels)))
    return template, {name: np.stack([arrays[name] for arrays in prepared]) for name in prepared[0]}


def _mean_brain(subjects: Sequence[Subject]) -> Volume:
    template = mean_brain([])
    for _ in range(2):
        brains = []
        for subject in subjects:
            with naming(subject):
                brains.append(find_brain(subject.read("standard"), template, check=False))
        template = mean_brain(brains)
    return template


def _prepare(subject: Subject, template: Volume, channels: Sequence[str]) -> dict[str, Any]:
    study = subject.study()
    brain = find_brain(study.low, template)
    noise = estimate_noise(brain, study.low.spacing_mm.max())
    anatomy = align_mr({channel: study.mr[channel] for channel in channels}, brain)
    for channel, found in anatomy.items():
        if found.fit.agreement < MIN_AGREEMENT[channel]:
            raise InputError(f"its {channel} cannot be registered to its PET (agreement {found.fit.agreement:.2f}).")
    ramps = [ramp for found in anatomy.values() for ramp in found.ramps]
    estimate = first_estimate(brain, ramps, noise)
    low, standard = brain.pet.values, brain.sample(matched_standard(subject.read("standard"), brain))
    images = {
        name: image * brain.support for name, image in (("low", low), ("standard", standard), ("guide", estimate.guide))
    }
    images |= {channel: found.image * brain.mask for channel, found in anatomy.items()}
    return {name: quantised(image) for name, image in images.items()} | {
        "mask": brain.mask,
        "support": brain.support,
        "noise": (noise.deviation(), noise.fwhm_mm),
        "cutoffs": (estimate.cutoff, noise_cutoff(low - smooth_guide(low, brain.support), brain, noise)),
    }


def fit_model(
    template: Volume,
    stacks: Stacks,
    simulated: Sequence[bool],
    out: Path,
    settings: TrainSettings,
    checkpoint: Checkpoint,
    prefix: str,
    progress: Progress,
) -> None:
    """Learn both presets' mappings and write the model. `prefix` tells this model's steps from another's."""
    channels = [name for name in MR_CHANNELS if name in stacks]
    images = {name: stacks[name] for name in ("low", "standard", "guide", *channels)}
    kernels: dict[str, Image] = {}
    for number, name in enumerate(("guided", "unguided")):
        progress("Training the default preset", number, 2)
        kernels |= checkpoint.step(prefix + name, partial(_correction_kernel, stacks, name))
    masks, names = stacks["mask"], layer_inputs(settings.paper_layers)

    def remember(layer: int, subject: int, work: Callable[[], Image]) -> Image:
        progress(f"Training the paper's layer {layer + 1}", subject, len(masks))
        return checkpoint.step(f"{prefix}layer-{layer + 1}-{subject}", lambda: {"image": quantised(work())})["image"]

    if names:
        mr = {channel: stacks[channel] for channel in channels}
        layers = train_layers(stacks["low"], stacks["standard"], mr, masks, len(names), remember)
        kernels |= {**layers.mr_kernels, **dict(zip(names, layers.kernels, strict=True))}
        images |= zip(names[1:], layers.inputs[1:], strict=True)

    (least_noise, least_fwhm), (most_noise, most_fwhm) = stacks["noise"].min(axis=0), stacks["noise"].max(axis=0)
    properties = Properties(
        tracer=settings.tracer,
        n_subjects=len(masks),
        channels=channels,
        paper_layers=settings.paper_layers,
        noise=(round(least_noise, 4), round(most_noise, 4)),
        noise_fwhm_mm=(round(least_fwhm, 2), round(most_fwhm, 2)),
    )
    write_subjects(out / SUBJECTS_FILE, masks, stacks["support"], images)
    np.savez_compressed(out / MAPPINGS_FILE, allow_pickle=False, template=template.values, **kernels)
    (out / CARD_FILE).write_text(model_card(settings, properties, sum(simulated)), encoding="utf-8")
    api.write_manifest(
        out,
        (SUBJECTS_FILE, MAPPINGS_FILE, CARD_FILE),
        name=settings.name,
        plugin=NAME,
        trained_on_simulation=any(simulated),
        patient_data=not all(simulated),
        properties=properties.model_dump(mode="json"),
    )


def _correction_kernel(stacks: Stacks, name: str) -> dict[str, Image]:
    """The mapping from each subject's leave-one-out correction to what its estimate really lacks."""
    low, standard, supports = stacks["low"], stacks["standard"], stacks["support"]
    guides = stacks["guide"] if name == "guided" else np.stack(list(map(smooth_guide, low, supports)))
    corrections, errors = [], []
    for number, cutoff in enumerate(stacks["cutoffs"][:, int(name == "unguided")]):
        estimate = Estimate(guides[number], low[number] - guides[number], float(cutoff))
        others = np.arange(len(low)) != number
        corrections.append(correction(estimate, supports[number], guides[others], low[others], standard[others])[0])
        errors.append(standard[number] - estimate.image)
    return {name: fit_kernel(corrections, errors, stacks["mask"])}
