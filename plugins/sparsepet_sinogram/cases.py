"""Training cases: a full-ring scan, the sparse scan thinned from it, and what the networks should recover."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_sinogram.coverage import length_mm

PROMPTS_PER_MM = (80_000, 4_000_000)
"""20 M to 1,000 M prompts on the Signa."""
_BLUR_MM = (3.5, 5.0)
_LAYOUTS = (
    "chessboard:1x1",
    "chessboard:2x2:odd",
    "chessboard:1x1:odd",
    "chessboard:3x4",
    "ring-gaps:2:1",
    "dead blocks",
    "chessboard:2x2",
    "block-gaps:8:4",
    "chessboard:3x4:odd",
    "random",
)


@dataclass(frozen=True, eq=False)
class Case:
    """`full_ring` estimates the full ring's mean without the sparse scan's noise. `activity` is on the usual grid."""

    scan: api.SparseScan
    full_ring: NDArray[np.float32]
    activity: Tensor | None
    simulated: bool


def _layout(index: int, scanner: api.Scanner, rng: np.random.Generator) -> api.Layout:
    name, shape = _LAYOUTS[index % len(_LAYOUTS)], (scanner.n_rings, scanner.n_crystals)
    if name == "random":
        return api.Layout(name, rng.random(shape) < rng.uniform(0.5, 0.9))
    if name == "dead blocks":
        rings, crystals = np.indices(shape)
        alive = rng.random(shape) > rng.uniform(0.03, 0.15)
        alive[0, 0] = False
        return api.Layout(name, alive[rings // scanner.block[0], crystals // scanner.block[1]])
    return api.parse_layout(name, scanner)


def simulated_case(name: str, index: int, n_cases: int, rng: np.random.Generator, device: torch.device) -> Case:
    """A scanner's cases step through the layouts, and spread evenly over the logarithm of the counts."""
    geometry = api.GEOMETRIES[name]
    n_lesions = round(length_mm(geometry) / 8 * rng.uniform(0.3, 1))
    phantom = api.body_phantom(
        api.fine_grid(geometry),
        rng,
        head=index % 5 == 3,
        lesion_diameters_mm=rng.uniform(7, 24, n_lesions).tolist(),
        lesion_ratios=rng.choice([0.3, 2, 3, 4, 5, 8], n_lesions).tolist(),
    )
    level = np.argsort(np.argsort(np.arange(n_cases) * 0.382 % 1))[index] / (n_cases - 1) if n_cases > 1 else 0.5
    n_prompts = length_mm(geometry) * PROMPTS_PER_MM[0] * (PROMPTS_PER_MM[1] / PROMPTS_PER_MM[0]) ** level
    blur_mm = rng.uniform(*_BLUR_MM)
    expected = api.expected_scan(
        geometry,
        phantom,
        n_prompts,
        rng,
        blur_mm=blur_mm,
        scatter_fraction=rng.uniform(0.15, 0.4),
        randoms_fraction=rng.uniform(0.05, 0.45),
        device=device,
    )
    layout = _layout(index, geometry.scanner, rng)
    scan = api.resolve_scan(api.draw_counts(expected, rng, layout), layout)
    blurred = api.gaussian_blur(torch.from_numpy(phantom.activity).to(device), phantom.grid, blur_mm)
    return Case(scan, expected.prompts, api.regridded(blurred, phantom.grid, api.image_grid(geometry)), True)


def recorded_case(path: Path, index: int, rng: np.random.Generator) -> Case:
    """The counts that thinning removes are independent of those that it keeps, so they serve as the truth."""
    full = api.read_acquisition(path)
    if (full.layout or api.find_layout(full)).present.mean() < 0.99:
        raise api.InputError(f"{path} has missing detectors, and training needs full-ring scans.")
    layout = _layout(index, full.geometry.scanner, rng)
    scan = api.resolve_scan(api.thin(full, layout, 1, rng), layout)
    removed, missing = full.prompts - scan.prompts, 1 - scan.fraction
    return Case(scan, np.divide(removed, missing, out=removed, where=missing > 0), None, full.info.simulated)
