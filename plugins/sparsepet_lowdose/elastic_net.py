"""The non-negative elastic net of equation 1, solved exactly by an active set.

A solution has a few dozen atoms, so most steps look only at a short list of candidates, and a pass over
every atom either renews that list or proves the optimum. Indices are unsigned so that the loops vectorise.
"""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.api import compiled
from sparsepet_lowdose.smallest import keep_smallest

LANES = 32
"""Dot products run over a multiple of this many values, so `atoms` needs as many spare ones at its end."""

_SHORT_LIST = 48
_MAX_ACTIVE = 300
_MAX_STEPS = 3000


@compiled
def _dot(atoms: NDArray[np.float32], start: int, vector: NDArray[np.float32]) -> np.float32:
    total = np.float32(0)
    for i in range(np.uint64(vector.size)):
        total += atoms[np.uint64(start) + np.uint64(i)] * vector[i]
    return total


@compiled
def _factorise(gram: NDArray[np.float64], lower: NDArray[np.float64], first: int, n_active: int) -> None:
    """Renew the Cholesky factor from row `first` on. Its diagonal holds reciprocals."""
    for row in range(np.uint64(first), np.uint64(n_active)):
        for column in range(np.uint64(row) + np.uint64(1)):
            total = gram[row, column]
            for i in range(column):
                total -= lower[row, i] * lower[column, i]
            if column < row:
                lower[row, column] = total * lower[column, column]
            else:
                lower[row, row] = 1 / np.sqrt(max(total, 1e-9))


@compiled
def _substitute(
    lower: NDArray[np.float64], right: NDArray[np.float64], solution: NDArray[np.float64], n_active: int
) -> None:
    for row in range(np.uint64(n_active)):
        total = right[row]
        for i in range(row):
            total -= lower[row, i] * solution[i]
        solution[row] = total * lower[row, row]
    for row in range(n_active - 1, -1, -1):
        value = solution[row] * lower[row, row]
        solution[row] = value
        for i in range(np.uint64(row)):
            solution[i] -= lower[np.uint64(row), i] * value


@compiled
def solve(
    atoms: NDArray[np.float32],
    starts: NDArray[np.int32],
    signal: NDArray[np.float32],
    lambda_1: float,
    lambda_2: float,
    tolerance: float,
) -> tuple[NDArray[np.int32], NDArray[np.float64], float]:
    """Code `signal` with the atoms `atoms[start : start + signal.size]`.

    Returns which of `starts` are used, their weights, and the squared residual. It stops when no gradient
    exceeds `tolerance` times the signal's energy.
    """
    n_atoms, length = starts.size, signal.size
    padded = (length + LANES - 1) // LANES * LANES
    target, residual, newest = np.zeros(padded, np.float32), np.zeros(padded, np.float32), np.zeros(padded, np.float32)
    for i in range(length):
        target[i] = residual[i] = signal[i]
    threshold = lambda_1 / 2 + tolerance * _dot(target, 0, target)
    room = min(n_atoms, _MAX_ACTIVE)
    gram, lower = np.empty((room, room)), np.empty((room, room))
    right, weights, trial = np.empty(room), np.empty(room), np.empty(room)
    active, in_use = np.empty(room, np.int32), np.zeros(n_atoms, np.int32)
    listed, costs = np.empty(n_atoms, np.int32), np.empty(n_atoms, np.float32)
    n_active = n_listed = 0

    for _ in range(_MAX_STEPS):
        best, steepest = -1, threshold
        for i in range(n_listed):
            if not in_use[listed[i]]:
                slope = _dot(atoms, starts[listed[i]], residual)
                if slope > steepest:
                    best, steepest = listed[i], slope
        if best < 0:
            n_listed = 0
            for atom in range(n_atoms):
                slope = _dot(atoms, starts[atom], residual)
                if slope > threshold and not in_use[atom]:
                    listed[n_listed], costs[n_listed] = atom, 1 / slope
                    n_listed += 1
                    if slope > steepest:
                        best, steepest = atom, slope
            if n_listed > _SHORT_LIST:
                keep_smallest(costs, listed, n_listed, _SHORT_LIST)
                n_listed = _SHORT_LIST
        if best < 0 or n_active == room:
            break

        start = np.uint64(starts[best])
        for i in range(np.uint64(length)):
            newest[i] = atoms[start + np.uint64(i)]
        active[n_active], weights[n_active], in_use[best] = best, 0, 1
        for i in range(n_active + 1):
            gram[n_active, i] = _dot(atoms, starts[active[i]], newest)
        gram[n_active, n_active] += lambda_2
        right[n_active] = _dot(target, 0, newest) - lambda_1 / 2
        changed = n_active
        n_active += 1
        while True:
            _factorise(gram, lower, changed, n_active)
            _substitute(lower, right, trial, n_active)
            changed, step = -1, 1.0
            for i in range(n_active):
                if trial[i] < 0 and weights[i] <= step * (weights[i] - trial[i]):
                    changed, step = i, weights[i] / (weights[i] - trial[i])
            for i in range(n_active):
                weights[i] += step * (trial[i] - weights[i])
            if changed < 0:
                break
            # An atom that leaves as soon as it enters came in on rounding error, and stays barred.
            in_use[active[changed]] = active[changed] == best
            n_active -= 1
            for row in range(changed, n_active):
                active[row], weights[row], right[row] = active[row + 1], weights[row + 1], right[row + 1]
                for column in range(row + 1):
                    gram[row, column] = gram[row + 1, column + (column >= changed)]

        for i in range(padded):
            residual[i] = target[i]
        for row in range(n_active):
            start, weight = np.uint64(starts[active[row]]), np.float32(weights[row])
            for i in range(np.uint64(padded)):
                residual[i] -= weight * atoms[start + np.uint64(i)]
        for i in range(length, padded):
            residual[i] = 0
    return active[:n_active], weights[:n_active], float(_dot(residual, 0, residual))
