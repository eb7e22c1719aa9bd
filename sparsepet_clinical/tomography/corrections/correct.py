"""All the corrections of one bed position, from its detector terms to attenuation and scatter."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.conventions import Sinogram
from sparsepet_clinical.tomography.corrections.attenuation import apply_in_place, bed_maps
from sparsepet_clinical.tomography.corrections.coarse import CoarseScan, coarse_scan
from sparsepet_clinical.tomography.corrections.detector import with_detector_terms
from sparsepet_clinical.tomography.corrections.edges import Edges
from sparsepet_clinical.tomography.corrections.limits import (
    map_warnings,
    scatter_objection,
    scatter_warnings,
    trues_error,
)
from sparsepet_clinical.tomography.corrections.maps import check_values
from sparsepet_clinical.tomography.corrections.outline import Outline, compare_outlines
from sparsepet_clinical.tomography.corrections.scatter import CoarseProblem, Estimate
from sparsepet_clinical.tomography.corrections.single_scatter import ANNIHILATION_KEV
from sparsepet_clinical.tomography.corrections.tails import TailFit
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.sparse_scan import SparseScan, resolve_scan

_USUAL_WINDOW_KEV, _USUAL_RESOLUTION = (425.0, 650.0), 0.12
_PROFILE_VIEWS = 2
_MIN_HARDWARE_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Profile:
    """Counts against the signed distance from the axis, summed over all planes of a few views."""

    position_mm: NDArray[np.float64]
    prompts: NDArray[np.float64]
    randoms: NDArray[np.float64]
    scatter: NDArray[np.float64]
    in_tails: NDArray[np.bool_]


@dataclass(frozen=True, eq=False, kw_only=True)
class Corrected:
    """A scan that is ready to reconstruct, and what was done to it."""

    scan: SparseScan
    acquisition: Acquisition
    """The same terms, as a full ring's."""
    corrections: tuple[str, ...]
    """DICOM's CorrectedImage terms for what is known to be applied."""
    has_hardware: bool = False
    """Whether the attenuation that was applied holds a hardware map all along the bed position."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    measures: dict[str, float] = field(default_factory=dict)
    profile: Profile | None = None


def correct(
    scan: Acquisition,
    layout: Layout,
    device: torch.device | str = "cpu",
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
    *,
    overwrite: bool = False,
) -> Corrected:
    """Add to the scan's terms whatever they lack and its norm, singles, randoms and maps can give.

    Raises InputError for a norm or a map that does not belong to the scan. `overwrite` saves memory by working in the
    scan's factors and additive term, after which only the result may be used.
    """
    given, scan = scan, with_detector_terms(scan, layout, overwrite=overwrite)
    sparse, held = resolve_scan(scan, layout), _held(scan)
    plain = Corrected(scan=sparse, acquisition=scan, corrections=scan.corrections, notes=sparse.notes)
    if "RAN" in held and "SCAT" not in held:
        plain.measures["randoms_fraction"] = _background_share(sparse)
    if not scan.mu_maps:
        return plain
    if "ATTN" in held and ("SCAT" in held or "RAN" not in held):
        return replace(plain, notes=(*plain.notes, "The scan's factors hold attenuation, so the map was not used."))

    notes, warnings, measures = list(plain.notes), check_values(scan.mu_maps), plain.measures
    maps, coarse = bed_maps(scan.mu_maps, scan.geometry), coarse_scan(sparse)
    problem = CoarseProblem(
        coarse if held & {"RAN", "SCAT"} else _with_flat_randoms(coarse), scan.mu_maps, "ATTN" in held
    )
    scatter = profile = None
    if "SCAT" in held:
        outline = compare_outlines(problem.reconstruct(coarse.background), problem.maps)
        edges, scatter_fits = problem.edges(outline, coarse.background), True
    else:
        estimate = problem.estimate_scatter(*_energy(scan, notes), partial(progress, "Simulating scatter"))
        outline, objection = estimate.outline, scatter_objection(estimate.fit, estimate.fraction)
        edges, scatter_fits = problem.edges(outline, estimate.randoms + estimate.counts), objection is None
        if objection := objection if "RAN" in held else "the scan gives no randoms to tell it from":
            warnings.append(f"Scatter is not corrected, so uptake is too high: {objection}.")
        else:
            scatter, profile = partial(_scaled, estimate, sparse), _profile(coarse, estimate)
            assert estimate.fit is not None
            warnings += scatter_warnings(estimate.fit, estimate.fraction)
            measures |= _scatter_measures(estimate.fit, estimate.fraction)
    warnings += map_warnings(outline, edges, scatter_fits)
    has_hardware = len(scan.mu_maps) > 1 and "ATTN" not in held
    if has_hardware and (share := maps.hardware_share) < _MIN_HARDWARE_SHARE:
        has_hardware = False
        warnings.append(
            f"The hardware map covers {share:.0%} of this bed position's length, so the table is not corrected for "
            "in the rest. Give one that spans the scan, in this study's coordinates."
        )

    sparse = _full_ring(sparse, () if overwrite else (given.factors, given.additive))
    apply_in_place(
        sparse,
        maps,
        scatter,
        measures.get("randoms_scale", 1),
        "ATTN" in held,
        device,
        partial(progress, "Correcting attenuation"),
    )
    corrections = tuple(dict.fromkeys([*scan.corrections, "ATTN", *["SCAT"] * (scatter is not None)]))
    scan = replace(scan, factors=sparse.full_ring_factors, additive=sparse.additive, terms_origin=None)
    return Corrected(
        scan=sparse,
        acquisition=replace(scan, corrections=corrections),
        corrections=corrections,
        has_hardware=has_hardware,
        notes=tuple(notes),
        warnings=tuple(warnings),
        measures=measures | _map_measures(outline, edges),
        profile=profile,
    )


def _held(scan: Acquisition) -> set[str]:
    """What the terms hold. Without a record it is all that PETRIC defines them to, so that nothing is done twice."""
    held = set(scan.corrections)
    if scan.factors is not None and not held:
        held |= {"ATTN"}
    if scan.additive is None:
        return held - {"RAN", "SCAT"}
    return held if held & {"RAN", "SCAT"} else held | {"RAN", "SCAT"}


def _background_share(scan: SparseScan) -> float:
    assert scan.additive is not None
    planes = zip(scan.weights, scan.additive, strict=True)
    total = sum(float(np.einsum("vb,vb->v", weights, additive).sum()) for weights, additive in planes)
    return total / max(float(scan.prompts.sum()), 1e-30)


def _with_flat_randoms(scan: CoarseScan) -> CoarseScan:
    """Randoms at the level of the outermost bins, which is good enough to check a map."""
    prompts, weights = (float(each[..., [0, 1, -2, -1]].sum()) for each in (scan.prompts, scan.weights))
    return replace(scan, background=scan.weights * np.float32(weights and prompts / weights))


def _energy(scan: Acquisition, notes: list[str]) -> tuple[tuple[float, float], float]:
    scanner = scan.geometry.scanner
    low, high = scan.info.energy_window_kev or scanner.energy_window_kev or _USUAL_WINDOW_KEV
    if not 0 <= low < ANNIHILATION_KEV < high:
        raise InputError(f"The scan's energy window, {low:g} to {high:g} keV, does not hold 511 keV. Check its header.")
    if not scan.info.energy_window_kev:
        notes.append(f"The scan does not state its energy window, so scatter assumes {low:g} to {high:g} keV.")
    if not scanner.energy_resolution:
        notes.append(f"The scanner's energy resolution is not known, so scatter assumes {_USUAL_RESOLUTION:.0%}.")
    return (low, high), scanner.energy_resolution or _USUAL_RESOLUTION


def _scaled(estimate: Estimate, scan: SparseScan, views: slice) -> Sinogram:
    assert estimate.fit is not None
    sinogram = estimate.scatter.sinogram(scan.geometry, views)
    sinogram *= estimate.fit.by_plane(scan.geometry)
    return sinogram


def _full_ring(scan: SparseScan, spared: tuple[Sinogram | None, ...]) -> SparseScan:
    """The scan with terms on the missing lines too, in arrays that may be written and are not among the `spared`."""
    factors, additive = scan.full_ring_terms()

    def own(array: Sinogram) -> Sinogram:
        return array if array.flags.writeable and not any(array is each for each in spared) else array.copy()

    weights = own(scan.weights)
    factors = weights if factors is scan.weights else own(factors)
    return replace(
        scan, weights=weights, full_ring_factors=factors, additive=None if additive is None else own(additive)
    )


def _scatter_measures(fit: TailFit, fraction: float) -> dict[str, float]:
    return {
        "scatter_fraction": fraction,
        "scatter_uncertainty": trues_error(fit, fraction),
        "multiple_scatter_share": fit.multiple_share,
        "randoms_scale": fit.randoms_scale,
        "tail_scale": fit.scale,
        "tail_share": fit.share,
        "tail_misfit": fit.misfit / fit.scale,
    }


def _map_measures(outline: Outline, edges: Edges | None) -> dict[str, float]:
    measures = {"outside_map": outline.stray, "truncated": outline.truncated}
    if outline.cold is not None:
        measures["map_without_activity"] = outline.cold
    if edges is not None:
        measures |= {"map_shift_mm": math.hypot(*edges.shift_mm), "map_overhang_mm": edges.overhang_mm}
    return measures


def _profile(scan: CoarseScan, estimate: Estimate) -> Profile:
    geometry, views = scan.geometry, slice(_PROFILE_VIEWS)
    prompts, randoms, scatter, measured, tails = (
        each[:, views].sum(axis=(0, 1), dtype=float)
        for each in (scan.prompts, estimate.randoms, estimate.counts, scan.weights > 0, estimate.tails)
    )
    position_mm = geometry.scanner.radius_mm * np.sin(geometry.half_angles)
    return Profile(position_mm, prompts, randoms, scatter, tails > measured / 2)
