"""What users can set."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Settings

NAME = "low-dose"

Preset = Literal["default", "paper"]


class RunSettings(Settings):
    model: Path | None = None
    """A model folder from `train low-dose`, in place of the shipped one."""
    preset: Preset = "default"
    """`paper` is the published method, which is slower and takes contrast from lesions."""
    device: Literal["auto", "cpu"] = "auto"
    """Sparse coding runs on the CPU."""

    @property
    def model_folder(self) -> Path:
        return self.model or api.SHIPPED_MODELS / NAME


class SimulateSettings(Settings):
    seed: int = Field(0, ge=0)
    """Fixes everything that is random. A head looks the same at any dose."""
    subjects: int | None = Field(None, ge=1, le=1000)
    """How many to make, taking the label maps in turn. By default one for each map, or 8 made-up heads."""
    dose: float = Field(0.25, ge=0.01, le=1)
    """The low dose, as a fraction of the standard."""
    counts: float = Field(33e6, ge=1e6, le=1e10)
    """True counts in the standard-dose scan."""
    filter_mm: float = Field(4.7, ge=0, le=20)
    """FWHM of the reconstruction's filter."""
    atrophy: float = Field(0.6, ge=0, le=1)
    """The most severe atrophy; each subject's is drawn between 0 and this."""
    motion_mm: float = Field(2.0, ge=0, le=20)
    """Standard deviation of the head's movement between PET and each MR scan, in mm and degrees on each axis."""
    lesions: int = Field(0, ge=0, le=20)
    """Lesions in each subject's PET that MR does not show."""
    mr_findings: int = Field(0, ge=0, le=20)
    """Findings in each subject's MR that PET does not share."""
    lesion_pairs: int = Field(1, ge=0, le=100)
    """For `evaluate`: further copies of each low-dose scan, with the same noise and about 20 lesions added."""
    finding_pairs: int = Field(1, ge=0, le=100)
    """For `evaluate`: further copies of each subject's MR, with about 20 findings added."""


class TrainSettings(Settings):
    name: str = Field("site-low-dose", pattern=r"^[A-Za-z0-9._-]{1,40}$")
    """The model's name, which every output records."""
    tracer: str = Field("FDG", pattern=r"[A-Za-z]", max_length=64)
    """The cohort's tracer. The model turns down any other."""
    paper_layers: int = Field(3, ge=0, le=3)
    """Layers to train for `preset=paper`. They take most of the time; 0 leaves that preset out."""
    credit: str = ""
    """Where the cohort came from, for the model's card."""


class EvaluateSettings(Settings):
    model: Path | None = None
    """The model to test, in place of the shipped one."""
    leave_one_out: bool = False
    """Test each subject with a model trained on the cohort's others."""
    paper_layers: int = Field(1, ge=0, le=3)
    """Layers of the paper's method in each model that `leave_one_out` trains. More than one takes far longer."""
    ablations: bool = True
    """Also run each MR subset, and the paper's method with its ablations. They take most of the time."""
