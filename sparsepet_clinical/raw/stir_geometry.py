"""The keys of a STIR header that describe the scanner and the sinogram."""

from dataclasses import replace
from typing import Any

from sparsepet_clinical.raw.interfile import Header, header_lines
from sparsepet_clinical.tomography.geometry import Segment, SinogramGeometry
from sparsepet_clinical.tomography.scanner import Scanner, known_scanner

# A field of `Scanner`: its key, and the field's units in one of the key's.
_MEASURES = {
    "inner_radius_mm": ("Inner ring diameter (cm)", 5),
    "depth_of_interaction_mm": ("Average depth of interaction (cm)", 10),
    "ring_pitch_mm": ("Distance between rings (cm)", 10),
    "arc_bin_mm": ("Default bin size (cm)", 10),
    "view_offset_deg": ("View offset (degrees)", 1),
}
_COUNTS = {"n_rings": "Number of rings", "n_crystals": "Number of detectors per ring"}
_BLOCK_KEYS = [f"Number of crystals per block in {axis} direction" for axis in ("axial", "transaxial")]
_REQUIRED = _COUNTS | {field: _MEASURES[field][0] for field in ("inner_radius_mm", "ring_pitch_mm")}
_ARC_CORRECTED = {"arccorrection", "arccorrected"}
_RING_DIFFERENCE_KEYS = [f"{end} ring difference per segment" for end in ("minimum", "maximum")]


def _scanner(header: Header, arc_corrected: bool) -> Scanner:
    """The header's own values, and for a built-in scanner ours where it gives none."""
    if header.word("Scanner geometry (BlocksOnCylindrical/Cylindrical/Generic)") not in ("", "cylindrical"):
        raise header.error("describes a scanner that is not cylindrical, which is not supported.")
    name = header.get("originating system", "Scanner type") or "unnamed scanner"
    stated: dict[str, Any] = {field: header.count(key) for field, key in _COUNTS.items() if header.get(key)}
    for field, (key, scale) in _MEASURES.items():
        if (value := header.number(key)) is not None:
            stated[field] = round(value * scale, 6)
    if arc_corrected and (bin_cm := header.number("effective central bin size (cm)")):
        stated["arc_bin_mm"] = round(bin_cm * 10, 6)
    if not stated.get("arc_bin_mm", 0) > 0:
        stated.pop("arc_bin_mm", None)

    known = known_scanner(name)
    if known is None:
        if missing := [f"'{key}'" for field, key in _REQUIRED.items() if field not in stated]:
            raise header.error(f"is from the unknown scanner {name[:40]!r} and lacks {', '.join(missing)}.")
        axial, transaxial = (max(int(header.number(key) or 1), 1) for key in _BLOCK_KEYS)
        scanner = Scanner(name=name, block=(axial, transaxial), **stated)
    else:
        scanner = replace(known, **stated)
        if (scanner.n_crystals, scanner.inner_radius_mm) != (known.n_crystals, known.inner_radius_mm):
            scanner = replace(scanner, protocol=None, virtual_crystals=False)
    for field, key in _REQUIRED.items():
        if getattr(scanner, field) <= 0:
            raise header.error(f"gives '{key}' as {header.get(key)}, but it must be above 0.")
    if scanner.depth_of_interaction_mm < 0:
        raise header.error("gives a negative depth of interaction.")
    return scanner


def views_before_planes(header: Header) -> bool:
    """Whether a segment is stored as (view, plane, bin) and not as (plane, view, bin)."""
    labels = [header.word(f"matrix axis label [{axis}]") for axis in (1, 2, 3, 4)]
    if labels[::3] != ["tangentialcoordinate", "segment"] or sorted(labels[1:3]) != [
        "axialcoordinate",
        "view",
    ]:
        raise header.error("does not label its axes tangential coordinate, axial coordinate, view and segment.")
    return labels[2] == "view"


def read_geometry(header: Header) -> SinogramGeometry:
    if header.count("matrix size [5]", 1) > 1:
        raise header.error("holds time-of-flight bins, which are not supported. Sum them first, as STIR's SSRB does.")
    if header.count("number of time frames", 1) > 1:
        raise header.error("holds several time frames. Write each to a file of its own.")
    applied = set(header.word("applied corrections").strip("{}").split(",")) - {""}
    if not header.get("applied corrections"):
        raise header.error("has no 'applied corrections'. Add it, as {None} or as {arc correction}.")
    arc_corrected = bool(applied & _ARC_CORRECTED)
    if others := applied - _ARC_CORRECTED - {"none", "noarccorrection"}:
        raise header.error(f"holds data that is already corrected ({min(others)[:40]!r}). OSEM needs the raw prompts.")
    view_axis, plane_axis = (3, 2) if views_before_planes(header) else (2, 3)
    lowest, highest = map(header.integers, _RING_DIFFERENCE_KEYS)
    n_planes = header.integers(f"matrix size [{plane_axis}]")
    if not len(lowest) == len(highest) == len(n_planes) == header.count("matrix size [4]"):
        raise header.error("lists ring differences or axial sizes for another number of segments than it states.")
    geometry = SinogramGeometry(
        _scanner(header, arc_corrected),
        tuple(map(Segment, lowest, highest)),
        header.count(f"matrix size [{view_axis}]"),
        header.count("matrix size [1]"),
        arc_corrected,
    )
    for segment, found in zip(geometry.segments, n_planes, strict=True):
        if found != (expected := segment.n_planes(geometry.scanner.n_rings)):
            raise header.error(
                f"gives {found} planes for ring differences {segment.lowest} to {segment.highest}, "
                f"but {geometry.scanner.n_rings} rings make {expected}."
            )
    return geometry


def geometry_lines(geometry: SinogramGeometry) -> list[str]:
    """The header lines for segments in rising order, each stored as (plane, view, bin)."""
    scanner, segments = geometry.scanner, sorted(geometry.segments)
    entries: dict[str, object] = {
        "originating system": scanner.name,
        "!PET data type": "Emission",
        "applied corrections": ["arc correction" if geometry.arc_corrected else "None"],
        "number of dimensions": 4,
    }
    axes = {
        "tangential coordinate": geometry.n_bins,
        "view": geometry.n_views,
        "axial coordinate": [segment.n_planes(scanner.n_rings) for segment in segments],
        "segment": len(segments),
    }
    for axis, (label, size) in enumerate(axes.items(), start=1):
        entries |= {f"matrix axis label [{axis}]": label, f"!matrix size [{axis}]": size}
    entries |= zip(_RING_DIFFERENCE_KEYS, map(list, zip(*segments, strict=True)), strict=True)
    entries |= {"Scanner parameters": "", "Scanner type": scanner.name}
    entries |= {key: getattr(scanner, field) for field, key in _COUNTS.items()}
    for field, (key, scale) in _MEASURES.items():
        value = getattr(scanner, field)
        entries[key] = round((geometry.bin_mm if value is None else value) / scale, 9)
    entries |= zip(_BLOCK_KEYS, scanner.block, strict=True)
    entries |= {
        "Maximum number of non-arc-corrected bins": geometry.n_bins,
        "End scanner parameters": "",
        "effective central bin size (cm)": round(geometry.bin_mm / 10, 9),
    }
    return header_lines(entries)
