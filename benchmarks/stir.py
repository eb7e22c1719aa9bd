"""STIR's programs, run on files in a folder."""

import os
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.raw.interfile import read_header
from sparsepet_clinical.raw.stir_image import write_stir_image
from sparsepet_clinical.raw.stir_sinogram import read_sinogram, write_sinogram
from sparsepet_clinical.simulate.phantom import Phantom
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


def write_with_energy(path: Path, geometry: SinogramGeometry, sinogram: NDArray[np.float32] | None = None) -> None:
    """A sinogram, of ones by default, whose header has the scanner's energy window and resolution."""
    scanner = geometry.scanner
    assert scanner.energy_window_kev is not None
    low, high = scanner.energy_window_kev
    window = [f"energy window {end} level[1] := {kev}" for end, kev in (("lower", low), ("upper", high))]
    values = np.ones(geometry.shape, np.float32) if sinogram is None else sinogram
    write_sinogram(path, geometry, values, ["number of energy windows := 1", *window])
    resolution = f"Energy resolution := {scanner.energy_resolution}\nReference energy (in keV) := 511\n"
    path.write_text(path.read_text().replace("End scanner parameters", f"{resolution}End scanner parameters"))


def write_phantom(folder: Path, name: str, phantom: Phantom) -> None:
    """As `NAME_activity.hv` and, in STIR's 1/cm, `NAME_mu.hv`."""
    write_stir_image(folder / f"{name}_activity.hv", phantom.activity, phantom.grid)
    write_stir_image(folder / f"{name}_mu.hv", 10 * phantom.mu_per_mm, phantom.grid)


def stir_scatter(
    prefix: Path,
    folder: Path,
    geometry: SinogramGeometry,
    phantom: Phantom,
    points: Phantom,
    timeout_s: float | None = None,
) -> NDArray[np.float32]:
    """`simulate_scatter` in every bin, with a scatter point in each voxel of `points`, as line integrals in mm.

    It is also left in `scatter.hs`, in STIR's units. STIR centres both phantoms on the scanner.
    """
    write_with_energy(folder / "scatter_template.hs", geometry)
    write_phantom(folder, "source", phantom)
    write_phantom(folder, "points", points)
    (folder / "scatter.par").write_text("""\
Scatter Simulation Parameters :=
Scatter Simulation type := PET Single Scatter Simulation
PET Single Scatter Simulation Parameters :=
template projdata filename := scatter_template.hs
activity image filename := source_activity.hv
attenuation image filename := source_mu.hv
attenuation image for scatter points filename := points_mu.hv
attenuation threshold := 0.002
randomly place scatter points := 0
downsample scanner := 0
output filename prefix := scatter
End PET Single Scatter Simulation Parameters :=
End Scatter Simulation Parameters :=
""")
    run_stir(prefix, folder, "simulate_scatter", "scatter.par", timeout_s=timeout_s)
    return read_sinogram(read_header(folder / "scatter.hs"), geometry) * np.float32(phantom.grid.pixel_mm)


def stir_scatter_estimate(
    prefix: Path, folder: Path, subsets: int, n_rounds: int, timeout_s: float | None = None
) -> Path:
    """Run `estimate_scatter` as STIR's mMR example does, but with one ray a bin, and return the estimate's header.

    The folder holds `prompts.hs`, `randoms.hs`, `inverse_factors.hs`, `attenuation.hs` and `body_mu.hv`.
    """
    (folder / "tails.par").write_text(
        "CreateTailMaskFromACFs :=\nACF-threshold := 1.1\nsafety-margin := 4\nEND CreateTailMaskFromACFs :=\n"
    )
    (folder / "coarse.par").write_text(f"""\
Reconstruction Parameters :=
reconstruction type := OSMAPOSL
OSMAPOSLParameters :=
objective function type := PoissonLogLikelihoodWithLinearModelForMeanAndProjData
PoissonLogLikelihoodWithLinearModelForMeanAndProjData Parameters :=
zoom := 0.2
End PoissonLogLikelihoodWithLinearModelForMeanAndProjData Parameters :=
number of subsets := {subsets}
number of subiterations := {subsets}
disable output := 1
End OSMAPOSLParameters :=
End Reconstruction Parameters :=
""")
    (folder / "estimate.par").write_text(f"""\
Scatter Estimation Parameters :=
input file := prompts.hs
background projdata filename := randoms.hs
attenuation image filename := body_mu.hv
attenuation correction factors filename := attenuation.hs
Normalisation type := From ProjData
Bin Normalisation From ProjData :=
normalisation projdata filename := inverse_factors.hs
End Bin Normalisation From ProjData :=
recompute mask image := 1
mask image filename := mask.hv
recompute mask projdata := 1
mask projdata filename := tails.hs
tail fitting parameter filename := tails.par
run in 2d projdata := 1
Scatter Simulation type := PET Single Scatter Simulation
PET Single Scatter Simulation Parameters :=
End PET Single Scatter Simulation Parameters :=
reconstruction parameter filename := coarse.par
number of scatter iterations := {n_rounds}
output scatter estimate name prefix := estimate
output additive estimate name prefix := additive
End Scatter Estimation Parameters :=
""")
    run_stir(prefix, folder, "estimate_scatter", "estimate.par", timeout_s=timeout_s)
    return folder / f"estimate_{n_rounds}.hs"
