"""Where a residual is more than noise: a test for spots of several sizes, family-wise over a whole image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sparsepet_clinical.imaging.volume import FWHM_PER_SIGMA

Field = NDArray[np.float32]
Mask = NDArray[np.bool_]

_TREND_SPOTS = 4.0
_SIGMA_PER_MEDIAN = 1.4826
_MAX_SAMPLES = 100_000


@dataclass(frozen=True, eq=False)
class SpotTest:
    """For each spot size, the residual in standard deviations of its noise; 0 where it was not tested.

    Noise alone passes `threshold` anywhere, at any size and with either sign, as seldom as was asked for.
    """

    scores: dict[float, Field]
    threshold: float

    @property
    def strongest(self) -> Field:
        """At each voxel, the score that is furthest from zero."""
        stack = np.stack(list(self.scores.values()))
        high, low = stack.max(axis=0), stack.min(axis=0)
        return np.where(high > -low, high, low)


def spot_test(
    residual: Field,
    variance: Field,
    where: Mask,
    spacing_mm: Sequence[float],
    scales_mm: Sequence[float],
    *,
    noise: Field | None = None,
    family_error: float = 0.05,
    remove_trends: bool = True,
) -> SpotTest:
    """Test a (z, y, x) residual inside `where`, with a Gaussian matched filter for each FWHM in `scales_mm`.

    `variance` need only be proportional to the residual's. Its scale, and how the noise is correlated, are measured
    on `noise`: a field with the residual's noise and no signal, such as the difference of two halves of the data.
    Without one they are measured on the residual, which serves while most of it is noise.
    `remove_trends` takes from each spot the level of its surround in the slice.
    """
    scores, roughness = {}, []
    for scale_mm in scales_mm:
        spot = [_kernel(n, step, scale_mm) for n, step in zip(where.shape, spacing_mm, strict=True)]
        spread = np.sqrt(_filtered(variance, [kernel**2 for kernel in spot]))
        weight = np.divide(where, spread, out=np.zeros_like(spread), where=spread > 0)
        trend_mm = _TREND_SPOTS * scale_mm if remove_trends else None
        score = _matched(residual, spot, spacing_mm, trend_mm) * weight
        null = score if noise is None else _matched(noise, spot, spacing_mm, trend_mm) * weight
        deviation = _deviation(null[weight > 0])
        scores[scale_mm] = score / np.float32(deviation) if deviation else np.zeros_like(score)
        roughness.append([_step_deviation(null, weight > 0, axis) / (deviation or 1) for axis in range(3)])
    return SpotTest(scores, _threshold(where, np.array(roughness), family_error))


def _kernel(n: int, step_mm: float, fwhm_mm: float) -> Field:
    sigmas = np.subtract.outer(np.arange(n), np.arange(n)) * (step_mm * FWHM_PER_SIGMA / fwhm_mm)
    return (np.exp(-0.5 * sigmas**2) * (np.abs(sigmas) < 4)).astype(np.float32)


def _filtered(values: Field, kernels: Sequence[Field]) -> Field:
    """A separable filter over the last axes, as matrix products, whose cost does not grow with its width."""
    values = kernels[-2] @ (values @ kernels[-1].T)
    return np.tensordot(kernels[0], values, 1) if len(kernels) == 3 else values


def _matched(values: Field, spot: Sequence[Field], spacing_mm: Sequence[float], trend_mm: float | None) -> Field:
    if trend_mm is not None:
        surround = [_kernel(n, step, trend_mm) for n, step in zip(values.shape[1:], spacing_mm[1:], strict=True)]
        values = values - _filtered(values, [kernel / kernel.sum(axis=1, keepdims=True) for kernel in surround])
    return _filtered(values, spot)


def _deviation(values: Field) -> float:
    """The standard deviation of values around zero, which a few findings among them do not move."""
    sample = values[:: len(values) // _MAX_SAMPLES + 1]
    return _SIGMA_PER_MEDIAN * float(np.median(np.abs(sample))) if len(sample) else 0.0


def _step_deviation(field: Field, where: Mask, axis: int) -> float:
    inside = np.moveaxis(where, axis, 0)
    return _deviation(np.diff(np.moveaxis(field, axis, 0), axis=0)[inside[1:] & inside[:-1]])


def _threshold(where: Mask, roughness: NDArray[np.float64], family_error: float) -> float:
    """The height that the fields pass with the chance `family_error`, by their expected Euler characteristic.

    `roughness` is (scale, axis): the deviation of a unit field's step from one voxel to the next. Bonferroni's
    bound takes over where the voxels are nearly independent.
    """
    heights = np.arange(2, 9, 0.01)
    tail, bell, n_voxels = special.ndtr(-heights), np.exp(-(heights**2) / 2), np.count_nonzero(where)
    n_faces = np.array([np.count_nonzero(np.diff(where, axis=axis, prepend=False, append=False)) for axis in range(3)])
    chance = np.zeros_like(heights)
    for steps in roughness:
        half_area = n_faces @ (np.roll(steps, 1) * np.roll(steps, 2)) / 2
        inside = n_voxels * steps.prod() * (heights**2 - 1) / (2 * math.pi) ** 2
        on_surface = half_area * heights / (2 * math.pi) ** 1.5
        chance += 2 * np.minimum(tail + (inside + on_surface) * bell, n_voxels * tail)
    return float(heights[np.argmax(chance <= family_error)])
