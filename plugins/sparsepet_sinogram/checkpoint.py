"""A checkpoint: a folder with `checkpoint.json`, the networks' weights and the examples that they train on."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from sparsepet_clinical.plugin import InputError
from sparsepet_sinogram.coverage import Coverage
from sparsepet_sinogram.settings import TrainSettings

RECORD_NAME = "checkpoint.json"


class Checkpoint(BaseModel):
    """`losses` has each finished network's last loss, where 1 is that of no correction."""

    format_version: Literal[1] = 1
    plugin: Literal["sparse-sinogram"] = "sparse-sinogram"
    settings: TrainSettings
    inputs_sha256: str
    simulated: bool = True
    coverage: Coverage | None = None
    losses: dict[str, float] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / RECORD_NAME).read_bytes())
        except (ValidationError, FileNotFoundError):
            raise InputError(f"{folder} is not a sparse-sinogram checkpoint that this version reads.") from None

    def write(self, folder: Path) -> None:
        partial = folder / "checkpoint.partial"
        partial.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
        partial.replace(folder / RECORD_NAME)
