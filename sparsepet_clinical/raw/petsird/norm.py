"""PETSIRD's detection efficiencies as a Norm. Energy bins and layers in depth are summed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.pair_tables import pair_tables
from sparsepet_clinical.raw.petsird.detector import Detector, module_pairs
from sparsepet_clinical.raw.petsird.kernels import add_pairs
from sparsepet_clinical.raw.petsird.stream import Stream
from sparsepet_clinical.tomography.crystal_pairs import pair_product
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.norm import Norm

Floats = NDArray[np.float32]

MAX_PAIRED_BINS = 300_000
MAX_MODULE_BINS = 16_000


@dataclass(frozen=True, eq=False)
class _ModulePairs:
    """A line's efficiency by the file, over what its crystals' own efficiencies would give it."""

    detector: Detector
    bins: list[Floats]
    crystals: Floats
    pairs: list[tuple[int, int, int, int, Floats | None]]
    """Two types, a module of each, and their matrix if there is one."""

    def __call__(self, geometry: SinogramGeometry) -> Floats:
        if not self.pairs:
            return np.ones(geometry.shape, np.float32)
        if geometry.scanner != self.detector.geometry.scanner or geometry.mashing > 1 or geometry.arc_corrected:
            raise InputError("A PETSIRD file's efficiencies serve only its own scanner's sinogram, unmashed.")
        factors, tables = np.zeros(geometry.shape, np.float32), pair_tables(geometry)
        types = self.detector.types
        bins = [values.reshape(each.shape[0], -1) for values, each in zip(self.bins, types, strict=True)]
        places = [
            values.reshape(each.shape[0], -1, 2) for values, each in zip(self.detector.places, types, strict=True)
        ]
        for first, second, module, partner, matrix in self.pairs:
            weights = np.outer(bins[first][module], bins[second][partner])
            if matrix is not None:
                weights *= matrix
            if (first, module) == (second, partner):
                weights = np.tril(weights)
            add_pairs(weights, places[first][module], places[second][partner], *tables, factors.reshape(-1))
        products = pair_product(geometry, self.crystals)
        for plane, n_pairs in enumerate(geometry.pairs_per_plane):
            own = products(plane) * n_pairs
            np.divide(factors[plane], own, out=factors[plane], where=own > 0)
        _fill_absent(factors, products)
        return factors


def _fill_absent(factors: Floats, products: Callable[[int], Floats]) -> None:
    """A line on an absent crystal gets the mean of its plane and bin, so that the factors describe the full ring."""
    means = np.empty((len(factors), factors.shape[2]), np.float32)
    for plane, values in enumerate(factors):
        n_measured = np.count_nonzero(products(plane), axis=0)
        means[plane] = np.where(n_measured, values.sum(axis=0) / np.maximum(n_measured, 1), np.nan)
    # Where a whole plane or bin is absent, its neighbours stand in.
    known = np.flatnonzero(~np.isnan(means).all(axis=1))
    for plane in map(int, known):
        measured = np.flatnonzero(~np.isnan(means[plane]))
        means[plane] = np.interp(np.arange(means.shape[1]), measured, means[plane, measured])
    for plane, values in enumerate(factors if len(known) else ()):
        np.copyto(values, means[known[np.abs(known - plane).argmin()]], where=products(plane) == 0)


def bin_efficiencies(stream: Stream, detector: Detector, efficiencies: Any) -> tuple[list[Floats], Floats]:
    """For each type of module, those of its detection bins; and (ring, crystal), their sums. A lacking one is 1."""
    scanner, given = detector.geometry.scanner, efficiencies.detection_bin_efficiencies
    bins, crystals = [], np.zeros((scanner.n_rings, scanner.n_crystals), np.float32)
    for index, places in enumerate(detector.places):
        values = given[index] if index < len(given) and len(given[index]) else np.ones(len(places), np.float32)
        bins.append(_checked(stream, values, (len(places),)))
        np.add.at(crystals, tuple(places.T), values)
    return bins, crystals


def read_norm(
    stream: Stream, detector: Detector, efficiencies: Any, bins: list[Floats], crystals: Floats
) -> Norm | None:
    """None if the file has no efficiencies."""
    sizes = [math.prod(each.shape[1:]) for each in detector.types]
    vectors, pairs = efficiencies.module_pair_efficiencies_vectors, []
    matrices: dict[tuple[int, int, int], Floats] = {}
    for first, second, module, groups in module_pairs(efficiencies, [each.shape[0] for each in detector.types]):
        if sum(map(len, bins)) > MAX_PAIRED_BINS or max(sizes) > MAX_MODULE_BINS:
            raise stream.error(
                f"is past the limit for module-pair efficiencies: {MAX_PAIRED_BINS:,} detection bins, "
                f"and {MAX_MODULE_BINS:,} in a module."
            )
        vector = vectors[first][second] if first < len(vectors) and second < len(vectors[first]) else []
        for partner in np.flatnonzero(groups >= 0).tolist():
            key = (first, second, int(groups[partner]))
            if vector and key not in matrices:
                matrices[key] = _checked(stream, np.array(vector[key[2]].values), (sizes[first], sizes[second]))
            pairs.append((first, second, module, partner, matrices.get(key)))
    if not pairs and any(vector for row in vectors for vector in row):
        raise stream.error("has efficiencies for module pairs, but no table that says which pair has which.")
    if not pairs and not any(map(len, efficiencies.detection_bin_efficiencies)):
        return None
    calibration = efficiencies.calibration_factor
    return Norm(
        scanner=detector.geometry.scanner,
        crystals=crystals,
        geometric=_ModulePairs(detector, bins, crystals, pairs),
        quantification=1 / calibration if 0 < calibration < math.inf else None,
    )


def _checked(stream: Stream, values: Floats, shape: tuple[int, ...]) -> Floats:
    if values.shape != shape:
        raise stream.error(f"has efficiencies of shape {values.shape} where its detectors need {shape}.")
    if not ((values >= 0) & (values < 1e9)).all():
        raise stream.error("has efficiencies that are negative, NaN or beyond belief.")
    return values
