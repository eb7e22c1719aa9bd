"""A PETSIRD scanner in the product's terms: its sinogram, and where each detection bin lies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.petsird.cylinder import Cylinder, fit_cylinder
from sparsepet_clinical.raw.petsird.elements import ModuleType, module_types
from sparsepet_clinical.raw.petsird.stream import Stream
from sparsepet_clinical.tomography.geometry import GEOMETRIES, SinogramGeometry, spanned_segments


@dataclass(frozen=True, eq=False)
class Detector:
    geometry: SinogramGeometry
    types: list[ModuleType]
    places: list[NDArray[np.int32]]
    """For each type of module, (detection bin, 2): the ring and the crystal."""


def read_detector(stream: Stream, scanner: Any) -> Detector:
    """From the library's `ScannerInformation`."""
    name = "".join(filter(str.isprintable, scanner.model_name)).strip()[:64] or "unnamed scanner"
    try:
        types = module_types(scanner)
        cylinder = fit_cylinder(name, types)
        n_bins, max_ring_difference = _in_coincidence(cylinder, scanner.detection_efficiencies)
    except InputError as error:
        raise stream.error(f"is from the scanner {name!r}, which {error}") from None
    segments = spanned_segments(2, max_ring_difference)
    fitted = cylinder.scanner
    if resolutions := [float(share) for share in scanner.energy_resolution_at_511 if 0 < share < 1]:
        fitted = replace(fitted, energy_resolution=sum(resolutions) / len(resolutions))
    geometry = SinogramGeometry(fitted, segments, fitted.n_crystals // 2, n_bins)
    places = [
        np.repeat(p.reshape(-1, 2), each.shape[2], axis=0) for p, each in zip(cylinder.places, types, strict=True)
    ]
    return Detector(geometry, types, places)


def module_pairs(efficiencies: Any, n_modules: list[int]) -> Iterator[tuple[int, int, int, NDArray[np.int64]]]:
    """Two types, a module of the first, and its symmetry group with each module of the second that can follow it.

    A negative group means that the two record no coincidences.
    """
    for first, n_first in enumerate(n_modules):
        for second in range(first + 1):
            tables = efficiencies.module_pair_sgidlut
            table = tables[first][second] if first < len(tables) and second < len(tables[first]) else []
            for module in range(n_first if table else 0):
                n_partners = module + 1 if first == second else n_modules[second]
                if len(table) != n_first or len(table[module]) < n_partners:
                    raise InputError("has a table of module pairs that does not fit its modules.")
                yield first, second, module, np.array(table[module][:n_partners], np.int64)


def _in_coincidence(cylinder: Cylinder, efficiencies: Any) -> tuple[int, int]:
    """The radial bins and the largest ring difference within which modules record coincidences.

    Lines that cannot have counts would draw the fitted randoms down.
    """
    n_rings, n = cylinder.scanner.n_rings, cylinder.scanner.n_crystals
    extents = []
    for places in cylinder.places:
        rings, crystals = places[..., 0], places[..., 1]
        steps = (crystals - crystals[:, :1] + n // 2) % n - n // 2
        middle = crystals[:, 0] + (steps.min(axis=1) + steps.max(axis=1)) / 2
        extents.append(np.array([rings.min(axis=1), rings.max(axis=1), middle, np.ptp(steps, axis=1) / 2]))
    # For each silent pair of modules: the least radial step, and the least ring difference, of its lines.
    silent = [np.empty((2, 0))]
    for first, second, module, groups in module_pairs(efficiencies, [len(each) for each in cylinder.places]):
        low, high, middle, reach = extents[first][:, module]
        lows, highs, middles, reaches = extents[second][:, np.flatnonzero(groups < 0)]
        apart = np.abs((middles - middle + n / 2) % n - n / 2) + reach + reaches
        silent.append(np.array([n / 2 - apart, np.maximum(lows - high, low - highs)]))
    steps, differences = np.hstack(silent)

    built_in = [each.n_bins // 2 for each in GEOMETRIES.values() if each.scanner == cylinder.scanner]
    widest = built_in[0] if built_in else n // 3
    # A pair that is silent across the middle of the field is a fault, and not its edge.
    half_width = int((steps[(differences <= 0) & (steps > n / 8)] - 1).min(initial=widest))
    largest = (differences[(differences > 1) & (steps <= half_width)] - 1).min(initial=n_rings - 1)
    return 2 * half_width + 1, int(largest)
