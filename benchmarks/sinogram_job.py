"""OSEM, and a whole sparse-sinogram job

A simulated scan with a 1x1 chessboard and both terms, by the scanner's protocol. Our OSEM includes reading the files,
applying the layout, set-up and sensitivities, but not Python's start-up. The job is `process`, from Interfile to DICOM
with QA and reports. STIR is one run of `OSMAPOSL` alone, with its cached ray-tracing matrix and one ray a bin.
"""

import json
import os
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
from scipy.ndimage import shift

from benchmarks.measure import COMMAND, Row, peak_gb, peers, report, time_command
from benchmarks.stir import stir_osem, write_inverse_factors
from sparsepet_clinical import api
from sparsepet_sinogram.settings import SimulateSettings
from sparsepet_sinogram.simulate import simulated_scan


def _simulate(scanner: str, folder: Path) -> None:
    scan = simulated_scan(SimulateSettings(scanner=scanner, layout="chessboard:1x1", seed=1000), 0)[2]
    assert scan.layout is not None
    api.write_petric(scan, folder)
    write_inverse_factors(folder, scan.geometry, api.resolve_scan(scan, scan.layout).weights)


def _osem(scanner: str, folder: Path, device: str) -> tuple[Row, NDArray[np.float32]]:
    start = time.perf_counter()
    acquisition = api.read_acquisition(folder)
    assert acquisition.layout is not None
    scan = api.resolve_scan(acquisition, acquisition.layout)
    protocol = api.default_protocol(scan.geometry)
    projector = api.Projector(scan.geometry, api.image_grid(scan.geometry), protocol.subsets, device)
    image = api.osem(projector, scan.prompts, scan.weights, scan.additive, iterations=protocol.iterations).cpu()
    work = f"`{scanner}`, OSEM {protocol.subsets} x {protocol.iterations}"
    return Row(work, time.perf_counter() - start, peak_gb()), image.numpy()


def _job(scanner: str, folder: Path, device: str) -> Row:
    out = folder.with_name("out")
    measured = time_command([COMMAND, "process", folder, "--out", out, "--set", f"device={device}"], statuses=(0, 3))
    record = json.loads(next(out.glob("*/qa.json")).read_bytes())
    assert record["details"]["network_ran"]
    return Row(f"`{scanner}`, the whole job", *measured, note=f"QA's verdict is `{record['verdict']}`")


def _difference(image: NDArray[np.float32], header: Path, grid: api.ImageGrid) -> float:
    # STIR measures length in pixels, and its axis passes through a pixel's centre even on an even grid.
    offset = (grid.matrix % 2 - 1) / 2
    reference = shift(api.read_stir_image(header).values / grid.pixel_mm, (0, offset, offset), order=1)
    ours, theirs = (api.gaussian_blur(torch.from_numpy(values), grid, 15) for values in (image, reference))
    return float((ours - theirs).norm() / theirs.norm())


def compare(scanner: str, folder: Path, device: str, stop_at: float | None) -> list[Row]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(_simulate, scanner, folder).result()
        os.sync()
        osem, image = pool.submit(_osem, scanner, folder, device).result()
    job = _job(scanner, folder, device)
    if not (prefix := peers()):
        return [osem, job]
    geometry = api.GEOMETRIES[scanner]
    grid, protocol = api.image_grid(geometry), api.default_protocol(geometry)
    arguments = (grid, geometry.scanner.arc_bin_mm or geometry.bin_mm, protocol.subsets, protocol.iterations)
    start = time.perf_counter()
    try:
        header = stir_osem(prefix, folder, *arguments, timeout_s=stop_at and stop_at * job.seconds)
    except subprocess.TimeoutExpired:
        header = None
    theirs = time.perf_counter() - start
    if header:
        osem = replace(osem, note=f"After a 15 mm filter they differ by {100 * _difference(image, header, grid):.1f} %")
    return [replace(row, peer="STIR's OSEM", peer_seconds=theirs, stopped=header is None) for row in (osem, job)]


def main(
    scanners: Annotated[list[str] | None, typer.Argument()] = None,
    device: str = "cpu",
    stop_at: Annotated[float, typer.Option(help="Stop STIR at this many times the job's time; 0 for never.")] = 6.2,
) -> None:
    for scanner in scanners or ("signa",):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "scan")
            folder.mkdir()
            for row in compare(scanner, folder, device, stop_at or None):
                report(row)


if __name__ == "__main__":
    typer.run(main)
