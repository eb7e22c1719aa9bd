"""Scatter estimation

A simulated trunk with single scatter and randoms. Each side makes three rounds of coarse reconstruction and
single-scatter simulation, fits the tails, and gives the scatter of every bin. Our time is all of `correct`, so it also
holds the detector terms, the attenuation factors and the checks of the map, and not reading the prompts or compiling.
STIR is one run of `estimate_scatter` with its own downsampling, given its norm, randoms and attenuation factors as
files. The errors are r.m.s., against the simulated scatter, which is from our own simulator.
"""

import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from numpy.typing import NDArray

from benchmarks.measure import Row, peak_gb, peers, report
from benchmarks.raw_scans import map_of, mean_scan
from benchmarks.stir import stir_scatter_estimate, write_inverse_factors, write_phantom, write_with_energy
from sparsepet_clinical import api
from sparsepet_clinical.raw.stir_sinogram import read_sinogram

_N_ROUNDS, _PROMPTS_PER_MM = 3, 4e5
_STEP = 7


def _body(geometry: api.SinogramGeometry) -> api.Phantom:
    """On an odd grid with the scanner's slices, which STIR centres as we do."""
    grid = api.image_grid(geometry, 135, 4.0)
    return api.body_phantom(replace(grid, n_slices=grid.n_slices + 40), np.random.default_rng(3))


def _simulate(geometry: api.SinogramGeometry, folder: Path) -> NDArray[np.float64]:
    """Write STIR's inputs, and a sample of the true scatter. Returns the crystals' randoms."""
    body, scanner = _body(geometry), geometry.scanner
    scan, scale = mean_scan(geometry, body, _PROMPTS_PER_MM * scanner.n_rings * scanner.ring_pitch_mm, multiple=(0, 1))
    scan = api.with_detector_terms(scan)
    assert scan.factors is not None
    assert scan.additive is not None
    assert scan.crystal_randoms is not None
    scan.prompts[scan.factors == 0] = 0
    write_with_energy(folder / "prompts.hs", geometry, api.draw_counts(scan, np.random.default_rng(0)).prompts)
    write_with_energy(folder / "randoms.hs", geometry, scan.factors * scan.additive)
    write_inverse_factors(folder, geometry, scan.factors)
    projector = api.Projector(geometry, body.grid, geometry.n_views // 8)
    attenuation = projector.project(torch.from_numpy(body.mu_per_mm)).exp_().numpy()
    write_with_energy(folder / "attenuation.hs", geometry, attenuation)
    inner = slice(20, -20)
    write_phantom(
        folder, "body", api.Phantom(api.image_grid(geometry, 135, 4.0), body.activity[inner], body.mu_per_mm[inner])
    )
    trues = projector.project(api.gaussian_blur(torch.from_numpy(body.activity), body.grid, 4)).numpy()[::_STEP]
    others = scale * trues / attenuation[::_STEP] + scan.additive[::_STEP]
    np.save(folder / "true.npy", scan.prompts[::_STEP] - scan.factors[::_STEP] * others)
    return scan.crystal_randoms


def _error(scatter: NDArray[np.float32], folder: Path) -> float:
    true = np.load(folder / "true.npy")
    return float(np.sqrt(np.square(scatter - true).sum() / np.square(true).sum()))


def _ours(geometry: api.SinogramGeometry, folder: Path, randoms: NDArray[np.float64]) -> tuple[float, float, float]:
    """Seconds, peak memory and error."""
    prompts = read_sinogram(api.read_header(folder / "prompts.hs"), geometry)
    scan = api.Acquisition(
        geometry=geometry, prompts=prompts, crystal_randoms=randoms, mu_maps=(map_of(_body(geometry)),)
    )
    small = replace(geometry, segments=geometry.segments[:1])
    layout = api.parse_layout("full", geometry.scanner)
    api.correct(replace(scan, geometry=small, prompts=prompts[: small.n_planes]), layout)
    start = time.perf_counter()
    corrected = api.correct(scan, layout)
    seconds, memory_gb = time.perf_counter() - start, peak_gb()
    assert "SCAT" in corrected.corrections
    assert corrected.scan.additive is not None
    scatter = corrected.scan.weights[::_STEP] * corrected.scan.additive[::_STEP]
    del corrected
    return (
        seconds,
        memory_gb,
        _error(scatter - read_sinogram(api.read_header(folder / "randoms.hs"), geometry)[::_STEP], folder),
    )


def compare(scanner: str, folder: Path, stop_at: float | None) -> Row:
    geometry = api.GEOMETRIES[scanner]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        randoms = pool.submit(_simulate, geometry, folder).result()
        seconds, memory_gb, error = pool.submit(_ours, geometry, folder, randoms).result()
    row = Row(f"`{scanner}`, scatter", seconds, memory_gb, note=f"Our error is {100 * error:.1f} %")
    if not (prefix := peers()):
        return row
    subsets, start = next(n for n in (7, 9, 8) if geometry.n_views % n == 0), time.perf_counter()
    try:
        header = stir_scatter_estimate(prefix, folder, subsets, _N_ROUNDS, stop_at and stop_at * seconds)
    except subprocess.TimeoutExpired:
        header = None
    row = replace(row, peer="STIR's `estimate_scatter`", peer_seconds=time.perf_counter() - start, stopped=not header)
    if header is None:
        return row
    theirs = _error(read_sinogram(api.read_header(header), geometry)[::_STEP], folder)
    return replace(row, note=f"{row.note}, and STIR's {100 * theirs:.1f} %")


def main(
    scanners: Annotated[list[str] | None, typer.Argument()] = None,
    stop_at: Annotated[float, typer.Option(help="Stop STIR at this many times our time; 0 for never.")] = 15,
) -> None:
    """STIR is never stopped on the demo scanner, so that its error is known."""
    for scanner in scanners or ("demo", "signa"):
        with tempfile.TemporaryDirectory() as scratch:
            report(compare(scanner, Path(scratch), None if scanner == "demo" else stop_at or None))


if __name__ == "__main__":
    typer.run(main)
