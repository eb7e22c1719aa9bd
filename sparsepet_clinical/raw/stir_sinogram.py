"""STIR's projection data: a `.hs` header and its `.s` file."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.raw.interfile import Header, write_header
from sparsepet_clinical.raw.stir_geometry import geometry_lines, read_geometry, views_before_planes
from sparsepet_clinical.tomography.geometry import SinogramGeometry


def check_sinogram(header: Header, like: SinogramGeometry | None = None) -> SinogramGeometry:
    """The header's geometry, once it agrees with the file's size and with the geometry `like`."""
    geometry = read_geometry(header)
    header.check_size(math.prod(geometry.shape) * header.dtype.itemsize)
    if like is not None and _sampling(geometry) != _sampling(like):
        raise header.error(
            f"has another scanner or sampling ({geometry.scanner.name}, {geometry.shape}) "
            f"than the prompts ({like.scanner.name}, {like.shape})."
        )
    return geometry


def _sampling(geometry: SinogramGeometry) -> tuple[object, ...]:
    scanner = geometry.scanner
    measures = (scanner.radius_mm, scanner.ring_pitch_mm, geometry.bin_mm, scanner.view_offset_deg)
    rounded = [round(measure, 2) for measure in measures]
    return geometry.shape, sorted(geometry.segments), geometry.arc_corrected, scanner.n_crystals, rounded


def read_sinogram(header: Header, like: SinogramGeometry) -> NDArray[np.float32]:
    """(plane, view, bin), with the segments in the order of `like`."""
    stored = check_sinogram(header, like)
    _, n_views, n_bins = stored.shape
    flat = header.map_data(math.prod(stored.shape))
    sinogram = np.empty(like.shape, np.float32)
    targets = dict(zip(like.segments, like.segment_planes, strict=True))
    for segment, planes in zip(stored.segments, stored.segment_planes, strict=True):
        values = flat[planes.start * n_views * n_bins : planes.stop * n_views * n_bins]
        if views_before_planes(header):
            sinogram[targets[segment]] = values.reshape(n_views, -1, n_bins).swapaxes(0, 1)
        else:
            sinogram[targets[segment]] = values.reshape(-1, n_views, n_bins)
    if (scale := header.number("image scaling factor[1]")) not in (None, 1):
        sinogram *= scale
    return sinogram


def write_sinogram(
    path: Path, geometry: SinogramGeometry, sinogram: NDArray[np.float32], lines: Sequence[str] = ()
) -> None:
    """Write the header `path`, with any further `lines`, and the data beside it."""
    data_path = path.with_suffix(".s")
    with data_path.open("wb") as file:
        for _, planes in sorted(zip(geometry.segments, geometry.segment_planes, strict=True)):
            file.write(np.ascontiguousarray(sinogram[planes], "<f4").data)
    write_header(path, data_path.name, [*geometry_lines(geometry), *lines])
