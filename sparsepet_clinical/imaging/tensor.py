"""The diffusion tensor by ordinary least squares on the logarithm of the signal (Basser et al. 1994)."""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError

MAX_UNWEIGHTED_B = 50.0
"""In s/mm². Scanners give their b = 0 images small values of their own."""

_AIR_FRACTION = 0.03
"""Of the least weighted image's 99th percentile. Below it a fit describes noise."""
_ROWS, _COLUMNS = np.triu_indices(3)


def fit_tensor(
    signal: NDArray[np.float32], b_values: NDArray[np.float64], directions: NDArray[np.float64]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """FA and MD in mm²/s, from (volume, slice, row, column) signal, b in s/mm² and (volume, 3) directions."""
    lengths = np.linalg.norm(directions, axis=1)
    # A weighted volume without a direction is the scanner's own trace image.
    used = (lengths > 0) | (b_values <= MAX_UNWEIGHTED_B)
    unit = directions / np.where(lengths > 0, lengths, 1)[:, None]
    products = unit[:, _ROWS] * unit[:, _COLUMNS] * np.where(_ROWS == _COLUMNS, 1, 2)
    design = np.column_stack([-b_values[:, None] / 1000 * products, np.ones(len(b_values))])[used]
    if len(design) < 7 or np.ptp(b_values[used]) < 2 * MAX_UNWEIGHTED_B or np.linalg.matrix_rank(design, rtol=1e-3) < 7:
        raise InputError(
            f"The {len(design)} diffusion volumes do not determine a tensor, "
            "which needs six independent directions and a second b-value, such as 0."
        )
    solver = np.linalg.pinv(design)[:6] / 1000
    baseline = signal[b_values <= b_values.min() + MAX_UNWEIGHTED_B].mean(axis=0)
    tissue = baseline > max(_AIR_FRACTION * np.percentile(baseline, 99), 0)
    floor = signal.min(where=signal > 0, initial=np.inf)
    fa, md = np.zeros((2, *baseline.shape), np.float32)
    for index, inside in enumerate(tissue):
        samples = np.maximum(signal[:, index][used][:, inside], floor)
        tensors = np.zeros((samples.shape[1], 3, 3))
        tensors[:, _ROWS, _COLUMNS] = (solver @ np.log(samples, dtype=np.float64)).T
        eigenvalues = np.linalg.eigvalsh(tensors, UPLO="U").clip(min=0)
        power = np.maximum(np.mean(eigenvalues**2, axis=1), 1e-20)
        md[index][inside] = eigenvalues.mean(axis=1)
        fa[index][inside] = np.sqrt(1.5 * eigenvalues.var(axis=1) / power).clip(max=1)
    return fa, md
