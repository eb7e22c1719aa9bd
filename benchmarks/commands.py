"""The commands

Each is a new process, timed from its start to its exit. The cold run has an empty cache of compiled kernels, and its
input is not in the page cache. No code was tuned to these simulated inputs. The 15 cm scanner is shaped like a
Discovery MI, which the shipped model does not cover, so it is interpolated. API times are those of a later call.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import typer

from benchmarks.measure import COMMAND, Row, median_seconds, report, time_command
from benchmarks.node_overhead import serving, through_node
from benchmarks.raw_scans import mean_scan
from sparsepet_clinical import api
from sparsepet_clinical.demo.pacs import StandInPacs
from sparsepet_clinical.demo.study import write_study
from sparsepet_clinical.plugin import SeriesKind, no_progress
from tests.support import commissioning

_OUT = "OUT"
_OTHER_SCANNER = api.Scanner(
    name="15 cm ring", n_rings=27, n_crystals=544, inner_radius_mm=380.5, ring_pitch_mm=5.52, block=(9, 4)
)
_START = datetime(2026, 1, 1, 10)


class Timer:
    """Runs commands in `folder`. The argument OUT stands for a new path, and the last one is kept as `out`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._numbers, self.out = folder, count(), folder

    def __call__(self, work: str, *arguments: str | Path, cold: bool = True, note: str = "") -> Path:
        notes = [note]
        if cold:
            _evict([argument for argument in arguments if isinstance(argument, Path)])
            kernels = {"NUMBA_CACHE_DIR": str(self._folder / f"kernels-{next(self._numbers)}")}
            notes.insert(0, f"Cold: {self._run(arguments, kernels)[0]:.2f} s")
        report(Row(work, *self._run(arguments, kernels if cold else {}), note=". ".join(filter(None, notes))))
        return self.out

    def _run(self, arguments: tuple[str | Path, ...], environment: dict[str, str]) -> tuple[float, float]:
        self.out = self._folder / f"out-{next(self._numbers)}"
        command = [str(COMMAND), *(str(each).replace(_OUT, str(self.out)) for each in arguments)]
        return time_command(command, (0, 3), stderr=subprocess.DEVNULL, env=os.environ | environment)


def _evict(paths: list[Path]) -> None:
    os.sync()
    for file in (file for path in paths for file in (path, *path.rglob("*")) if file.is_file()):
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _api(work: Callable[[], object]) -> str:
    work()
    return f"API: {median_seconds([work])[0]:.2f} s"


def _scan(geometry: api.SinogramGeometry, layout: str, n_prompts: float) -> api.Acquisition:
    rng = np.random.default_rng(77)
    expected = api.expected_scan(geometry, api.body_phantom(api.fine_grid(geometry), rng), n_prompts, rng)
    return api.draw_counts(expected, rng, api.parse_layout(layout, geometry.scanner))


def _written(folder: Path, kind: SeriesKind, data: api.Volume | api.Acquisition) -> Path:
    folder.mkdir()
    write_study(folder, folder.name, {kind: data}, no_progress)
    return folder


def small_commands(time: Timer, folder: Path) -> None:
    time("`--help`", "--help")
    time("`plugins`", "plugins")
    node = time("`init`", "init", _OUT)
    time("`jobs list`", "jobs", "list", node)
    time("`doctor`", "doctor", cold=False)


def images(time: Timer, folder: Path) -> None:
    for n_slices in (300, 3000):
        values = np.random.default_rng(0).random((n_slices, 168, 168), np.float32)
        volume = api.Volume(values, np.diag([4.1, 4.1, 2.0, 1]), api.Units.BQ_PER_ML)
        series = _written(folder / f"pet-{n_slices}", SeriesKind.PET, volume)
        time(f"`inspect`, {n_slices:,} slices", "inspect", series)
        note = _api(partial(api.read_series, series))
        time(f"`convert`, {n_slices:,} slices", "convert", series, f"{_OUT}.nii.gz", note=note)


def jobs(time: Timer, folder: Path) -> None:
    small = _scan(api.GEOMETRIES["demo"], "chessboard:3x4:odd", 8e7)
    study = _written(folder / "small", SeriesKind.RAW_EMISSION, small)
    with closing(StandInPacs(folder / "pacs")) as pacs, serving(folder / "node", pacs, "sparse-sinogram") as node:
        node_s = through_node(study, "sparse-sinogram", folder / "node", node, pacs)
        note = f"{_api(partial(api.restore, study))}. Node: {node_s:.2f} s"
    time("`process`, the demo scanner with 3x4 squares", "process", study, "--out", _OUT, note=note)
    grid = ("--set", "matrix=211", "--set", "subsets=7", "--set", "psf_mm=4")
    time("The same on 211 pixels, with 7 subsets and a PSF", "process", study, "--out", _OUT, *grid, cold=False)

    for number in range(10):
        start = _START + timedelta(seconds=200 * number)
        info = replace(small.info, start=start, duration_s=180.0, bed_mm=80.0 * number, n_beds=10)
        api.write_petric(replace(small, info=info), folder / "beds" / f"bed{number + 1}")
    time("The same scan at ten bed positions", "process", folder / "beds", "--out", _OUT, cold=False)

    geometry, raw = api.SinogramGeometry(_OTHER_SCANNER, api.spanned_segments(2, 26), 272, 415), folder / "other"
    api.write_petric(_scan(geometry, "full", 2e8), raw)
    sparse = time("`sparsify`, a 15 cm scanner", "sparsify", raw, "--out", _OUT, "--layout", "block-gaps:8:4")
    packed = time("`pack` it", "pack", sparse, "--out", _OUT, "--patient-id", "BENCHMARK")
    with closing(StandInPacs(folder / "pacs")) as pacs:
        time("`send` it", "send", packed, str(pacs.address))
    time("`process` it", "process", packed, "--out", _OUT, "--set", "restore=interpolate", cold=False)


def vendors_data(time: Timer, folder: Path) -> None:
    geometry, rng = api.GEOMETRIES["signa"], np.random.default_rng(77)
    grid, layout = api.image_grid(geometry, 135, 4.0), api.parse_layout("chessboard:2x2", geometry.scanner)
    body = api.body_phantom(replace(grid, n_slices=grid.n_slices + 40), rng)
    scan = api.draw_counts(mean_scan(geometry, body, 3e8)[0], rng, layout)
    assert scan.crystal_randoms is not None
    info = commissioning.info_at()
    raw = commissioning.write_raw(
        folder / "signa", replace(scan, crystal_randoms=scan.crystal_randoms * layout.present, info=info)
    )
    api.write_stir_image(raw / "mu_map.hv", 10 * body.mu_per_mm, body.grid)
    del scan
    time("`process`, a Signa's own files with 2x2 squares, all corrections", "process", raw, "--out", _OUT, cold=False)
    record = json.loads(next(time.out.glob("*/qa.json")).read_bytes())
    assert record["details"]["network_ran"] and "scatter_fraction" in str(record["metrics"]), record["reasons"]

    phantoms = folder / "phantoms"
    commissioning.write_raw(phantoms / "uniform", commissioning.cylinder_scan()[0])
    commissioning.write_asymmetric(phantoms / "other", commissioning.Site(), commissioning.info_at(30, bed_mm=150))
    options = commissioning.as_options(commissioning.ASSAY | commissioning.DIMENSIONS | commissioning.WAIVER)
    time("`calibrate`, a scanner of 10 rings", "calibrate", phantoms, "--out", _OUT, *options, cold=False)


def life_cycle(time: Timer, folder: Path) -> None:
    once = partial(time, cold=False)
    once("`simulate sparse-sinogram`", "simulate", "sparse-sinogram", "--out", _OUT, "--set", "seed=77")
    settings = ("scanner=demo", "n_scans=2", "guide_steps=100", "sinogram_steps=100")
    options = [part for setting in settings for part in ("--set", setting)]
    run = once("`train` it on 2 scans, for 100 steps a network", "train", "sparse-sinogram", "--out", _OUT, *options)
    once("`export-onnx`", "export-onnx", run, "--out", _OUT)
    once("`evaluate` it on 1 scan", "evaluate", "sparse-sinogram", "--out", _OUT, "--set", "n_scans=1")
    once("`demo`", "demo", "--out", _OUT)


def main(parts: list[str] | None = None) -> None:
    for part in (small_commands, images, jobs, vendors_data, life_cycle):
        if not parts or part.__name__ in parts:
            with tempfile.TemporaryDirectory() as folder:
                part(Timer(Path(folder)), Path(folder))


if __name__ == "__main__":
    typer.run(main)
