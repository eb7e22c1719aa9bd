"""Phantoms of known Bq/ml on a small scanner, with trues, attenuation and scatter from STIR's own programs.

All are longer than the scanner, so some scatter comes from outside it. STIR's sinograms are kept under
SPARSEPET_TEST_CACHE, or else for the life of the process.
"""

import hashlib
import math
import os
import tempfile
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.stir import run_stir, stir_scatter, write_phantom, write_with_energy
from sparsepet_clinical import api
from sparsepet_clinical.raw.stir_sinogram import read_sinogram
from sparsepet_clinical.tomography.norm import Norm
from tests.support.tools import unavailable

SCANNER = api.Scanner(
    name="Phantom ring",
    n_rings=10,
    n_crystals=192,
    inner_radius_mm=292.0,
    depth_of_interaction_mm=8.0,
    ring_pitch_mm=10.0,
    block=(5, 4),
    energy_resolution=0.12,
    energy_window_kev=(425.0, 650.0),
)
GEOMETRY = api.SinogramGeometry(SCANNER, api.spanned_segments(2, 9), 96, 121)
BQ_PER_ML = {"cylinder": 8000.0, "nema": 5300.0, "calibration": 12000.0}
"""In the background, at START."""
START = datetime(2026, 3, 4, 10, 0)
INFO = api.ScanInfo(
    position=api.PatientPosition.HFS,
    start=START,
    duration_s=600.0,
    radionuclide="F-18",
    half_life_s=6586.2,
    branching_fraction=0.9673,
    injected_bq=6e7,
    injection=START - timedelta(minutes=30),
    simulated=True,
    energy_window_kev=SCANNER.energy_window_kev,
)
COUNTS_PER_DECAY = 5e-7
"""On a line between two average crystals, for each annihilation per ml and each mm."""
MULTIPLE_SCATTER = 1.25
"""All scatter over STIR's single scatter: a factor that only the tails can tell."""

_SPAN_1 = replace(GEOMETRY, segments=api.spanned_segments(1, 9))
_LENGTH_MM = {"cylinder": 300, "nema": 180, "calibration": 200}
_SPHERES = [(57.2 * math.sin(k * math.pi / 3), 57.2 * math.cos(k * math.pi / 3), size / 2)
            for k, size in enumerate((10, 13, 17, 22, 28, 37))]  # fmt: skip
_NEMA_Y_MM = -35.0


def _depth_mm(name, y, x):
    """How far inside the phantom's outline."""
    if name == "cylinder":
        return 125 - np.hypot(y - 15, x + 10)
    if name == "calibration":
        return 100 - np.hypot(y, x)
    y = y + _NEMA_Y_MM
    return np.where(y < 0, 147 - np.hypot(y, x), 77 - np.hypot(y, np.maximum(np.abs(x) - 70, 0)))


def phantom(name, grid, n_parts=2):
    """Bq/ml and attenuation on a grid, from `n_parts` samples along each axis of a voxel."""
    fine = api.ImageGrid(
        grid.matrix * n_parts, grid.pixel_mm / n_parts, grid.n_slices * n_parts, grid.slice_mm / n_parts
    )
    z, y, x = np.ix_(*(axis.astype(np.float32) for axis in fine.axes_mm))

    def share(depth_mm, step_mm=fine.pixel_mm):
        return np.clip(depth_mm / step_mm + 0.5, 0, 1)

    water = share(_depth_mm(name, y, x)) * share(_LENGTH_MM[name] / 2 - np.abs(z), fine.slice_mm)
    activity, density = water, water
    if name == "nema":
        lung = share(25 - np.hypot(y, x))
        activity, density = water * (1 - lung), water * (1 - 0.7 * lung)
        for at_y, at_x, radius in _SPHERES:
            activity = activity + 3 * share(radius - np.sqrt(z**2 + (y - at_y) ** 2 + (x - at_x) ** 2))
    images = (BQ_PER_ML[name] * activity, api.SOFT_TISSUE * density)
    return api.Phantom(grid, *(api.block_means(each.astype(np.float32), n_parts) for each in images))


def background(name, z, y, x):
    """Which points, in the scanner's mm, are in uniform activity: 20 mm from any edge, and not in the end slices."""
    inside = (_depth_mm(name, y, x) > 20) & (np.abs(z) < 36)
    if name == "nema":
        inside &= np.hypot(y, x) > 45
        for at_y, at_x, radius in _SPHERES:
            inside &= np.sqrt(z**2 + (y - at_y) ** 2 + (x - at_x) ** 2) > radius + 20
    return inside


def as_map(values, grid):
    """A Volume whose affine is in the scanner's axes."""
    affine = np.diag([*grid.spacing_mm[::-1], 1.0])
    affine[:3, 3] = [axis[0] for axis in grid.axes_mm[::-1]]
    return api.Volume(values, affine, api.Units.PER_MM)


@cache
def mu_map(name):
    grid = api.ImageGrid(128, 3.9, 80, 4.0)
    return as_map(phantom(name, grid, 1).mu_per_mm, grid)


def peers_prefix():
    return Path(os.environ.get("SPARSEPET_PEERS") or unavailable("SPARSEPET_PEERS does not name STIR's installation"))


def _simulated(name, folder):
    prefix = peers_prefix()

    def read(stem):
        return read_sinogram(api.read_header(folder / f"{stem}.hs"), _SPAN_1)

    # STIR gives a line the width of a ring, so the image must reach past the end rings.
    grid = api.ImageGrid(135, 2.5, 21, 5.0)
    write_phantom(folder, "fine", phantom(name, grid))
    write_with_energy(folder / "ones.hs", _SPAN_1)
    run_stir(prefix, folder, "forward_project", "projection", "fine_activity.hv", "ones.hs")
    run_stir(prefix, folder, "calculate_attenuation_coefficients", "--AF", "survival", "fine_mu.hv", "ones.hs")

    few = replace(SCANNER, n_rings=4, ring_pitch_mm=30.0, n_crystals=64, block=(1, 1))
    source, points = (
        phantom(name, each) for each in (api.ImageGrid(45, 7.5, 31, 10.0), api.ImageGrid(17, 20.0, 16, 20.0))
    )
    stir_scatter(prefix, folder, api.SinogramGeometry(few, api.spanned_segments(1, 0), 32, 47), source, points)
    unscaled = ["--min-scale-factor", 1, "--max-scale-factor", 1, "--data-to-fit", "ones.hs", "--weights", "ones.hs"]
    files = ["--data-to-scale", "scatter.hs", "--output-filename", "upsampled.hs"]
    run_stir(prefix, folder, "upsample_and_fit_single_scatter", *unscaled, *files)
    trues = read("projection") * grid.pixel_mm * read("survival")
    return np.stack([trues, read("upsampled").clip(min=0) * source.grid.pixel_mm])


@cache
def stir_sinograms(name):
    """(trues or single scatter, plane, view, bin) at span 1, in Bq/ml times mm."""
    kept = os.environ.get("SPARSEPET_TEST_CACHE")
    path = Path(kept or "", f"{name}-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]}.npy")
    if kept and path.exists():
        return np.load(path)
    with tempfile.TemporaryDirectory(dir=kept) as folder:
        sinograms = _simulated(name, Path(folder))
        if kept:
            np.save(Path(folder, path.name), sinograms)
            Path(folder, path.name).replace(path)
    return sinograms


@cache
def norm():
    crystals = np.random.default_rng(1).lognormal(0, 0.08, (SCANNER.n_rings, SCANNER.n_crystals)).astype(np.float32)
    return Norm(scanner=SCANNER, crystals=crystals, geometric=_geometric, acquired=START - timedelta(days=1))


def _geometric(geometry):
    return np.broadcast_to(1.1 - 0.2 * np.cos(geometry.half_angles), geometry.shape).astype(np.float32)


def stir_scan(name, layout="full", *, info=INFO, seed=0, randoms_share=0.3, geometry=GEOMETRY):
    """Prompts with a norm, crystals' randoms and a map, but no terms yet. `seed=None` gives the mean counts.

    Each pair of crystals is simulated by itself. The frame is that of `info`, and `randoms_share` is of the trues.
    """
    layout = api.parse_layout(layout, SCANNER) if isinstance(layout, str) else layout
    rate = math.log(2) / info.half_life_s
    seconds = math.exp(-rate * (info.start - START).total_seconds()) * -math.expm1(-rate * info.duration_s) / rate
    trues, scatter = stir_sinograms(name).astype(float) * (COUNTS_PER_DECAY * seconds * info.branching_fraction)
    crystal_randoms = norm().crystals * np.random.default_rng(2).lognormal(0, 0.05, norm().crystals.shape)
    crystal_randoms *= layout.present * math.sqrt(randoms_share * trues.mean())

    pairs, (first, second) = _SPAN_1.ring_pairs, _SPAN_1.crystal_pairs()

    def of_both(values):
        return values[pairs.first][:, first] * values[pairs.second][:, second]

    efficiency = of_both(norm().crystals * layout.present) * _geometric(_SPAN_1)
    lines = efficiency * (trues + MULTIPLE_SCATTER * scatter) + of_both(crystal_randoms)
    if seed is not None:
        lines = np.random.default_rng(seed).poisson(lines)
    prompts = np.zeros(geometry.shape, np.float32)
    for plane, counts in zip(geometry.plane_of_rings[pairs.first, pairs.second], lines, strict=True):
        prompts[plane] += counts
    return api.Acquisition(
        geometry=geometry,
        prompts=prompts,
        layout=layout,
        norm=norm(),
        crystal_randoms=crystal_randoms,
        mu_maps=(mu_map(name),),
        info=info,
    )
