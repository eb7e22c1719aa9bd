"""A checkpoint: a folder with `checkpoint.json`, the networks' weights and the examples that they train on."""

import hashlib
from itertools import chain
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_sinogram.coverage import Coverage
from sparsepet_sinogram.settings import TrainSettings
from sparsepet_sinogram.sources import Sources

RECORD_NAME = "checkpoint.json"


class Checkpoint(BaseModel):
    """`losses` has each finished network's last loss, where 1 is that of no correction.

    Version 1 holds networks of features version 1. It can be exported, but not trained further.
    """

    format_version: Literal[1, 2] = 2
    plugin: Literal["sparse-sinogram"] = "sparse-sinogram"
    settings: TrainSettings
    inputs_sha256: str
    simulated: bool = True
    anatomies: dict[str, int] = {}
    """How many of each kind were given."""
    n_given_scans: int = 0
    """Even a simulated one may be of a patient's image."""
    coverage: Coverage | None = None
    losses: dict[str, float] = {}
    started_from: str | None = None
    """The hash of the model whose weights it began with."""
    inherits_patient_data: bool = False

    @property
    def patient_data(self) -> bool:
        return not self.simulated or self.n_given_scans > 0 or "PET" in self.anatomies or self.inherits_patient_data

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / RECORD_NAME).read_bytes())
        except (ValidationError, FileNotFoundError, NotADirectoryError):
            raise InputError(f"{folder} is not a sparse-sinogram checkpoint that this version reads.") from None

    @classmethod
    def open(cls, folder: Path, sources: Sources) -> Self:
        """A new checkpoint, or the one in `folder` if it was begun with the same inputs and settings."""
        settings = sources.settings
        digest = hashlib.sha256(b"\0".join(sources.identity())).hexdigest()
        if cls._is_unused(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            kinds = [anatomy.kind for anatomy in sources.anatomies if anatomy.bed == 0]
            counts = {kind: kinds.count(kind) for kind in kinds}
            begun = cls(settings=settings, inputs_sha256=digest, anatomies=counts, n_given_scans=len(sources.scans))
            begun.write(folder)
        checkpoint = cls.read(folder)
        if checkpoint.format_version == 1:
            raise InputError(f"{folder} was begun by release 0.1.0 and cannot be resumed. Name a new folder.")
        begun_with = checkpoint.settings.model_copy(update={"device": settings.device})
        if begun_with.model_dump() != settings.model_dump() or checkpoint.inputs_sha256 != digest:
            raise InputError(
                f"{folder} holds a run with other inputs or settings. Repeat those to resume, or name a new folder."
            )
        return checkpoint

    @classmethod
    def _is_unused(cls, folder: Path) -> bool:
        """Whether it is absent or empty, or a run was refused in it before its first example."""
        if not folder.is_dir():
            return not folder.exists()
        entries = {path.name for path in chain(folder.iterdir(), folder.glob("examples/*"))}
        return not entries or (entries <= {RECORD_NAME, "examples"} and not cls.read(folder).losses)

    def write(self, folder: Path) -> None:
        with api.staged_file(folder / RECORD_NAME) as draft:
            draft.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
