"""The mMR's own sinograms, where they are not compressed: prompts and then delayeds, at span 1 or 11."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.raw.siemens.buckets import N_BUCKETS, crystal_singles
from sparsepet_clinical.raw.siemens.keys import check_sampling, check_scanner, check_still_bed
from sparsepet_clinical.raw.study_keys import scan_info
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.geometry import GEOMETRIES, SinogramGeometry
from sparsepet_clinical.tomography.scanner import MMR

_BY_SPAN = {1: GEOMETRIES["mmr-span1"], 11: GEOMETRIES["mmr"]}
_CORRECTION_KEYS = (
    "applied corrections",
    "method of attenuation correction",
    "method of scatter correction",
    "method of random correction",
    "decay correction",
)
_TOTAL_KEYS = ("total prompts", "total randoms")


def payload_bytes(header: Header) -> int:
    """How long the data must be. A header of anything that is not read is refused."""
    check_scanner(header, "a sinogram")
    if header.word("compression") not in ("", "off"):
        raise header.error(
            "is compressed with Siemens' own codec, which is not public. Export the scan as list mode, "
            "or decompress the sinogram with Siemens' intfcompr."
        )
    n_each = math.prod(_geometry(header).shape) * _dtype(header).itemsize
    n_types = _n_types(header)
    for index in range(n_types):
        if (found := header.count(f"data offset in bytes[{index + 1}]", index * n_each)) != index * n_each:
            raise header.error(
                f"puts sinogram {index + 1} at byte {found:,} and not at {index * n_each:,}, so it is "
                "compressed or damaged. Export the scan as list mode."
            )
    return n_types * n_each


def check_sinogram(header: Header) -> None:
    """Refuse all that the header and the length of its data show to be wrong."""
    n_bytes = payload_bytes(header)
    for key in _CORRECTION_KEYS:
        if header.word(key).strip("{}") not in ("", "none"):
            raise header.error(f"holds data that is already corrected (see '{key}'). OSEM needs the raw prompts.")
    if header.word("PET data type") not in ("", "emission"):
        raise header.error("holds no emission data. Export the emission scan.")
    if header.count("total number of data sets", 1) > 1:
        raise header.error("holds several frames, gates or beds. Export each as a sinogram of its own.")
    check_still_bed(header)
    _singles(header)
    _recorded_share(header)
    header.check_size(n_bytes)


def read_sinogram(header: Header) -> Acquisition:
    """The prompts at span 11. Span 1 also tells each crystal's counts."""
    from sparsepet_clinical.tomography.corrections.randoms import fit_crystal_randoms, with_delayeds

    check_sinogram(header)
    stored, geometry, info = _geometry(header), _BY_SPAN[11], scan_info(header)
    prompts, prompt_fans = _summed(header, 0, into=geometry)
    if not prompts.any():
        raise InputError(f"{header.data_path.name} holds no prompts.")
    scan = Acquisition(
        geometry=geometry,
        prompts=prompts,
        crystal_counts=prompt_fans,
        singles_hz=_singles(header),
        info=replace(info, kept_fraction=info.kept_fraction * _recorded_share(header)),
    )
    if _n_types(header) == 1:
        return scan
    delayeds, fans = _summed(header, 1, into=geometry)
    if not delayeds.any():
        return scan
    if prompt_fans is None or fans is None:
        return with_delayeds(scan, delayeds)
    return replace(scan, crystal_counts=prompt_fans + fans, crystal_randoms=fit_crystal_randoms(stored, fans))


def _summed(
    header: Header, index: int, into: SinogramGeometry
) -> tuple[NDArray[np.float32], NDArray[np.float64] | None]:
    """One of the file's sinograms, read a plane at a time; and at span 1 the (ring, crystal) sums of its fans."""
    stored, name = _geometry(header), header.data_path.name
    sinogram, counts = np.zeros(into.shape, np.float32), np.empty(stored.shape[1:], np.float32)
    plane = np.empty(stored.shape[1:], _dtype(header))
    by_ring = None if stored is into else np.zeros((2, MMR.n_rings, *plane.shape), np.float32)
    rings = (ends[stored.first_pairs] for ends in stored.ring_pairs[1:])
    with header.payload.open() as file:
        file.seek(index * stored.n_planes * plane.nbytes)
        for first, second in zip(*rings, strict=True):
            plane = np.frombuffer(file.read(plane.nbytes), plane.dtype).reshape(plane.shape)
            if not 0 <= plane.min() <= (highest := plane.max()) < np.iinfo(np.int32).max:
                raise InputError(
                    f"{name} holds negative or undefined counts. Export it again, with nothing subtracted."
                )
            if highest:
                counts[...] = plane
                sinogram[into.plane_of_rings[first, second]] += counts
                if by_ring is not None:
                    by_ring[0, first] += counts
                    by_ring[1, second] += counts
    found, promised = sinogram.sum(dtype=float), header.number(_TOTAL_KEYS[index])
    if promised and abs(found - promised) > 0.01 * promised:
        raise InputError(
            f"{name} holds {found:,.0f} counts where its header gives '{_TOTAL_KEYS[index]}' as {promised:,.0f}. "
            "It is damaged, or the header belongs to another file."
        )
    if by_ring is None:
        return sinogram, None
    fans = np.zeros((MMR.n_rings, MMR.n_crystals))
    for crystals, planes in zip(stored.crystal_pairs(), by_ring, strict=True):
        fans += [np.bincount(crystals.ravel(), lines.ravel(), MMR.n_crystals) for lines in planes]
    return sinogram, fans


def _geometry(header: Header) -> SinogramGeometry:
    if (geometry := _BY_SPAN.get(span := header.count("axial compression"))) is None:
        raise header.error(f"has a span of {span}, but only 1 and 11 are read. Export the scan as list mode.")
    check_sampling(header, "data", {f"matrix size [{axis}]": geometry.shape[-axis] for axis in (1, 2, 3)})
    return geometry


def _dtype(header: Header) -> np.dtype[Any]:
    return header.dtype if header.get("imagedata byte order") else header.dtype.newbyteorder("<")


def _n_types(header: Header) -> int:
    n_types = header.count("number of scan data types", 1)
    types = [header.word(f"scan data type description[{index}]") for index in (1, 2)]
    if types[0] != "prompts" or not (n_types == 1 or (n_types == 2 and types[1].startswith(("random", "delayed")))):
        raise header.error("does not hold prompts and then randoms. Export the two apart, and not as net trues.")
    return n_types


def _singles(header: Header) -> NDArray[np.float64] | None:
    rates = [header.number(f"bucket singles rate[{bucket + 1}]") for bucket in range(N_BUCKETS)]
    if not any(rates):
        return None
    if any(rate is None or rate < 0 for rate in rates):
        raise header.error(f"lacks the singles rates of some of its {N_BUCKETS} buckets. Export it again.")
    return crystal_singles(np.array(rates, float))


def _recorded_share(header: Header) -> float:
    """Both keys are 1 where no event was lost, so a value above 1 can only be the correction for a loss."""
    losses = [header.number(f"{stage} loss fraction") or 1.0 for stage in ("GIM", "PDR")]
    if not all(0.01 < loss < 100 for loss in losses):
        raise header.error("gives a GIM or PDR loss fraction that no scan can have. Export it again.")
    return math.prod(min(loss, 1 / loss) for loss in losses)
