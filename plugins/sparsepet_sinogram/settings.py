"""The settings of each hook."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from sparsepet_clinical.plugin import Settings

ScannerName = Literal["demo", "signa", "mmr", "mmr-span1"]
Device = Literal["auto", "cpu", "cuda"]


class RunSettings(Settings):
    layout: str = "auto"
    """auto, full, chessboard:AxT[:odd], ring-gaps:KEEP:DROP, block-gaps:KEEP:DROP, or a crystal-mask file."""
    restore: Literal["unet", "none"] = "unet"
    """How missing lines are treated: filled in by the model, or left out of OSEM."""
    force_network: bool = False
    """Run the model even on a scan that it was not trained for. The result carries a warning."""
    model: Path | None = None
    """A model's folder, in place of the shipped one."""
    preset: Literal["default"] = "default"
    """The method's variant."""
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


class SimulateSettings(Settings):
    scanner: ScannerName = "demo"
    """The scanner and sinogram to simulate."""
    layout: str = "full"
    """The crystals that the scanner has."""
    prompts: float | None = Field(None, ge=1, le=1e11)
    """The prompts that a full ring would record; by default 1.2 million for each mm of its length."""
    n_scans: int = Field(1, ge=1, le=10_000)
    """How many scans. More than one go into numbered folders."""
    seed: int = Field(0, ge=0)
    """Seeds the phantoms and the noise."""


class TrainSettings(Settings):
    demo_scans: int = Field(48, ge=0)
    """Scans simulated on the demo scanner, when no input is given."""
    signa_scans: int = Field(8, ge=0)
    """Scans simulated on the Signa, when no input is given."""
    mmr_scans: int = Field(5, ge=0)
    """Scans simulated on the mMR, when no input is given."""
    guide_steps: int = Field(9000, ge=1)
    """Optimiser steps for the network that cleans the guide."""
    sinogram_steps: int = Field(3000, ge=1)
    """Optimiser steps for the sinogram network."""
    seed: int = Field(0, ge=0)
    """Seeds the scans, the weights and the batches."""
    device: Device = "auto"
    """Where to compute; auto takes CUDA where there is a GPU."""


class EvaluateSettings(SimulateSettings):
    layout: str = "chessboard:1x1"
    """The crystals that the scanner has."""
    n_scans: int = Field(4, ge=1, le=10_000)
    """How many phantoms are scored."""
    model: Path | None = None
    """A model's folder, in place of the shipped one."""
    device: Device = "auto"
    """Where to compute; auto takes CUDA where there is a GPU."""
