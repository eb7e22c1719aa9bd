"""The settings of each hook."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sparsepet_clinical.plugin import RawSettings, Settings

Device = Literal["auto", "cpu", "cuda"]
Preset = Literal["default", "paper"]


class RunSettings(RawSettings):
    layout: str = "auto"
    """auto, full, chessboard:AxT[:odd], ring-gaps:KEEP:DROP, block-gaps:KEEP:DROP, or a crystal-mask file."""
    restore: Literal["unet", "interpolate", "none"] = "unet"
    """How missing lines are treated: filled in by the model, interpolated, or left out of OSEM."""
    force_network: bool = False
    """Run the model even on a scan that it was not trained for. The result carries a warning."""
    model: Path | None = None
    """A model's folder, in place of the shipped one."""
    preset: Preset = "default"
    """paper insists that model is the published network, trained with that preset."""
    device: Device = "auto"
    """Where to compute; auto takes CUDA where there is a GPU."""
    subsets: int | None = Field(None, ge=1, le=256)
    """OSEM subsets; the scanner's own by default."""
    iterations: int | None = Field(None, ge=1, le=1000)
    """OSEM iterations; the scanner's own by default."""
    filter_mm: float | None = Field(None, ge=0, le=50)
    """FWHM of the Gaussian filter; the scanner's own by default."""
    psf_mm: float = Field(0, ge=0, le=20)
    """FWHM of the resolution model; 0 for none."""
    matrix: int | None = Field(None, ge=8, le=1024)
    """Pixels across a slice; by default as many as cover the field of view."""
    pixel_mm: float | None = Field(None, ge=0.1, le=50)
    """The pixel's size; by default the scanner's own, or the field of view over matrix."""
    position: Literal["HFS", "HFP", "FFS", "FFP"] | None = None
    """The patient's position, for data that does not state it."""
    calibration: Path | None = None
    """The scanner's record from calibrate. Bq/ml and a verified orientation need one."""
    landmark_mm: float | None = Field(None, ge=-10_000, le=10_000)
    """The table's reading when the origin of the study's coordinates is at the gantry's centre."""


class _ScanSettings(Settings):
    scanner: str = "demo"
    """demo, signa, signa-long, mmr, mmr-span1, or a STIR sinogram header that describes any other."""
    seed: int = Field(0, ge=0)
    """Seeds the phantoms and the noise."""


class SimulateSettings(_ScanSettings):
    layout: str = "full"
    """The crystals that the scanner has."""
    prompts: float | None = Field(None, ge=1, le=1e11)
    """The prompts that a full ring would record; by default 1.2 million for each mm of its length."""
    n_scans: int | None = Field(None, ge=1, le=10_000)
    """How many scans; by default one, or one of each of the inputs' anatomies. Several go into numbered folders."""


_ONLY_FOR = {
    "default": ("start_from", "demo_scans", "signa_scans", "mmr_scans", "guide_steps", "sinogram_steps"),
    "paper": ("folds", "fold", "epochs", "patience", "batch_size", "width"),
}


class TrainSettings(Settings):
    preset: Preset = "default"
    """paper trains the published network, by default on 8 scans on the Signa with a 1x1 chessboard."""
    scanner: str | None = None
    """Simulate this scanner alone, named as for simulate; by default the demo's, the Signa and the mMR."""
    layout: str | None = None
    """Train for this layout or crystal-mask file alone; by default for every kind."""
    calibration: Path | None = None
    """The scanner's record, by which a DICOM map is laid on its full-ring scan."""
    start_from: str | None = None
    """shipped, or a model's folder, to go on from its weights; by default training starts from scratch."""
    n_scans: int = Field(40, ge=1)
    """Scans simulated on scanner."""
    demo_scans: int = Field(48, ge=0)
    """Scans simulated on the demo scanner, when no scanner is named."""
    signa_scans: int = Field(60, ge=0)
    """Scans simulated on the Signa, when no scanner is named."""
    mmr_scans: int = Field(12, ge=0)
    """Scans simulated on the mMR, when no scanner is named."""
    guide_steps: int = Field(12000, ge=1)
    """Optimiser steps for the network that cleans the guide."""
    sinogram_steps: int = Field(2000, ge=1)
    """Optimiser steps for the sinogram network."""
    seed: int = Field(0, ge=0)
    """Seeds the scans, the weights and the batches."""
    device: Device = "auto"
    """Where to compute; auto takes CUDA where there is a GPU."""
    folds: int = Field(8, ge=3, le=99)
    """preset=paper: the groups of patients for cross-validation, at most one for each patient."""
    fold: int | None = Field(None, ge=1)
    """preset=paper: train this fold alone; by default all."""
    epochs: int = Field(200, ge=1)
    """preset=paper: the most epochs of a fold."""
    patience: int = Field(20, ge=1)
    """preset=paper: a fold stops after this many epochs without a gain in validation."""
    batch_size: int = Field(64, ge=1)
    """preset=paper: the planes in a batch."""
    width: int = Field(32, ge=1, le=256)
    """preset=paper: the network's channels at full resolution."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_the_papers_patients(cls, values: object) -> object:
        return {"n_scans": 8} | values if isinstance(values, dict) and values.get("preset") == "paper" else values

    @model_validator(mode="after")
    def _check_preset(self) -> Self:
        other = "paper" if self.preset == "default" else "default"
        for name in _ONLY_FOR[other]:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} applies only to preset={other}")
        return self


def _listed(value: object) -> object:
    """A list may be given as text with commas, and a single value stands for a list of one."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


Method = Literal[
    "full-ring", "distorted", "interpolated", "interpolated-as-published", "no-network", "matched-noise", "restored"
]


class EvaluateSettings(_ScanSettings):
    layout: str = "chessboard:1x1"
    """The crystals that the scanner has."""
    prompts: Annotated[tuple[Annotated[float, Field(ge=1, le=1e11)], ...], BeforeValidator(_listed)] = ()
    """Count levels, as the prompts that a full ring would record: 3e8,6e7. By default 1.2 million for each mm."""
    n_scans: int | None = Field(None, ge=1, le=10_000)
    """How many scans are scored; by default the inputs' anatomies, and at least 4. Any further ones are made up."""
    paired_scans: int | None = Field(None, ge=0)
    """How many of them are restored again without their lesions, for the contrast kept; by default all."""
    methods: Annotated[tuple[Method, ...], BeforeValidator(_listed), Field(min_length=1)] = (
        "full-ring",
        "distorted",
        "interpolated",
        "no-network",
        "matched-noise",
        "restored",
    )
    """The methods that are scored, with commas between. interpolated-as-published is one more."""
    model: Path | None = None
    """A model's folder, in place of the shipped one."""
    models: Annotated[tuple[Path, ...], BeforeValidator(_listed)] = ()
    """Further models' folders, with commas between. They are scored as model 2, model 3 and so on."""
    lesions: int = Field(4, ge=0, le=100)
    """The most lesions in a scan, of each size and contrast."""
    planes: int = Field(128, ge=1)
    """The most sinogram planes of a scan that SSIM and MAE are taken on, drawn at random."""
    device: Device = "auto"
    """Where to compute; auto takes CUDA where there is a GPU."""

    @model_validator(mode="after")
    def _check_methods(self) -> Self:
        if "matched-noise" in self.methods and "restored" not in self.methods:
            raise ValueError("matched-noise takes its noise from restored, so methods must list that too")
        return self
