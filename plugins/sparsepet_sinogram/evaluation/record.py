"""The folder of an evaluation: what was asked for, and each finished scan, so that a rerun resumes."""

import shutil
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_sinogram.evaluation.truth import Measures

Samples = dict[str, NDArray[np.float32]]
"""What the plots draw, under `KIND/METHOD`. The kinds are `sinogram` and `image` pixels, `planes` and `slice`."""

_PLAN_NAME, _SCORES_NAME, _SAMPLES_NAME = "evaluation.json", "scores.json", "samples.npz"


class Plan(BaseModel):
    """All that a scan's scores depend on, but for its number and count level."""

    format_version: Literal[1] = 1
    settings: dict[str, Any]
    models: dict[str, str]
    """The digest of each method's model."""
    inputs_sha256: str

    def open(self, out: Path) -> None:
        """Begin in an empty folder, or go on in one with the same plan."""
        if not (out / _PLAN_NAME).is_file():
            with api.staged_folder(out) as folder:
                (folder / _PLAN_NAME).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
        try:
            earlier = self.model_validate_json((out / _PLAN_NAME).read_bytes())
        except ValidationError:
            raise InputError(f"{out} holds an evaluation that this version cannot read. Name a new folder.") from None
        changed = [key for key, value in self.settings.items() if earlier.settings.get(key) != value]
        changed += ["models"] * (earlier.models != self.models)
        changed += ["inputs"] * (earlier.inputs_sha256 != self.inputs_sha256)
        if changed:
            raise InputError(
                f"{out} holds an evaluation that differs in {', '.join(changed)}. "
                "Repeat the first command to resume, or name a new folder."
            )


class Record(BaseModel):
    """One scan at one count level. `scan` counts from 1."""

    format_version: Literal[1] = 1
    scan: int
    prompts: float
    anatomy: str
    paired: bool
    scores: dict[str, Measures]
    """By method."""
    notes: list[str]

    @classmethod
    def read(cls, out: Path, scan: int, prompts: float) -> Self | None:
        """None for a scan that is not finished."""
        try:
            return cls.model_validate_json((_folder(out, scan, prompts) / _SCORES_NAME).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, out: Path, samples: Samples) -> None:
        final = _folder(out, self.scan, self.prompts)
        shutil.rmtree(final, ignore_errors=True)
        with api.staged_folder(final) as folder:
            (folder / _SCORES_NAME).write_text(self.model_dump_json() + "\n", encoding="utf-8")
            np.savez(folder / _SAMPLES_NAME, **samples)  # type: ignore[arg-type]

    def samples(self, out: Path, kind: str) -> Samples:
        """Those of one kind, by method."""
        with np.load(_folder(out, self.scan, self.prompts) / _SAMPLES_NAME) as file:
            return {key.removeprefix(f"{kind}/"): file[key] for key in file if key.startswith(f"{kind}/")}


def level_name(prompts: float) -> str:
    return f"{prompts / 1e6:.12g}M"


def _folder(out: Path, scan: int, prompts: float) -> Path:
    return out / "scans" / f"{scan:04}-{level_name(prompts)}"
