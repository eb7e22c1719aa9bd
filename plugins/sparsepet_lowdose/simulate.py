"""`simulate low-dose`: a cohort from label maps, as NIfTI files and the table that lists them."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_clinical.plugin import InputError, Progress
from sparsepet_lowdose.cohort import PAIR_NAME, TABLE_NAME
from sparsepet_lowdose.lesions import FINDING_KINDS, LESION_KINDS, Sphere, place_spheres
from sparsepet_lowdose.settings import SimulateSettings
from sparsepet_lowdose.simulated_subject import SimulatedSubject

_SPHERES_A_PAIR = 21


def simulate(inputs: Sequence[Path], out: Path, settings: SimulateSettings, progress: Progress) -> str:
    maps = [file for path in inputs for file in (sorted(path.glob("*.nii*")) if path.is_dir() else [path])]
    if inputs and not maps:
        raise InputError(f"{inputs[0]} holds no NIfTI label maps.")
    n_subjects = settings.subjects or len(maps) or 8
    rows = []
    with api.staged_folder(out) as folder:
        for number in range(n_subjects):
            progress("Simulating subjects", number, n_subjects)
            labels = None
            if maps:
                labels = api.read_nifti(maps[number % len(maps)])
                api.check_labels(labels, str(maps[number % len(maps)]))
            rows.append(
                _write_subject(
                    SimulatedSubject(labels, settings, number), folder / f"subject-{number + 1:02}", settings
                )
            )
        with (folder / TABLE_NAME).open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, list(rows[0]))
            table.writeheader()
            table.writerows(rows)
    progress("Simulating subjects", n_subjects, n_subjects)
    return f"Simulated {n_subjects} subjects at {settings.dose:g} of the standard dose: {out / TABLE_NAME}"


def _write_subject(subject: SimulatedSubject, folder: Path, settings: SimulateSettings) -> dict[str, str]:
    images = {"low": subject.low_dose(), "standard": subject.standard_dose(), **subject.mr()}
    images |= {"labels": subject.labels, "noise_free": subject.noise_free()}
    _write_images(images, folder)
    (folder / "pairs").mkdir()
    for number in range(settings.lesion_pairs + settings.finding_pairs):
        rng, in_pet = subject.stream(4, number), number < settings.lesion_pairs
        kinds = LESION_KINDS if in_pet else FINDING_KINDS
        spheres = place_spheres(subject.labels, (kinds[i % len(kinds)] for i in range(_SPHERES_A_PAIR)), rng)
        changed = (
            dict(zip(("low", "noise_free"), subject.with_lesions(spheres, rng), strict=True))
            if in_pet
            else subject.mr(spheres)
        )
        _write_pair(changed, spheres, folder / "pairs" / f"{number + 1:02}")
    files = {name: f"{folder.name}/{name}.nii.gz" for name in images}
    return {"subject": folder.name, **files, "pairs": f"{folder.name}/pairs", "simulated": "yes"}


def _write_pair(images: Mapping[str, Volume], spheres: Sequence[Sphere], folder: Path) -> None:
    _write_images(images, folder)
    record = {"format_version": 1, "spheres": [asdict(sphere) for sphere in spheres]}
    (folder / PAIR_NAME).write_text(json.dumps(record), encoding="utf-8")


def _write_images(images: Mapping[str, Volume], folder: Path) -> None:
    for name, image in images.items():
        # Whole numbers, as a scanner stores them, compress several times faster.
        api.write_nifti(
            replace(image, values=image.values.round()) if name == "t1" else image, folder / f"{name}.nii.gz"
        )
