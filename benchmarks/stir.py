"""STIR's programs, run on files in a folder."""

import os
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.raw.stir_sinogram import write_sinogram
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.grid import ImageGrid


def run_stir(prefix: Path, folder: Path, program: str, *arguments: object, timeout_s: float | None = None) -> str:
    config = next(prefix.glob("share/STIR-*/config"))
    done = subprocess.run(
        [prefix / "bin" / program, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"STIR_CONFIG_DIR": str(config)},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout_s,
    )
    if done.returncode:
        raise RuntimeError(f"{program} failed:\n{done.stdout[-1000:]}\n{done.stderr[-2000:]}")
    return done.stdout


def write_inverse_factors(folder: Path, geometry: SinogramGeometry, factors: NDArray[np.float32]) -> None:
    """STIR's normalisation divides where PETRIC's factors multiply."""
    write_sinogram(folder / "inverse_factors.hs", geometry, np.reciprocal(factors.clip(min=1e-20)))


def stir_osem(
    prefix: Path,
    folder: Path,
    grid: ImageGrid,
    bin_mm: float,
    subsets: int,
    iterations: int,
    timeout_s: float | None = None,
) -> Path:
    """Reconstruct the PETRIC folder with OSMAPOSL, unfiltered, and return the image's header."""
    n_updates = subsets * iterations
    (folder / "osem.par").write_text(f"""\
OSMAPOSLParameters :=
objective function type := PoissonLogLikelihoodWithLinearModelForMeanAndProjData
PoissonLogLikelihoodWithLinearModelForMeanAndProjData Parameters :=
input file := prompts.hs
additive sinogram := additive_term.hs
Bin Normalisation type := From ProjData
Bin Normalisation From ProjData :=
normalisation projdata filename := inverse_factors.hs
End Bin Normalisation From ProjData :=
projector pair type := Matrix
Projector Pair Using Matrix Parameters :=
Matrix type := Ray Tracing
Ray Tracing Matrix Parameters :=
number of rays in tangential direction to trace for each bin := 1
End Ray Tracing Matrix Parameters :=
End Projector Pair Using Matrix Parameters :=
use subset sensitivities := 1
zoom := {bin_mm / grid.pixel_mm}
xy output image size (in pixels) := {grid.matrix}
End PoissonLogLikelihoodWithLinearModelForMeanAndProjData Parameters :=
number of subsets := {subsets}
number of subiterations := {n_updates}
save estimates at subiteration intervals := {n_updates}
output filename prefix := stir
END :=
""")
    run_stir(prefix, folder, "OSMAPOSL", "osem.par", timeout_s=timeout_s)
    return folder / f"stir_{n_updates}.hv"
