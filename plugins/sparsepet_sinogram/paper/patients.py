"""The full-ring scans that the paper's network learns from, by patient, and their folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_sinogram.anatomy import PROCEDURAL, Anatomy
from sparsepet_sinogram.cases import count_level, simulated_case
from sparsepet_sinogram.recording import Recording
from sparsepet_sinogram.simulate import geometry_of
from sparsepet_sinogram.sources import Sources

LAYOUT = "chessboard:1x1"

_LEAST_FOLDS = 3


@dataclass(frozen=True)
class Source:
    """`make` gives a full-ring scan with its noise, and whether it is simulated. Patients count from 0."""

    patient: int
    make: Callable[[np.random.Generator], tuple[api.SparseScan, bool]]


def find_sources(sources: Sources, device: torch.device) -> list[Source]:
    """A recorded scan is a patient, and so is an image with all its bed positions, or a made-up body."""
    if sources.scans:
        return [Source(index, partial(_recorded, scan, device)) for index, scan in enumerate(sources.scans)]
    geometry = geometry_of(sources.settings.scanner or "signa")
    anatomies = sources.anatomies or [PROCEDURAL[0]] * sources.settings.n_scans
    patients = np.cumsum([anatomy.bed == 0 for anatomy in anatomies]) - 1
    return [
        Source(int(patient), partial(_simulated, geometry, anatomy, count_level(index, len(anatomies)), device))
        for index, (patient, anatomy) in enumerate(zip(patients, anatomies, strict=True))
    ]


def _recorded(recording: Recording, device: torch.device, rng: np.random.Generator) -> tuple[api.SparseScan, bool]:
    corrected = recording.corrected(device)
    return corrected.scan, corrected.acquisition.info.simulated


def _simulated(
    geometry: api.SinogramGeometry, anatomy: Anatomy, level: float, device: torch.device, rng: np.random.Generator
) -> tuple[api.SparseScan, bool]:
    return simulated_case(geometry, anatomy, api.parse_layout("full", geometry.scanner), level, rng, device).scan, True


def count_folds(sources: Sequence[Source], wanted: int) -> int:
    n_patients = len({source.patient for source in sources})
    if n_patients < _LEAST_FOLDS:
        raise InputError(
            f"preset=paper needs {_LEAST_FOLDS} patients or more, to train, validate and test on, and has {n_patients}."
        )
    return min(wanted, n_patients)


def split(sources: Sequence[Source], n_folds: int, fold: int) -> tuple[list[int], list[int], list[int]]:
    """The scans to train, validate and test on. Fold n tests on group n of the patients, and validates on the next."""
    places = [(source.patient - fold + 1) % n_folds for source in sources]
    training, validation, test = ([i for i, place in enumerate(places) if min(place, 2) == role] for role in (2, 1, 0))
    return training, validation, test


def colours(name: str, scanner: api.Scanner) -> list[api.Layout]:
    """A chessboard and its complement, or any other layout alone."""
    layout = api.parse_layout(name, scanner)
    return [layout, api.Layout(name, ~layout.present)] if layout.name.startswith("chessboard") else [layout]
