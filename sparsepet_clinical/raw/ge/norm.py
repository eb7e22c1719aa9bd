"""GE's norm: a correction for each crystal, and geometric corrections that repeat every 16 views."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.ge.file import RdfFile, open_rdf
from sparsepet_clinical.raw.ge.geometry import stored_planes
from sparsepet_clinical.raw.ge.header import CRYSTAL_FACTORS, GEOMETRIC_SLICE, RdfKind, read_header
from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.norm import Norm

_PERIOD = 16
# What one step of the stored whole numbers stands for, according to STIR. A calibration absorbs it.
_GEOMETRIC_UNIT = 2.2110049e-4


@dataclass(frozen=True, eq=False)
class _GeometricFactors:
    native: SinogramGeometry
    efficiencies: NDArray[np.float32]
    """(plane, view, bin) in GE's order: 16 views, and one plane where all are alike."""

    def __call__(self, geometry: SinogramGeometry) -> NDArray[np.float32]:
        native = self.native
        same_rings = geometry.scanner.n_rings == native.scanner.n_rings and geometry.mashing == 1
        same_lines = geometry.n_views == native.n_views and geometry.n_bins <= native.n_bins
        if not (same_rings and same_lines) or geometry.arc_corrected:
            raise InputError(
                f"The GE norm is for sinograms of shape {native.shape} that are not arc-corrected or mashed, "
                f"but the scan's has the shape {geometry.shape}. Give the norm of the scan's own scanner."
            )
        views = np.arange(native.n_views)[::-1] % _PERIOD
        bins = native.n_bins // 2 + geometry.n_bins // 2 - np.arange(geometry.n_bins)
        stored = self.efficiencies[stored_planes(geometry) % len(self.efficiencies)]
        means = np.add.reduceat(stored, geometry.first_pairs)
        means /= geometry.pairs_per_plane[:, None, None]
        return means.take(bins, axis=2).take(views, axis=1)


def read_rdf_norm(payload: Payload, geometric: Payload | None = None) -> Norm:
    """`geometric` is the geometric calibration, which is used only if the norm does not hold its own."""
    with open_rdf(payload) as rdf:
        header = read_header(rdf)
        if header.kind is not RdfKind.NORM:
            raise rdf.error(f"is a GE {header.kind.value}, not a norm. Export the scanner's 3D norm.")
        scanner = header.scanner
        # The columns past the first ring's worth are not described anywhere.
        factors = rdf.values(CRYSTAL_FACTORS, (scanner.n_rings, 2 * scanner.n_crystals))[:, : scanner.n_crystals]
        crystals = _efficiencies(rdf, factors[:, ::-1])
        own = _geometric(rdf, header.geometry) if rdf.has(f"{GEOMETRIC_SLICE}1") else None
        if own is None and geometric is None:
            raise rdf.error("lacks the geometric factors. Put the scanner's 3D geometric calibration beside it.")
    if own is None:
        assert geometric is not None
        with open_rdf(geometric) as rdf:
            if read_header(rdf).geometry != header.geometry:
                raise rdf.error(f"is from another kind of scanner than the norm {payload.path.name}.")
            own = _geometric(rdf, header.geometry)
    return Norm(scanner=scanner, crystals=crystals, geometric=own, acquired=header.info.start)


def _geometric(rdf: RdfFile, geometry: SinogramGeometry) -> _GeometricFactors:
    n_views = min(_PERIOD, geometry.n_views)
    if rdf.integer("Sorter/Segment4/dimension3Size") > 1:
        shape = (geometry.n_planes, geometry.n_bins)
        stored = np.stack([rdf.values(f"{GEOMETRIC_SLICE}{view + 1}", shape) for view in range(n_views)], axis=1)
    else:
        stored = rdf.values(f"{GEOMETRIC_SLICE}1", (None, geometry.n_bins))[None, :n_views]
        if stored.shape[1] < n_views:
            raise rdf.error(f"has geometric factors for {stored.shape[1]} views, not {n_views}. Export it again.")
    return _GeometricFactors(geometry, _efficiencies(rdf, stored * _GEOMETRIC_UNIT))


def _efficiencies(rdf: RdfFile, corrections: NDArray[Any]) -> NDArray[np.float32]:
    """A correction of 0 discards the data, as an efficiency of 0 does."""
    usable = corrections > 0
    if not usable.any() or corrections[usable].min() < 1e-9 or corrections.max() > 1e9:
        raise rdf.error("holds norm factors that are all zero, or beyond belief. Export it again.")
    return np.divide(1, corrections, out=np.zeros(corrections.shape, np.float32), where=usable, casting="unsafe")
