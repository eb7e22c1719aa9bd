"""A whole sparse-sinogram job, from Interfile to DICOM with QA, against STIR's OSEM alone on the same scan and cores.

SPARSEPET_PEERS names the conda prefix that holds STIR. Without it only our side is timed.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.stir import stir_osem, write_inverse_factors
from sparsepet_clinical import api
from sparsepet_sinogram.settings import SimulateSettings
from sparsepet_sinogram.simulate import geometry_of, simulated_scan


def _simulate(scanner: str, folder: Path) -> None:
    scan = simulated_scan(SimulateSettings(scanner=scanner, layout="chessboard:1x1", seed=1000), 0)[2]
    assert scan.layout is not None
    api.write_petric(scan, folder)
    write_inverse_factors(folder.parent, scan.geometry, api.resolve_scan(scan, scan.layout).weights)


def _job(scan: Path, out: Path) -> tuple[float, float]:
    """The command's seconds, from its start to its exit, and its peak memory in GB."""
    command: list[str | Path] = [Path(sys.executable).with_name("sparsepet-clinical"), "process", scan, "--out", out]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    record = json.loads(next(out.glob("*/qa.json")).read_bytes())
    if os.waitstatus_to_exitcode(status) not in (0, 3) or not record["details"]["network_ran"]:
        raise RuntimeError("The job failed, or did not run the network.")
    print(f"  {seconds:.1f} s, verdict {record['verdict']}", flush=True)
    return seconds, usage.ru_maxrss * 1024 / 1e9


def main(
    scanner: str = "signa",
    repeats: int = 3,
    stop_at: Annotated[float | None, typer.Option(help="Stop STIR once it has taken this many times as long.")] = None,
) -> None:
    geometry = geometry_of(scanner)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "scan")
        folder.mkdir()
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(_simulate, scanner, folder).result()
        os.sync()
        times, peaks_gb = zip(*(_job(folder, Path(scratch, f"out-{n}")) for n in range(repeats)), strict=True)
        ours = statistics.median(times)
        print(f"{scanner}: the whole job takes {ours:.1f} s and {max(peaks_gb):.2f} GB", flush=True)
        if not (peers := os.environ.get("SPARSEPET_PEERS")):
            return
        for file in Path(scratch).glob("inverse_factors.*"):
            file.rename(folder / file.name)
        protocol, bin_mm = api.default_protocol(geometry), geometry.scanner.arc_bin_mm or geometry.bin_mm
        arguments = (api.image_grid(geometry), bin_mm, protocol.subsets, protocol.iterations)
        start, relation = time.perf_counter(), ""
        try:
            stir_osem(Path(peers), folder, *arguments, timeout_s=stop_at and stop_at * ours)
        except subprocess.TimeoutExpired:
            relation = "stopped unfinished after "
        theirs = time.perf_counter() - start
        print(f"  STIR's OSEM: {relation}{theirs:.0f} s, which is {theirs / ours:.1f}x")


if __name__ == "__main__":
    typer.run(main)
