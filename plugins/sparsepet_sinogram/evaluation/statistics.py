"""The tests and intervals of the summary."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats


def correlation(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Pearson's r, or 0 where one side is constant."""
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0


def fisher_z(r: float) -> float:
    return math.atanh(min(max(r, -1 + 1e-12), 1 - 1e-12))


def fisher_test(first_r: float, second_r: float, n: int) -> tuple[float, float]:
    """z and its two-sided p, for two correlations that are taken to be of independent samples of `n` pairs."""
    z = (fisher_z(first_r) - fisher_z(second_r)) * math.sqrt((n - 3) / 2)
    return z, float(2 * stats.norm.sf(abs(z)))


def mann_whitney(first: Sequence[float], second: Sequence[float]) -> tuple[float, float]:
    """The first sample's U, and the two-sided p."""
    result = stats.mannwhitneyu(first, second)
    return float(result.statistic), float(result.pvalue)


def mean_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean and the ends of its 95 % Student interval, which are NaN for a single value."""
    mean, n = float(np.mean(values)), len(values)
    half = float(stats.t.ppf(0.975, n - 1) * np.std(values, ddof=1) / math.sqrt(n)) if n > 1 else math.nan
    return mean, mean - half, mean + half
