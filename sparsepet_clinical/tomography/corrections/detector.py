"""From a scan's norm, singles and crystals' randoms to its factors and additive term."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.acquisition import Acquisition, TermsOrigin
from sparsepet_clinical.tomography.crystal_pairs import pair_product
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.norm import Norm
from sparsepet_clinical.tomography.scanner import Scanner

_N_SAMPLED = 4099
_SIZE_TOLERANCE = 0.02


def with_detector_terms(scan: Acquisition, layout: Layout | None = None, *, overwrite: bool = False) -> Acquisition:
    """The scan with full-ring factors and an additive term from its `norm`, `singles_hz` and `crystal_randoms`.

    The factors times a bin's measured fraction are exact under `layout`, by default the scan's own. Absent crystals
    count as average ones. A term that came from anywhere else is never replaced. `overwrite` lets terms that are
    out of date give up their memory, and spoils `scan`.
    """
    geometry, layout = scan.geometry, layout or scan.layout
    real = geometry.scanner.real_crystals
    present = np.ones_like(real) if layout is None else layout.present
    sources = (scan.norm, scan.singles_hz, scan.crystal_randoms)
    if (origin := scan.terms_origin) is not None and has_own_terms(scan):
        same_sources = all(now is then for now, then in zip(sources, origin.sources, strict=True))
        if same_sources and np.array_equal(present, origin.present):
            return scan
    elif scan.factors is not None or (
        scan.norm is None and (scan.crystal_randoms is None or scan.additive is not None)
    ):
        return scan
    elif scan.additive is not None:
        return _with_norm(scan, scan.additive, layout)

    efficiencies, corrections = _efficiencies(scan)
    factors = np.ones(geometry.shape, np.float32) if scan.norm is None else scan.norm.geometric(geometry)
    if overwrite and scan.factors is not None:
        scan.factors[...] = factors
        factors = scan.factors
    per_crystal, additive = [efficiencies], None
    if scan.crystal_randoms is not None:
        per_crystal.append(_checked(scan.crystal_randoms, "randoms", geometry.scanner) * real)
        additive = scan.additive if overwrite and scan.additive is not None else np.empty_like(factors)
        corrections.append("RAN")

    means = _measured_means(geometry, per_crystal, present)

    def fill(plane: int) -> None:
        efficiency, *randoms = means(plane)
        efficiency *= factors[plane]
        np.multiply(efficiency, geometry.pairs_per_plane[plane] * geometry.mashing, out=factors[plane])
        if additive is not None:
            efficiency[efficiency == 0] = np.inf
            np.divide(randoms[0], efficiency, out=additive[plane])

    with ThreadPoolExecutor(os.cpu_count()) as pool:  # Reading a scan must not load torch, as `parallel_map` would.
        list(pool.map(fill, range(geometry.n_planes)))
    origin = TermsOrigin(present, sources, _sample(factors, additive))
    return replace(scan, factors=factors, additive=additive, corrections=tuple(corrections), terms_origin=origin)


def _with_norm(scan: Acquisition, counts: NDArray[np.float32], layout: Layout | None) -> Acquisition:
    """Without factors, an additive term is in counts. Its conventions are left to `resolve_scan`."""
    normalised = with_detector_terms(replace(scan, additive=None, crystal_randoms=None), layout)
    factors, corrections = normalised.factors, tuple(dict.fromkeys([*normalised.corrections, *scan.corrections]))
    assert factors is not None
    additive = np.divide(counts, factors, out=np.zeros_like(counts), where=factors > 0)
    return replace(scan, factors=factors, additive=additive, corrections=corrections, terms_origin=None)


def has_own_terms(scan: Acquisition) -> bool:
    """Whether the factors and additive term are still as `with_detector_terms` made them."""
    return scan.terms_origin is not None and scan.terms_origin.sample == _sample(scan.factors, scan.additive)


def check_norm(norm: Norm, scanner: Scanner) -> None:
    """Refuse the norm of another kind of scanner."""
    theirs, ours = (
        np.array([each.n_rings, each.n_crystals, each.radius_mm, each.ring_pitch_mm])
        for each in (norm.scanner, scanner)
    )
    if (theirs[:2] != ours[:2]).any() or not np.allclose(theirs, ours, rtol=_SIZE_TOLERANCE):
        size = "{:.0f} rings of {:.0f} crystals, radius {:.0f} mm, pitch {:.2f} mm"
        raise InputError(
            f"The norm is of {norm.scanner.name} ({size.format(*theirs)}), but the scan is of {scanner.name} "
            f"({size.format(*ours)}). Use the norm of the scanner that made the scan."
        )


def _sample(*sinograms: NDArray[np.float32] | None) -> bytes:
    rng = np.random.default_rng(0)
    return b"|".join(
        b"" if each is None else each.flat[rng.integers(each.size, size=_N_SAMPLED)].tobytes() for each in sinograms
    )


def _efficiencies(scan: Acquisition) -> tuple[NDArray[np.float64], list[str]]:
    """(ring, crystal): each one's efficiency during the scan; and the corrections that this amounts to."""
    norm, scanner = scan.norm, scan.geometry.scanner
    if norm is None:
        return scanner.real_crystals.astype(float), []
    check_norm(norm, scanner)
    efficiencies = _checked(norm.crystals, "efficiencies", scanner) * scanner.real_crystals
    if not efficiencies.any():
        raise InputError("The norm gives every crystal an efficiency of zero. Export it again.")
    if norm.live_share is None or scan.singles_hz is None:
        return efficiencies, ["NORM"]
    live = norm.live_share(_checked(scan.singles_hz, "singles rates", scanner))
    return efficiencies * _checked(live, "live times", scanner), ["NORM", "DTIM"]


def _checked(values: NDArray[np.floating], what: str, scanner: Scanner) -> NDArray[np.float64]:
    shape = (scanner.n_rings, scanner.n_crystals)
    if values.shape != shape:
        raise InputError(f"The crystals' {what} have shape {values.shape}, but {scanner.name} has {shape}.")
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise InputError(f"Some crystals' {what} are negative, NaN or infinite. Export the scan and its norm again.")
    return values.astype(float)


def _measured_means(
    geometry: SinogramGeometry, per_crystal: list[NDArray[np.float64]], present: NDArray[np.bool_]
) -> Callable[[int], list[NDArray[np.float32]]]:
    """For a plane, each array's pair product: its mean over a bin's measured pairs, or over all where there is none."""
    real = geometry.scanner.real_crystals
    filled = [
        pair_product(geometry, np.where(present, values, real * values[present & real].mean()))
        for values in per_crystal
    ]
    one_line = (geometry.pairs_per_plane * geometry.mashing == 1) & (not geometry.arc_corrected)
    if present.all() or one_line.all():
        return lambda plane: [product(plane) for product in filled]
    fraction, *measured = (pair_product(geometry, values * present) for values in (present, *per_crystal))

    def means(plane: int) -> list[NDArray[np.float32]]:
        products = [product(plane) for product in filled]
        if not one_line[plane]:
            share = fraction(plane)
            for mean, product in zip(products, measured, strict=True):
                np.divide(product(plane), share, out=mean, where=share > 0)
        return products

    return means
