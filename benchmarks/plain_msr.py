"""m-SR's coding step as one would first write it: NumPy picks the patches and SPAMS solves, in float64."""

import numpy as np
import spams
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[np.floating]


def spams_weights(atoms: Array, signal: Array, lambda_1: float = 0.1, lambda_2: float = 0.01) -> Array:
    """Equation 1 for (atom, value) `atoms`. SPAMS halves the squared error and the ridge, but not the L1 term."""
    dictionary, column = (np.asfortranarray(array, np.float64) for array in (atoms.T, signal[:, None]))
    weights = spams.lasso(column, D=dictionary, lambda1=lambda_1 / 2, lambda2=lambda_2, pos=True, mode=2, numThreads=1)
    return weights.toarray()[:, 0]


class PlainCoder:
    """5-voxel patches, a 15-voxel window and 800 atoms, for `subjects` of shape (subject, channel, z, y, x)."""

    def __init__(self, features: Array, subjects: Array, standard: Array) -> None:
        self._signals = sliding_window_view(np.pad(features, [(0, 0)] + [(2, 2)] * 3), (5, 5, 5), axis=(1, 2, 3))
        patches = sliding_window_view(np.pad(subjects, [(0, 0)] * 2 + [(9, 9)] * 3), (5, 5, 5), axis=(2, 3, 4))
        self._patches = np.moveaxis(patches, 1, 4)
        self._centres = np.pad(standard, [(0, 0)] + [(7, 7)] * 3)

    def problem(self, z: int, y: int, x: int) -> tuple[Array, Array, Array]:
        """The chosen atoms, the signal, and each atom's standard-dose centre."""
        signal = self._signals[:, z, y, x].ravel()
        atoms = self._patches[:, z : z + 15, y : y + 15, x : x + 15].reshape(-1, signal.size)
        differences = atoms - signal
        nearest = np.argpartition(np.einsum("ij,ij->i", differences, differences), 800)[:800]
        return atoms[nearest], signal, self._centres[:, z : z + 15, y : y + 15, x : x + 15].ravel()[nearest]

    def predict(self, z: int, y: int, x: int) -> float:
        atoms, signal, centres = self.problem(z, y, x)
        return float(spams_weights(atoms, signal) @ centres)
