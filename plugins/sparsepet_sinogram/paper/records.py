"""What a paper checkpoint notes of each scan and each fold."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError
from sparsepet_sinogram.coverage import Coverage

FOLD_NAME, SCAN_NAME, WEIGHTS_NAME = "fold.json", "scan.json", "paper.pt"


class _Record(BaseModel):
    format_version: Literal[1] = 1
    coverage: Coverage
    patterns: list[str]
    """For each colour, the digest of its missing lines."""
    simulated: bool

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(f"{path} is damaged, or was written by a later release.") from None

    def write(self, path: Path) -> None:
        with api.staged_file(path) as draft:
            draft.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


class ScanRecord(_Record):
    n_planes: int


class FoldRecord(_Record):
    """A finished fold. Scans count from 1, and the coverage is that of those trained on."""

    fold: int
    training_scans: list[int]
    validation_scans: list[int]
    test_scans: list[int]
    epochs: int
    best_epoch: int
    validation_loss: float
    test_ssim: float
    test_mae: float
