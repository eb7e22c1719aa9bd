"""The mMR's normalisation file."""

import math
from datetime import datetime
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.raw.siemens.buckets import bucket_singles
from sparsepet_clinical.raw.siemens.keys import check_scanner
from sparsepet_clinical.raw.study_keys import moment_of
from sparsepet_clinical.tomography.geometry import GEOMETRIES, SinogramGeometry
from sparsepet_clinical.tomography.norm import Norm
from sparsepet_clinical.tomography.scanner import MMR

Part = NDArray[np.float32]

NORM_BYTES = 323_404
# The file's first six components: geometric, crystal interference, crystal efficiency, axial and two of dead time.
_SHAPES = ((127, 344), (344, 9), (64, 504), (837,), (64, 1), (64, 1))
_SPAN_11 = GEOMETRIES["mmr"]
# The mMR loses about a tenth at clinical rates. Outside this range the parameters or the rates are not real.
_LIVE_RANGE = (0.05, 1.001)


def check_norm(header: Header) -> datetime | None:
    """Refuse a norm that is not the mMR's or is not whole, and return when it was acquired."""
    check_scanner(header, "a norm")
    header.check_size(NORM_BYTES)
    _quantification(header)
    return moment_of(header, "study") or moment_of(header, "calibration")


def read_norm(header: Header) -> Norm:
    acquired = check_norm(header)
    values = np.array(header.map_data(NORM_BYTES // 4, np.dtype("<f4")))
    *parts, _ = np.split(values, np.cumsum([math.prod(shape) for shape in _SHAPES]))
    radial, interference, crystals, axial, paralysing, other = map(np.reshape, parts, _SHAPES)
    if not all(np.isfinite(part).all() for part in parts) or any(p.min() < 0 or not p.any() for p in parts[:4]):
        raise header.error("describes a norm with negative, NaN or all-zero components. Export it again.")
    if axial.min() < 1e-3 or max(part.max() for part in parts[:4]) > 1e3:
        raise header.error("describes a norm whose factors are far from 1, so it is damaged. Export it again.")
    return Norm(
        scanner=MMR,
        # The file counts crystals one lower than the sinogram does, and holds values near 1 at the gaps.
        crystals=np.roll(crystals, 1, axis=1) * MMR.real_crystals,
        geometric=partial(_geometric, radial, interference, axial),
        live_share=partial(_live_share, paralysing, other),
        acquired=acquired,
        quantification=_quantification(header),
    )


def _quantification(header: Header) -> float | None:
    factor = header.number("scanner quantification factor (Bq*s/ECAT counts)")
    return factor if factor and factor > 0 else None


def _geometric(radial: Part, interference: Part, axial: Part, geometry: SinogramGeometry) -> Part:
    pairs = geometry.ring_pairs
    stored = _SPAN_11.plane_of_rings[pairs.first, pairs.second]
    if geometry.shape[1:] != _SPAN_11.shape[1:] or geometry.arc_corrected or stored.min() < 0:
        raise InputError(
            "The mMR's norm is for 252 views of 344 bins with no arc correction, and ring differences up to 60. "
            "Bin the scan in that way, or supply its factors as a sinogram."
        )
    per_plane = np.bincount(pairs.plane, 1 / axial[stored]) / geometry.pairs_per_plane
    profiles = (radial[geometry.ring_sums] * per_plane[:, None]).astype(np.float32)
    return profiles[:, None] * interference.T[np.arange(geometry.n_views) % 9]


def _live_share(paralysing: Part, other: Part, singles_hz: NDArray[np.float64]) -> NDArray[np.float64]:
    """The model is for a block, which is half a bucket. The paralysing parameter is negative in the file."""
    block_hz = bucket_singles(singles_hz) / 2
    with np.errstate(all="ignore"):
        idle = 1 / (1 + block_hz * other)
        live = np.exp(block_hz * paralysing * idle) * idle
    if not ((live > _LIVE_RANGE[0]) & (live < _LIVE_RANGE[1])).all():
        raise InputError(
            "The norm's dead-time parameters and the scan's singles give no possible dead time. Export both again."
        )
    return live
