"""What the checks of an attenuation map catch

Simulated bodies are corrected with their own maps and with spoilt ones, on a scanner as wide as the Signa and half
as long. The error is the image's mean absolute change, within the body and after a 15 mm filter, from that with the
right map.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from numpy.typing import NDArray

from benchmarks.raw_scans import map_of, mean_scan
from sparsepet_clinical import api
from sparsepet_sinogram.anatomy import PROCEDURAL, find_anatomies

_SCANNER = replace(
    api.GEOMETRIES["signa"].scanner, name="Coarse", n_rings=8, ring_pitch_mm=16.0, n_crystals=192, protocol=None
)
GEOMETRY = api.SinogramGeometry(_SCANNER, api.spanned_segments(1, 7), 96, 145)
_GRID = api.ImageGrid(140, 4.0, 48, 6.0)
_OUTCOMES = ("passed", "arms flagged", "warned", "no scatter", "refused")


def bodies(inputs: Sequence[Path], n_bodies: int, rng: np.random.Generator) -> list[api.Phantom]:
    """Made-up bodies, and as many from the inputs if there are any."""
    groups = [PROCEDURAL[-4:], find_anatomies(inputs) or PROCEDURAL]
    chosen = [groups[k % 2][rng.integers(len(groups[k % 2]))] for k in range(n_bodies)]
    return [_varied(anatomy.phantom(_GRID, rng, reshape=True), rng) for anatomy in chosen]


def _varied(body: api.Phantom, rng: np.random.Generator) -> api.Phantom:
    """One in three has a tracer whose organs far outshine the skin, and one in three lies on a CT's couch."""
    activity, mu, tissue = body.activity, body.mu_per_mm.copy(), body.mu_per_mm > api.SOFT_TISSUE / 2
    if rng.random() < 1 / 3:
        activity = activity * np.clip(activity / np.percentile(activity[tissue], 60), 1, 2.5) ** 2
    if rng.random() < 1 / 3:
        back = np.flatnonzero(tissue.any(axis=(0, 2)))[-1]
        mu[:, back + 2 : back + 14 : 10, 20:-20] = 0.7 * api.SOFT_TISSUE
    return api.Phantom(body.grid, activity, mu)


def noisy_scan(body: api.Phantom, rng: np.random.Generator) -> tuple[api.Acquisition, api.Layout, float]:
    layout = api.parse_layout(rng.choice(["full", "chessboard:1x1", "block-gaps:6:2"]), _SCANNER)
    multiple = (rng.uniform(0.1, 0.4), rng.uniform(30, 70))
    scan, scale = mean_scan(GEOMETRY, body, 10 ** rng.uniform(6, 8), rng.uniform(0.1, 0.6), multiple)
    return api.draw_counts(scan, rng, layout), layout, scale


def spoilt_maps(body: api.Phantom, other: api.Phantom, rng: np.random.Generator) -> Iterator[tuple[str, api.Volume]]:
    right = map_of(body)

    def moved(shift_mm: Sequence[float] = (0, 0, 0), scales: Sequence[float] = (1, 1, 1)) -> api.Volume:
        transform = np.diag([*scales, 1.0])
        transform[:3, 3] = shift_mm
        return replace(right, affine=transform @ right.affine)

    yield "the right map", right
    for mm in (3, 10, 20, 40):
        angle = rng.uniform(0, 2 * np.pi)
        yield f"moved {mm} mm across", moved((mm * np.cos(angle), mm * np.sin(angle), 0))
    yield "moved 40 mm along", moved((0, 0, rng.choice([-40, 40])))
    yield "mirrored left to right", moved(scales=(-1, 1, 1))
    yield "turned prone", moved(scales=(-1, -1, 1))
    yield "another body's", map_of(other)
    x_mm = np.abs(body.grid.axes_mm[2])
    width_mm = x_mm[(body.mu_per_mm > 0.8 * api.SOFT_TISSUE).any(axis=(0, 1))].max()
    if width_mm > 225:
        yield "arms cut off", replace(right, values=right.values * (x_mm < width_mm - 45))


def _outcome(corrected: api.Corrected) -> str:
    if "SCAT" not in corrected.corrections:
        return "no scatter"
    if any("arms" in warning for warning in corrected.warnings):
        return "arms flagged"
    return "warned" if corrected.warnings else "passed"


def main(
    inputs: Annotated[list[Path] | None, typer.Argument(help="Anatomy, as for `simulate`.")] = None,
    n_bodies: int = 12,
    seed: int = 101,
) -> None:
    rng, grid = np.random.default_rng(seed), api.image_grid(GEOMETRY)
    phantoms, projector = bodies(inputs or [], n_bodies, rng), api.Projector(GEOMETRY, grid, 12)
    outcomes: dict[str, list[str]] = defaultdict(list)
    errors: dict[str, list[float]] = defaultdict(list)
    biases: list[float] = []

    def image(scan: api.SparseScan) -> NDArray[np.float32]:
        return api.osem(projector, scan.prompts, scan.weights, scan.additive, iterations=2, filter_mm=15).numpy()

    for body, other in zip(phantoms, [*phantoms[1:], phantoms[0]], strict=True):
        (scan, layout, scale), reference = noisy_scan(body, rng), None
        for name, volume in spoilt_maps(body, other, rng):
            try:
                corrected = api.correct(replace(scan, mu_maps=(volume,)), layout)
            except api.InputError:
                outcomes[name].append("refused")
                continue
            outcomes[name].append(_outcome(corrected))
            if name == "the right map":
                reference = image(corrected.scan)
                truth = api.gaussian_blur(api.regridded(torch.from_numpy(body.activity), _GRID, grid), grid, 15).numpy()
                inside = truth > 0.1 * truth.mean(where=truth > truth.mean())
                biases += [reference[inside].sum() / truth[inside].sum() / scale - 1] * (
                    "SCAT" in corrected.corrections
                )
            elif reference is not None and not corrected.warnings:
                errors[name].append(np.abs(image(corrected.scan) - reference)[inside].sum() / reference[inside].sum())
    print(f"| Map | {' | '.join(_OUTCOMES)} | worst error that passed |\n|{'---|' * (len(_OUTCOMES) + 2)}")
    for name, found in outcomes.items():
        worst = f"{100 * max(errors[name]):.0f} %" if errors[name] else ""
        print(f"| {name} | {' | '.join(str(found.count(each)) for each in _OUTCOMES)} | {worst} |")
    print(f"With the right map, the total activity is off by {min(biases):+.1%} to {max(biases):+.1%}.")


if __name__ == "__main__":
    typer.run(main)
