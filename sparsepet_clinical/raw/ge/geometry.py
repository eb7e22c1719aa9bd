"""The scanner that an RDF header describes, and GE's order of planes."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.tomography.geometry import GEOMETRIES, MAX_CRYSTALS, SinogramGeometry, spanned_segments
from sparsepet_clinical.tomography.scanner import Scanner, known_scanner

if TYPE_CHECKING:
    from sparsepet_clinical.raw.ge.file import RdfFile

# A list record has 6 bits for the ring and 10 for the crystal.
_MAX_LIST_SIZE = (64, 1024)
_MAX_SIZE = (256, MAX_CRYSTALS)
# A list's header does not say how wide its sinogram is. By crystals a ring: the Signa and the Discovery MI.
_LIST_BINS = {448: 357, 544: 415}
# A header may round a built-in scanner's measures differently: the Signa's 250.4 mm are 45 rings of 5.56 mm.
_SAME_LENGTH, _SAME_ANGLE_DEG = 0.002, 0.02


def read_geometry(rdf: "RdfFile", bins_key: str, *, is_list: bool) -> SinogramGeometry:
    scanner = _scanner(rdf, _MAX_LIST_SIZE if is_list else _MAX_SIZE)
    built_in = [geometry.n_bins for geometry in GEOMETRIES.values() if geometry.scanner == scanner]
    usual = built_in[0] if built_in else _LIST_BINS.get(scanner.n_crystals)
    n_bins = usual if is_list and usual else rdf.integer(bins_key)
    if n_bins % 2 == 0:
        raise rdf.error(f"gives {n_bins} radial bins in {bins_key}, but GE's sinograms have an odd number.")
    return SinogramGeometry(scanner, spanned_segments(2, scanner.n_rings - 1), scanner.n_crystals // 2, n_bins)


def _scanner(rdf: "RdfFile", limits: tuple[int, int]) -> Scanner:
    """The header's own values, or a built-in scanner's where it has that name and they agree."""
    levels = ("CrystalsPerBlock", "BlocksPerModule", "ModulesPerSystem")
    axial, radial = ([rdf.integer(f"SystemGeometry/{axis}{level}") for level in levels] for axis in ("axial", "radial"))
    n_rings, n_crystals = math.prod(axial), math.prod(radial)
    if min(axial + radial) < 1 or not (2 <= n_rings <= limits[0] and n_crystals <= limits[1]):
        raise rdf.error(
            f"describes {n_rings} rings of {n_crystals} crystals; it may have 2 to {limits[0]} of up to {limits[1]}."
        )
    radius_mm = rdf.number("SystemGeometry/effectiveRingDiameter") / 2
    pitch_mm = rdf.number("SystemGeometry/detectorAxialSize") / n_rings
    tilt_deg = rdf.number("SystemGeometry/transaxial_crystal_0_offset")
    if not (10 <= radius_mm <= 1000 and 0.1 <= pitch_mm <= 100 and abs(tilt_deg) <= 360):
        raise rdf.error(
            f"describes a radius of {radius_mm:g} mm, rings {pitch_mm:g} mm apart and a tilt of {tilt_deg:g} degrees, "
            "which no scanner has. Export it again."
        )
    name = rdf.text("ExamData/scannerDesc") or "unnamed GE scanner"
    stated: dict[str, Any] = {"n_rings": n_rings, "n_crystals": n_crystals, "block": (axial[0], radial[0])}
    known = known_scanner(name)
    if known is None or known.n_crystals != n_crystals or known.virtual_crystals:
        return Scanner(name=name, inner_radius_mm=radius_mm, ring_pitch_mm=pitch_mm, view_offset_deg=tilt_deg, **stated)
    if not math.isclose(radius_mm, known.radius_mm, rel_tol=_SAME_LENGTH):
        stated["inner_radius_mm"] = radius_mm - known.depth_of_interaction_mm
    if not math.isclose(pitch_mm, known.ring_pitch_mm, rel_tol=_SAME_LENGTH):
        stated["ring_pitch_mm"] = pitch_mm
    if abs(tilt_deg - known.view_offset_deg) > _SAME_ANGLE_DEG:
        stated["view_offset_deg"] = tilt_deg
    return replace(known, **stated)


def stored_planes(geometry: SinogramGeometry) -> NDArray[np.intp]:
    """For each of the geometry's `ring_pairs`, the plane in which GE stores it. GE's segments run 0, +1, -1, ..."""
    segments = spanned_segments(2, geometry.scanner.n_rings - 1)
    in_order = tuple(sorted(segments, key=lambda segment: (segment.nearest, -segment.lowest)))
    pairs = geometry.ring_pairs
    return replace(geometry, segments=in_order).plane_of_rings[pairs.first, pairs.second]
