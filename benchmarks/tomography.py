"""The projector against parallelproj, and OSEM against STIR, side by side on the same cores.

SPARSEPET_PEERS names the conda prefix that holds both peers. Without it only our side is timed.
"""

import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from numpy.typing import NDArray
from scipy.ndimage import shift

from benchmarks.parallelproj import Parallelproj
from benchmarks.stir import stir_osem, write_inverse_factors
from sparsepet_clinical import api

_COUNTS_PER_BIN = 1.9


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare_projectors(name: str, peers: Path | None, device: str) -> None:
    geometry = api.GEOMETRIES[name]
    grid, n_subsets = api.image_grid(geometry), api.default_protocol(geometry).subsets
    image = api.body_phantom(grid, np.random.default_rng(1), lesion_diameters_mm=(10, 13, 17, 22) * 3).activity
    projector, tensor = api.Projector(geometry, grid, n_subsets, device), torch.from_numpy(image).to(device)
    ours = _seconds(lambda: projector.back(projector.forward(tensor)), repeats=21)
    print(f"{name}: one of {n_subsets} subsets, forward and back: {ours * 1000:.1f} ms", flush=True)
    if peers:
        peer = Parallelproj(peers, geometry, grid, slice(None, None, n_subsets))
        theirs = _seconds(lambda: peer.back(peer.forward(image)))
        expected = peer.as_sinogram(peer.forward(image)).astype(float)
        difference = np.linalg.norm(projector.forward(tensor).cpu().numpy() - expected) / np.linalg.norm(expected)
        print(
            f"  parallelproj {theirs:.2f} s: {theirs / ours:.0f}x; projections differ by {difference:.2%}",
            flush=True,
        )


def _simulate(name: str, folder: Path) -> None:
    geometry, rng = api.GEOMETRIES[name], np.random.default_rng(2)
    phantom = api.body_phantom(api.fine_grid(geometry), rng)
    scan = api.draw_counts(api.expected_scan(geometry, phantom, _COUNTS_PER_BIN * math.prod(geometry.shape), rng), rng)
    api.write_petric(scan, folder)
    assert scan.factors is not None
    write_inverse_factors(folder, geometry, scan.factors)


def _reconstruct(folder: Path, device: str) -> tuple[float, float, float, NDArray[np.float32]]:
    """In a new process: the seconds to read and to set up and reconstruct, the peak memory in GB, the image."""
    start = time.perf_counter()
    scan = api.read_acquisition(folder)
    read = time.perf_counter()
    assert scan.factors is not None
    protocol = api.default_protocol(scan.geometry)
    projector = api.Projector(scan.geometry, api.image_grid(scan.geometry), protocol.subsets, device)
    image = api.osem(projector, scan.prompts, scan.factors, scan.additive, iterations=protocol.iterations).cpu()
    end = time.perf_counter()
    peak_kb = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return read - start, end - read, int(peak_kb) * 1024 / 1e9, image.numpy()


def _warm_osem(folder: Path, device: str) -> float:
    scan = api.read_acquisition(folder)
    protocol = api.default_protocol(scan.geometry)
    projector = api.Projector(scan.geometry, api.image_grid(scan.geometry), protocol.subsets, device)
    terms = [torch.as_tensor(each, device=device) for each in (scan.prompts, scan.factors, scan.additive)]
    return _seconds(lambda: api.osem(projector, *terms, iterations=protocol.iterations), repeats=5)


def compare_osem(name: str, peers: Path | None, device: str) -> None:
    geometry = api.GEOMETRIES[name]
    grid, protocol = api.image_grid(geometry), api.default_protocol(geometry)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        folder = Path(scratch)
        pool.submit(_simulate, name, folder).result()
        os.sync()
        runs = [pool.submit(_reconstruct, folder, device).result() for _ in range(3)]
        read, ours, peak_gb, image = sorted(runs, key=lambda run: run[1])[1]
        print(
            f"{name}: OSEM {protocol.subsets} x {protocol.iterations} with set-up: {ours:.2f} s in {peak_gb:.1f} GB, "
            f"after {read:.2f} s to read the files",
            flush=True,
        )
        if device != "cpu":
            print(f"  with the data and the projector already on the device: {_warm_osem(folder, device):.3f} s")
        if not peers:
            return
        start = time.perf_counter()
        bin_mm = geometry.scanner.arc_bin_mm or geometry.bin_mm
        header = stir_osem(peers, folder, grid, bin_mm, protocol.subsets, protocol.iterations)
        theirs = time.perf_counter() - start
        # STIR measures length in pixels, and its axis passes through a pixel's centre even on an even grid.
        offset = (grid.matrix % 2 - 1) / 2
        reference = shift(api.read_stir_image(header).values / grid.pixel_mm, (0, offset, offset), order=1)
    a, b = (api.gaussian_blur(torch.from_numpy(values), grid, 15) for values in (image, reference))
    print(
        f"  STIR {theirs:.1f} s: {theirs / ours:.0f}x, or {theirs / (ours + read):.0f}x with our reading; "
        f"after a 15 mm filter the images differ by {(a - b).norm() / b.norm():.1%}",
        flush=True,
    )


def main(
    scanners: Annotated[list[str] | None, typer.Argument(help="Any of signa, mmr and demo; all by default.")] = None,
    device: str = "cpu",
) -> None:
    peers = Path(prefix) if (prefix := os.environ.get("SPARSEPET_PEERS")) else None
    print(f"{torch.get_num_threads()} threads, torch {torch.__version__}, device {device}")
    for name in scanners or ("signa", "mmr", "demo"):
        compare_projectors(name, peers, device)
        compare_osem(name, peers, device)


if __name__ == "__main__":
    typer.run(main)
