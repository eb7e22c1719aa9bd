"""The inner loops over PETSIRD's events and pairs of detection bins."""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.compiled import compiled

MAX_VARINT_BYTES = 5


@compiled
def decode_varints(data: bytes, at: int, values: NDArray[np.int64]) -> int:
    """Fill `values` with numbers of 7 bits a byte. Returns where they end, or -1 if they are too long or too few."""
    for index in range(len(values)):
        value = shift = 0
        while True:
            if at == len(data) or shift == 7 * MAX_VARINT_BYTES:
                return -1
            byte = data[at]
            at += 1
            value |= (byte & 127) << shift
            if byte < 128:
                break
            shift += 7
        values[index] = value
    return at


@compiled
def _address(
    first: NDArray[np.int32],
    i: int,
    second: NDArray[np.int32],
    j: int,
    lines: NDArray[np.int32],
    planes: NDArray[np.int32],
) -> int:
    """The flat bin between two detection bins' (ring, crystal), or -1. A ring of -1 is a bin that is left out."""
    if first[i, 0] < 0 or second[j, 0] < 0:
        return -1
    line = lines[first[i, 1], second[j, 1]]
    start = planes[line & 1, first[i, 0], second[j, 0]]
    return -1 if line < 0 or start < 0 else start + (line >> 1)


@compiled
def add_events(
    values: NDArray[np.int64],
    first: NDArray[np.int32],
    second: NDArray[np.int32],
    lines: NDArray[np.int32],
    planes: NDArray[np.int32],
    sinogram: NDArray[np.float32],
    fans: NDArray[np.float64],
) -> bool:
    """Count each (bin, bin, time of flight) on its crystals, and in `sinogram` unless that is empty.

    It spoils `values`, and returns whether all their bins exist.
    """
    n_found = 0
    for event in range(0, len(values), 3):
        i, j = values[event], values[event + 1]
        if i >= len(first) or j >= len(second):
            return False
        values[n_found] = _address(first, i, second, j, lines, planes)
        if values[n_found] >= 0:
            fans[first[i, 0], first[i, 1]] += 1
            fans[second[j, 0], second[j, 1]] += 1
            n_found += 1
    # In a loop of their own, these scattered additions wait for memory together.
    for event in range(n_found if len(sinogram) else 0):
        sinogram[values[event]] += 1
    return True


@compiled
def add_pairs(
    weights: NDArray[np.float32],
    first: NDArray[np.int32],
    second: NDArray[np.int32],
    lines: NDArray[np.int32],
    planes: NDArray[np.int32],
    sinogram: NDArray[np.float32],
) -> None:
    """Add the weight of each (first, second) pair of detection bins to its line."""
    for i in range(len(first)):
        for j in range(len(second)):
            address = _address(first, i, second, j, lines, planes)
            if address >= 0:
                sinogram[address] += weights[i, j]
