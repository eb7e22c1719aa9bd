"""The noise of one PET image, read from the part of its spectrum that is too fine to be uptake."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from sparsepet_clinical import api
from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.filters import VOXEL_MM, Image, blur, blur_within

_BAND_PER_MM = 0.01
_FINEST_PER_MM = 0.17
_RAMP_FOOT_PER_MM = 0.02
_CUTOFFS_PER_MM = (0.058, 0.1)
"""However good the guide or noisy the scan, changes slower than a cycle in 17 mm come from the PET."""


@dataclass(frozen=True)
class Noise:
    """Tomographic noise, whose power rises with frequency until a Gaussian filter takes it down."""

    height: float
    decay: float
    stretch: float
    """The patient's size over the model's."""

    def power(self, per_mm: Image) -> Image:
        return self.height * np.hypot(per_mm, _RAMP_FOOT_PER_MM) * np.exp(-self.decay * per_mm**2)

    def deviation(self, smoothed_mm: float = 0.0) -> float:
        """Its standard deviation after a Gaussian filter of this FWHM, over the brain's typical uptake."""
        step = 0.002
        per_mm = np.arange(step / 2, 0.5 / VOXEL_MM, step)
        passed = np.exp(-((2 * np.pi * per_mm * smoothed_mm / api.FWHM_PER_SIGMA) ** 2))
        return float(np.sqrt(np.sum(self.power(per_mm) * passed * 4 * np.pi * per_mm**2) * step * VOXEL_MM**3))

    def sample(self, shape: tuple[int, ...]) -> Image:
        """A field of such noise on the model's grid, the same at every call."""
        gain = np.sqrt(self.power(_frequencies(shape)), dtype=np.float32)
        return fft.irfftn(_white_spectrum(shape) * gain, shape)

    @property
    def fwhm_mm(self) -> float:
        """Of that Gaussian, which follows the reconstruction's filter and so its resolution."""
        return float(self.stretch * api.FWHM_PER_SIGMA * np.sqrt(self.decay) / (2 * np.pi))


@cache
def _frequencies(shape: tuple[int, ...]) -> NDArray[np.float32]:
    z, y = (fft.fftfreq(size, VOXEL_MM) for size in shape[:2])
    return np.sqrt(z[:, None, None] ** 2 + y[:, None] ** 2 + fft.rfftfreq(shape[2], VOXEL_MM) ** 2).astype(np.float32)


@cache
def _white_spectrum(shape: tuple[int, ...]) -> NDArray[np.complex64]:
    return fft.rfftn(np.random.default_rng(0).standard_normal(shape, np.float32))


def _spectrum(image: Image, brain: Brain) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Frequencies, and the mean power of the brain's interior at each."""
    window = blur(brain.interior, 8) * brain.support
    bands = (_frequencies(image.shape) / _BAND_PER_MM).astype(np.intp).ravel()
    power = np.bincount(bands, np.abs(fft.rfftn(image * window)).ravel() ** 2) / np.maximum(np.bincount(bands), 1)
    return (np.arange(len(power)) + 0.5) * _BAND_PER_MM, power / np.sum(window**2) + 1e-20


def estimate_noise(brain: Brain, voxel_mm: float) -> Noise:
    """`voxel_mm` is the longest edge of the PET's own voxels, beyond which it holds nothing."""
    stretch = float(brain.pet.spacing_mm.mean()) / VOXEL_MM
    finest = np.clip(0.5 * stretch / voxel_mm, 0.09, _FINEST_PER_MM)
    frequencies, power = _spectrum(brain.capped - blur_within(brain.capped, brain.support, 20), brain)
    band = (frequencies > 0.65 * finest) & (frequencies < finest)
    flattened = power / Noise(1, 0, stretch).power(frequencies)
    slope, intercept = np.polyfit(frequencies[band] ** 2, np.log(flattened[band]), 1)
    return Noise(float(np.exp(intercept)), max(float(-slope), 0.0), stretch)


def noise_cutoff(residual: Image, brain: Brain, noise: Noise) -> float:
    """The frequency above which `residual` is mostly noise, where a Wiener filter would pass half."""
    frequencies, power = _spectrum(residual, brain)
    trials = np.linspace(*_CUTOFFS_PER_MM, 101)
    n_above = np.count_nonzero(np.exp(np.interp(trials, frequencies, np.log(power))) > 2 * noise.power(trials))
    return float(trials[min(int(n_above), len(trials) - 1)])


def low_pass(image: Image, cutoff_per_mm: float, order: int = 12) -> Image:
    """A Butterworth filter. Unlike a Gaussian it leaves whatever is well below the cutoff at full contrast."""
    response = 1 / (1 + (_frequencies(image.shape) / np.float32(cutoff_per_mm)) ** order)
    return fft.irfftn(fft.rfftn(image) * response, image.shape)
