"""The compiled loops over a list's events, whose low 30 bits are span-1 bin addresses."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.compiled import compiled
from sparsepet_clinical.raw.siemens.tags import Words
from sparsepet_clinical.tomography.geometry import GEOMETRIES
from sparsepet_clinical.tomography.scanner import MMR

Table = NDArray[np.uint16]

# Unsigned constants let the compiler divide by multiplying, and index without testing for a sign.
_N_PLANES, _PLANE_SIZE = np.uint64(4084), np.uint64(252 * 344)
_ADDRESS, _KIND_SHIFT, _ONE = np.uint64((1 << 30) - 1), np.uint64(30), np.uint64(1)


@cache
def address_tables() -> tuple[Table, Table]:
    """By span-1 plane, where its two rings begin in (ring, crystal) and its span-11 plane; by line, its crystals."""
    geometry = GEOMETRIES["mmr-span1"]
    _, first, second = geometry.ring_pairs
    planes = first * MMR.n_crystals, second * MMR.n_crystals, GEOMETRIES["mmr"].plane_of_rings[first, second]
    lines = np.stack(geometry.crystal_pairs(), axis=-1).reshape(-1, 2)
    return np.stack(planes, axis=-1).astype(np.uint16), lines.astype(np.uint16)


@compiled
def decode(words: Words, planes: Table, lines: Table, fans: Words, bins: Words) -> int:
    """Add each event to `fans`, (delayed or prompt, flat crystal), and list the prompts' span-11 `bins`.

    Returns the number of prompts, or -1 at an address outside the sinogram.
    """
    n_prompts = np.uint64(0)
    for word in words:
        kind = np.uint64(word) >> _KIND_SHIFT
        if kind > _ONE:
            continue
        address = np.uint64(word) & _ADDRESS
        plane = address // _PLANE_SIZE
        if plane >= _N_PLANES:
            return -1
        line = address - plane * _PLANE_SIZE
        fans[kind, planes[plane, 0] + lines[line, 0]] += 1
        fans[kind, planes[plane, 1] + lines[line, 1]] += 1
        # A delayed's bin is written too, and then overwritten: a branch here could not be predicted.
        bins[n_prompts] = planes[plane, 2] * _PLANE_SIZE + line
        n_prompts += kind
    return int(np.int64(n_prompts))


@compiled
def add_counts(bins: Words, sinogram: NDArray[np.float32]) -> None:
    """A loop that does nothing else has many cache misses in flight at once."""
    for index in bins:
        sinogram[index] += np.float32(1)


@compiled
def on_present(words: Words, planes: Table, lines: Table, present: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which words are events between two of the flat `present` crystals."""
    found = np.zeros(len(words), np.bool_)
    for index, word in enumerate(words):
        address = np.uint64(word) & _ADDRESS
        plane = address // _PLANE_SIZE
        if np.uint64(word) >> _KIND_SHIFT <= _ONE and plane < _N_PLANES:
            line = address - plane * _PLANE_SIZE
            found[index] = present[planes[plane, 0] + lines[line, 0]] & present[planes[plane, 1] + lines[line, 1]]
    return found
