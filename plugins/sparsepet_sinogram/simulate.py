"""`simulate sparse-sinogram`, and the study that `demo` sends."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError, Progress, SeriesKind
from sparsepet_sinogram.anatomy import PROCEDURAL, Anatomy, find_anatomies
from sparsepet_sinogram.settings import SimulateSettings

# The first word of every seed, which keeps the phantoms that are shown and scored apart from those trained on.
TRAINING_STREAM, UNSEEN_STREAM = 1, 2
_USUAL_PROMPTS_PER_MM = 1.2e6
_LESION_DIAMETERS_MM = (10, 13, 17, 22) * 3


def geometry_of(scanner: str) -> api.SinogramGeometry:
    """A built-in scanner's geometry, or that of a sinogram's header, which needs no data."""
    if geometry := api.GEOMETRIES.get(scanner.strip().lower()):
        return geometry
    if not Path(scanner).is_file():
        raise InputError(f"The scanner {scanner!r} is not a header file, nor one of {', '.join(api.GEOMETRIES)}.")
    return api.read_geometry(api.read_header(Path(scanner)))


def usual_prompts(geometry: api.SinogramGeometry) -> float:
    return _USUAL_PROMPTS_PER_MM * geometry.scanner.length_mm


def simulated_scan(
    settings: SimulateSettings, index: int, anatomy: Anatomy = PROCEDURAL[0]
) -> tuple[api.Phantom, api.Acquisition, api.Acquisition]:
    """The anatomy with 4:1 lesions, its noise-free full-ring scan, and its scan by the layout."""
    geometry = geometry_of(settings.scanner)
    layout = api.parse_layout(settings.layout, geometry.scanner)
    rng = np.random.default_rng([UNSEEN_STREAM, settings.seed, index])
    healthy = anatomy.phantom(api.fine_grid(geometry), rng)
    phantom = api.with_lesions(healthy, rng, _LESION_DIAMETERS_MM, [4.0])
    n_prompts = settings.prompts or usual_prompts(geometry)
    expected = api.expected_scan(geometry, phantom, n_prompts, rng)
    return phantom, expected, api.draw_counts(expected, rng, layout)


def simulate(inputs: Sequence[Path], out: Path, settings: SimulateSettings, progress: Progress) -> str:
    """The inputs' anatomies take turns."""
    found = find_anatomies(inputs)
    n_scans = settings.n_scans or max(len(found), 1)
    for index, anatomy in zip(range(n_scans), cycle(found or PROCEDURAL[:1])):
        progress("Simulating", index, n_scans)
        phantom, _, scan = simulated_scan(settings, index, anatomy)
        final = out if n_scans == 1 else out / f"scan-{index + 1:04}"
        with api.staged_folder(final) as folder:
            if found:
                (final if final.exists() else folder).chmod(0o700)
            api.write_petric(scan, folder)
            grid = api.image_grid(scan.geometry)
            activity = api.regridded(torch.from_numpy(phantom.activity), phantom.grid, grid)
            api.write_stir_image(folder / "true_activity.hv", activity.numpy(), grid)
            lesions = {"format_version": 1, "lesions": [asdict(lesion) for lesion in phantom.lesions]}
            (folder / "lesions.json").write_text(json.dumps(lesions, indent=2), encoding="utf-8")
    return f"Wrote {n_scans} simulated scan(s) with the layout {settings.layout} to {out}"


def example(full: bool, progress: Progress) -> dict[SeriesKind, api.Acquisition]:
    progress("Simulating a sparse scan", 0, 1)
    settings = SimulateSettings(scanner="signa" if full else "demo", layout="chessboard:1x1")
    return {SeriesKind.RAW_EMISSION: simulated_scan(settings, 0)[2]}
