"""The work. It is imported only when a hook is called."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import gaussian_filter

from smooth_pet import SmoothSettings
from sparsepet_clinical.api import FWHM_PER_SIGMA, Units, Volume
from sparsepet_clinical.plugin import Image, Input, InputError, Limits, Metric, Progress, Purpose, Result, SeriesKind


def run(inputs: Mapping[str, Input], settings: SmoothSettings, progress: Progress) -> Result:
    pet = inputs["pet"].data
    assert isinstance(pet, Volume)
    if pet.values.max() <= 0:
        raise InputError("The PET series is empty.")
    progress("Smoothing", 0, 1)
    values = gaussian_filter(pet.values, settings.fwhm_mm / FWHM_PER_SIGMA / pet.spacing_mm)
    image = Image(
        name="smooth",
        volume=Volume(values, pet.affine, pet.units),
        purpose=Purpose.RESULT,
        description="Smoothed PET",
        method=f"Gaussian, {settings.fwhm_mm:g} mm",
    )
    kept = 100 * float(values.max() / pet.values.max())
    limits = Limits(warn_below=70, fail_below=50)
    metric = Metric("peak_kept", kept, "%", "The hottest voxel, against the input's.", limits)
    return Result(images=(image,), metrics=(metric,))


def example(full: bool, progress: Progress) -> dict[SeriesKind, Volume]:
    """A noisy cylinder with a hot sphere, for `demo` and `check_plugin`."""
    z, y, x = 4.0 * (np.indices((24, 64, 64)) - np.reshape([11.5, 31.5, 31.5], (3, 1, 1, 1)))
    activity = 5000 * (np.hypot(x, y) < 100) + 15000 * ((x - 40) ** 2 + y**2 + z**2 < 15**2)
    values = 100 * np.random.default_rng(0).poisson(activity / 100)
    return {SeriesKind.PET: Volume(values.astype(np.float32), np.diag([4.0, 4.0, 4.0, 1.0]), Units.BQ_PER_ML)}
