"""Training cases: a full-ring scan, the sparse scan thinned from it, and what the networks should recover."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_sinogram.anatomy import Anatomy
from sparsepet_sinogram.coverage import Coverage
from sparsepet_sinogram.features import tissue_level
from sparsepet_sinogram.recording import Recording

PROMPTS_PER_MM = (80_000, 4_000_000)
"""20 M to 1,000 M prompts on the Signa."""
_BLUR_MM = (3.5, 5.0)
# A prime number of them, so that none keeps to one kind of anatomy.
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
    "chessboard:1x1",
)
_LESIONS_PER_LITRE = (2.0, 10.0)
_MARGIN_MM = 20.0


@dataclass(frozen=True, eq=False)
class Case:
    """`full_ring` estimates the full ring's mean without the sparse scan's noise.

    `activity` and `lesions`, which is 1 inside the hot ones, are on the scan's usual grid.
    """

    scan: api.SparseScan
    full_ring: NDArray[np.float32]
    activity: Tensor
    lesions: Tensor
    coverage: Coverage
    simulated: bool


def training_layout(name: str | None, index: int, scanner: api.Scanner, rng: np.random.Generator) -> api.Layout:
    """The named layout, or else the next of every kind."""
    name, shape = name or _LAYOUTS[index % len(_LAYOUTS)], (scanner.n_rings, scanner.n_crystals)
    if name == "random":
        return api.Layout(name, rng.random(shape) < rng.uniform(0.5, 0.9))
    if name == "dead blocks":
        rings, crystals = np.indices(shape)
        alive = rng.random(shape) > rng.uniform(0.03, 0.15)
        alive[0, 0] = False
        return api.Layout(name, alive[rings // scanner.block[0], crystals // scanner.block[1]])
    layout = api.parse_layout(name, scanner)
    if layout.present.all():
        raise api.InputError("The layout has no missing line, so there is nothing to learn to restore.")
    return layout


def count_level(index: int, n_cases: int) -> float:
    """From 0 to 1: a scanner's cases spread evenly over the logarithm of the counts, in a shuffled order."""
    return np.argsort(np.argsort(np.arange(n_cases) * 0.382 % 1))[index] / (n_cases - 1) if n_cases > 1 else 0.5


def simulated_case(
    geometry: api.SinogramGeometry,
    anatomy: Anatomy,
    layout: api.Layout,
    level: float,
    rng: np.random.Generator,
    device: torch.device,
    *,
    narrow: bool = False,
) -> Case:
    """`narrow` leaves out the bins and pixels that lie far outside the body, which saves half the work."""
    phantom = anatomy.phantom(api.fine_grid(geometry), rng, reshape=True)
    if not anatomy.patient_data:
        for scale_mm, strength in ((25, 0.2), (7, 0.25)):
            phantom.activity[...] *= api.texture(phantom.grid, scale_mm, rng.uniform(0, strength), rng)
    sampling = geometry
    if narrow:
        sampling, phantom = _narrowed(geometry, phantom)
    diseased = _with_random_lesions(phantom, rng)
    n_prompts = geometry.scanner.length_mm * PROMPTS_PER_MM[0] * (PROMPTS_PER_MM[1] / PROMPTS_PER_MM[0]) ** level
    blur_mm = rng.uniform(*_BLUR_MM)
    expected = api.expected_scan(
        sampling,
        diseased,
        n_prompts,
        rng,
        blur_mm=blur_mm,
        scatter_fraction=rng.uniform(0.15, 0.4),
        randoms_fraction=rng.uniform(0.05, 0.45) * sampling.n_bins / geometry.n_bins,
        device=device,
    )
    scan = api.resolve_scan(api.draw_counts(expected, rng, layout), layout)
    grid = api.image_grid(sampling)
    activity, lesions = _targets(phantom, diseased, blur_mm, grid, device)
    coverage = Coverage.of(replace(scan, geometry=geometry))
    return Case(scan, expected.prompts, activity, lesions, coverage, True)


def _with_random_lesions(phantom: api.Phantom, rng: np.random.Generator) -> api.Phantom:
    litres = np.count_nonzero(phantom.mu_per_mm > 0.005) * math.prod(phantom.grid.spacing_mm) / 1e6
    n_lesions = math.ceil(litres * rng.uniform(*_LESIONS_PER_LITRE))
    diameters_mm = 7 * (35 / 7) ** rng.beta(1.3, 2.4, n_lesions)
    ratios = rng.choice([0.3, 2, 2, 3, 4, 4, 5, 8], n_lesions) * rng.lognormal(0, 0.12, n_lesions)
    return api.with_lesions(
        phantom, rng, diameters_mm.tolist(), ratios.tolist(), axial_share=1, unevenness=rng.uniform(0, 0.2)
    )


def _hot_voxels(healthy: api.Phantom, diseased: api.Phantom) -> Tensor:
    return torch.from_numpy(diseased.activity > 1.2 * healthy.activity)


def _targets(
    healthy: api.Phantom, diseased: api.Phantom, blur_mm: float, grid: api.ImageGrid, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The image whose projection is the scan's, and where its hot lesions are."""
    # Projecting from the coarser grid interpolates once more, which does this much of the blurring.
    blur_mm = math.sqrt(max(blur_mm**2 - (api.FWHM_PER_SIGMA * grid.pixel_mm) ** 2 / 6, 0))
    blurred = api.gaussian_blur(torch.from_numpy(diseased.activity).to(device), healthy.grid, blur_mm)
    hot = _hot_voxels(healthy, diseased).to(blurred)
    return api.regridded(blurred, healthy.grid, grid), api.regridded(hot, healthy.grid, grid)


def _narrowed(geometry: api.SinogramGeometry, phantom: api.Phantom) -> tuple[api.SinogramGeometry, api.Phantom]:
    fine, usual = phantom.grid, api.default_protocol(geometry)
    _, y, x = fine.axes_mm
    radius_mm = np.hypot(y[:, None], x)[phantom.mu_per_mm.any(axis=0)].max() + _MARGIN_MM
    if radius_mm >= geometry.field_radius_mm or geometry.mashing > 1:
        return geometry, phantom
    n_bins = int(np.sum(np.abs(np.sin(geometry.half_angles)) * geometry.scanner.radius_mm <= radius_mm))
    protocol = replace(usual, matrix=2 * math.ceil(radius_mm / usual.pixel_mm))
    margin = max(int(fine.matrix / 2 - radius_mm / fine.pixel_mm), 0)
    kept = slice(margin, fine.matrix - margin)
    return (
        replace(geometry, scanner=replace(geometry.scanner, protocol=protocol), n_bins=n_bins),
        api.Phantom(
            replace(fine, matrix=fine.matrix - 2 * margin),
            phantom.activity[:, kept, kept],
            phantom.mu_per_mm[:, kept, kept],
        ),
    )


def recorded_case(
    recording: Recording,
    layout_name: str | None,
    index: int,
    share: float,
    rng: np.random.Generator,
    device: torch.device,
) -> Case:
    """The counts that thinning removes are independent of those that it keeps, so they serve as the truth.

    Simulated lesions are added first, since most scans have too few to learn from. The case is a scan with `share`
    of the recorded one's counts.
    """
    corrected = recording.corrected(device)
    recorded, whole = corrected.acquisition, corrected.scan
    layout = training_layout(layout_name, index, recorded.geometry.scanner, rng)
    if not api.has_whole_counts(recorded):
        raise api.InputError(f"{recording.path} does not hold whole counts, which training splits. Export raw prompts.")
    geometry, protocol = recorded.geometry, api.default_protocol(recorded.geometry)
    grid = api.image_grid(geometry)
    projector = api.Projector(geometry, grid, protocol.subsets, device)
    image = api.osem(projector, whole.prompts, whole.weights, whole.additive, iterations=1, filter_mm=15)
    outline = (image > 0.3 * tissue_level(image)).cpu().numpy()
    healthy = api.Phantom(grid, image.cpu().numpy(), outline * np.float32(api.SOFT_TISSUE))
    diseased = _with_random_lesions(healthy, rng)
    added = torch.from_numpy(diseased.activity - healthy.activity).clamp_(min=0).to(device)
    added = api.gaussian_blur(added, grid, _BLUR_MM[0])
    means = replace(recorded, prompts=projector.project(added).cpu().numpy() * whole.weights)
    # Dead crystals go into the factors, so that their lines are no target.
    prompts = recorded.prompts + api.draw_counts(means, rng).prompts
    full = replace(recorded, prompts=prompts, factors=whole.weights, additive=whole.additive)
    del recorded, corrected, whole, means

    scan = api.resolve_scan(api.thin(full, layout, share, rng), layout)
    removed, missing = full.prompts - scan.prompts, 1 / share - scan.fraction
    factors, additive = scan.full_ring_terms()
    # Twice the usual iterations, since the target is projected and then reconstructed again.
    activity = api.osem(projector, removed, factors * missing, additive, iterations=2 * protocol.iterations)
    hot = _hot_voxels(healthy, diseased).to(activity)
    full_ring = np.divide(removed, missing, out=removed, where=missing > 0)
    return Case(scan, full_ring, activity, hot, Coverage.of(scan), full.info.simulated)
