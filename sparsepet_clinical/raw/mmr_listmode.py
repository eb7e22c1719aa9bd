"""Siemens mMR list mode: 32-bit PETLINK words, whose events are span-1 bin addresses."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.raw.mmr_norm import read_norm
from sparsepet_clinical.raw.record import recorded_layout
from sparsepet_clinical.raw.study_keys import scan_info
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.geometry import GEOMETRIES
from sparsepet_clinical.tomography.scanner import MMR, known_scanner

WORD_COUNT_KEY = "total listmode word counts"

_ADDRESSES, _SINOGRAM = GEOMETRIES["mmr-span1"], GEOMETRIES["mmr"]
_PLANE_SIZE = _ADDRESSES.n_views * _ADDRESSES.n_bins
_SAMPLING = {
    "number of rings": MMR.n_rings,
    "number of projections": _ADDRESSES.n_bins,
    "number of views": _ADDRESSES.n_views,
    "axial compression": 1,
    "maximum ring difference": 60,
}
_CHUNK_WORDS = 1 << 20
_PROMPT_BIT, _TAG_BIT = 1 << 30, 1 << 31


def check_listmode(header: Header) -> None:
    """Refuse a list that is not the mMR's, or whose file is not as long as its header says."""
    system = header.get("originating system") or "2008"
    if known_scanner(system) != MMR:
        raise header.error(f"is list mode from the unknown scanner {system[:40]!r}; only the mMR's (2008) is read.")
    if (n_bits := header.count("LM event and tag words format (bits)")) != 32:
        raise header.error(f"describes {n_bits}-bit list mode. Acquire or export it in the 32-bit format.")
    for key, expected in _SAMPLING.items():
        if (found := header.count(key)) != expected:
            raise header.error(f"gives '{key}' as {found}, but mMR list mode has {expected}.")
    header.check_size(4 * header.count(WORD_COUNT_KEY))


def word_chunks(header: Header) -> Iterator[NDArray[np.uint32]]:
    """The list's words, a few million at a time."""
    check_listmode(header)
    with header.data_path.open("rb") as file:
        file.seek(header.data_offset)
        while chunk := file.read(4 * _CHUNK_WORDS):
            yield np.frombuffer(chunk, "<u4")


def is_event(words: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """Which words are prompts or delayeds, and not tags."""
    return words < _TAG_BIT


def event_crystals(events: NDArray[np.uint32], header: Header) -> list[NDArray[np.intp]]:
    """Each event's first and second crystal, as flat indices into (ring, crystal)."""
    planes, lines = np.divmod(events & (_PROMPT_BIT - 1), _PLANE_SIZE)
    if planes.max(initial=0) >= _ADDRESSES.n_planes:
        raise InputError(f"{header.data_path.name} holds events outside the sinogram: it is damaged or not list mode.")
    ends = zip(_ADDRESSES.ring_pairs[1:], _ADDRESSES.crystal_pairs(), strict=True)
    return [(rings * MMR.n_crystals).take(planes) + crystals.take(lines) for rings, crystals in ends]


def read_listmode(header: Header, norm: Header | None) -> Acquisition:
    """The prompts at span 11, with the norm as their factors."""
    span11_starts = _SINOGRAM.plane_of_rings[_ADDRESSES.ring_pairs[1:]] * _PLANE_SIZE
    counts = np.zeros(math.prod(_SINOGRAM.shape), np.float32)
    crystal_counts = np.zeros(MMR.n_rings * MMR.n_crystals)
    last_ms = 0
    for words in word_chunks(header):
        events = words[is_event(words)]
        for crystals in event_crystals(events, header):
            crystal_counts += np.bincount(crystals, minlength=crystal_counts.size)
        planes, lines = np.divmod(events[events >= _PROMPT_BIT] - _PROMPT_BIT, _PLANE_SIZE)
        np.add.at(counts, span11_starts.take(planes) + lines, np.float32(1))
        last_ms = max(last_ms, int((words[words >> 29 == 0b100] - _TAG_BIT).max(initial=0)))

    info = scan_info(header)
    if info.duration_s and last_ms / 1000 < 0.9 * info.duration_s - 2:
        raise InputError(
            f"{header.data_path.name} ends after {last_ms / 1000:.1f} s but its header promises "
            f"{info.duration_s:g} s. The export was probably cut short; export it again."
        )
    if not counts.any():
        raise InputError(f"{header.data_path.name} holds no prompts.")
    return Acquisition(
        geometry=_SINOGRAM,
        prompts=counts.reshape(_SINOGRAM.shape),
        factors=None if norm is None else read_norm(norm),
        layout=recorded_layout(header, MMR),
        crystal_counts=crystal_counts.reshape(MMR.n_rings, -1),
        corrections=() if norm is None else ("NORM",),
        info=info,
    )
