"""The low-dose gate study's scans, each taken through the plugin's costly stages once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_lowdose.anatomy import Anatomy, align_mr, by_scan, placed
from sparsepet_lowdose.lesions import Sphere, place_spheres
from sparsepet_lowdose.model import LowDoseModel
from sparsepet_lowdose.restore import Aligned, Prediction, align, on_pet_grid, predict_default
from sparsepet_lowdose.settings import SimulateSettings
from sparsepet_lowdose.simulated_subject import SimulatedSubject, random_movement
from sparsepet_lowdose.study import MR_CHANNELS, Study

SCANS_PER_HEAD = 5
TARGET_LESION = (4.0, 12.0)
_LESIONS = (TARGET_LESION, (4.0, 8.0), (4.0, 10.0), (4.0, 16.0), (2.0, 12.0), (0.7, 20.0)) * 2
_N_LESIONS = (1, 6, 1, 6, 12)
_MODEL_DOSE, _OTHER_DOSES = 0.25, (0.1, 0.5)
_CHANNELS = (MR_CHANNELS, ("t1",), ("fa", "md"), ("t1",), ("fa",), MR_CHANNELS, ("t1",), (), ("md",))
_MISREGISTRATION_MM = 10


@dataclass(frozen=True, eq=False)
class Stages:
    """What the plugin made of one study, short of QA."""

    study: Study
    aligned: Aligned
    prediction: Prediction
    output: Volume


@dataclass(frozen=True, eq=False)
class Scan:
    """One draw of noise, without `lesions` and with them. `wrong_mr` holds each way of spoiling `lesioned`'s MR."""

    head: str
    dose: float
    lesions: Sequence[Sphere]
    healthy: Stages
    lesioned: Stages
    wrong_mr: Mapping[str, Mapping[str, Anatomy]]


@dataclass(frozen=True)
class Cohort:
    """`heads` are label maps, or None for a made-up head. The next one lends each the MR of another person."""

    heads: tuple[Path | None, ...]
    seed: int

    def scan(self, number: int, model: LowDoseModel) -> Scan:
        head, turn = divmod(number, SCANS_PER_HEAD)
        subject, own_mr = _subject(self, head)
        rng = subject.stream(9, turn)
        dose = _MODEL_DOSE if turn < SCANS_PER_HEAD - 1 else _OTHER_DOSES[head % len(_OTHER_DOSES)]
        lesions = place_spheres(subject.labels, _LESIONS[: _N_LESIONS[turn]], rng)
        mr = _after_motion(own_mr, _CHANNELS[number % len(_CHANNELS)], rng)
        healthy, lesioned = (_stages(Study(low, mr), model) for low in subject.rescanned(dose, lesions, rng))
        path, other_mr = self.heads[head], _subject(self, (head + 1) % len(self.heads))[1]
        name = path.name.split(".")[0] if path else f"made up {head}"
        return Scan(name, dose, lesions, healthy, lesioned, _wrong_mr(lesioned, other_mr, rng) if mr else {})


@lru_cache(2)
def _subject(cohort: Cohort, head: int) -> tuple[SimulatedSubject, dict[str, Volume]]:
    path = cohort.heads[head]
    settings = SimulateSettings(seed=cohort.seed, motion_mm=0)
    subject = SimulatedSubject(api.read_nifti(path) if path else None, settings, head)
    return subject, subject.mr()


def _after_motion(mr: Mapping[str, Volume], channels: Sequence[str], rng: np.random.Generator) -> dict[str, Volume]:
    movements = [random_movement(SimulateSettings().motion_mm, rng) for _ in range(2)]
    return {channel: api.moved(mr[channel], movements[channel != "t1"]) for channel in channels}


def _stages(study: Study, model: LowDoseModel) -> Stages:
    aligned = align(study, model)
    prediction = predict_default(aligned, model)
    return Stages(study, aligned, prediction, on_pet_grid(prediction, aligned))


def _wrong_mr(sound: Stages, other_mr: Mapping[str, Volume], rng: np.random.Generator) -> dict[str, dict[str, Anatomy]]:
    """Only one of the study's MR scans is spoiled: T1 or diffusion."""
    scans, brain, anatomy = by_scan(sound.study.mr), sound.aligned.brain, dict(sound.aligned.anatomy)
    scan, direction = scans[rng.integers(len(scans))], rng.standard_normal(3)
    shift = np.eye(4)
    shift[:3, 3] = _MISREGISTRATION_MM * direction / np.linalg.norm(direction)
    return {
        "another person's MR": anatomy | align_mr(_after_motion(other_mr, list(scan), rng), brain),
        "10 mm misregistration": anatomy | placed(scan, brain, anatomy[next(iter(scan))].transform @ shift),
    }
