"""FDG uptake, attenuation and MR images of a head, from a map of FreeSurfer's and SynthSeg's labels.

Uptake and each MR image vary in ways of their own, so that none can be read off another.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.resample import averaged, resample, smoothed, with_voxels
from sparsepet_clinical.imaging.volume import Units, Volume


@dataclass(frozen=True)
class Tissue:
    """`uptake` and `t1` are relative to cerebral white matter; `md` is in 1e-3 mm2/s."""

    labels: tuple[int, ...]
    uptake: float
    t1: float
    fa: float
    md: float
    mu_per_mm: float = 0.0098


BRAIN_TISSUES = {
    "cortex": Tissue((3, 42), 3.8, 0.62, 0.13, 0.85),
    "white matter": Tissue((2, 41, 85, 251, 252, 253, 254, 255), 1.0, 1.0, 0.45, 0.72),
    "white-matter lesions": Tissue((25, 57, 77), 0.8, 0.66, 0.25, 1.15),
    "cerebellar cortex": Tissue((8, 47), 3.0, 0.66, 0.16, 0.78),
    "cerebellar white matter": Tissue((7, 46), 1.2, 0.97, 0.45, 0.68),
    "thalamus": Tissue((10, 49), 3.6, 0.84, 0.30, 0.76),
    "caudate": Tissue((11, 50, 26, 58), 3.9, 0.72, 0.15, 0.74),
    "putamen": Tissue((12, 51), 4.3, 0.79, 0.16, 0.70),
    "pallidum": Tissue((13, 52), 2.0, 0.93, 0.28, 0.72),
    "hippocampus": Tissue((17, 53), 2.7, 0.64, 0.15, 0.92),
    "amygdala": Tissue((18, 54), 2.4, 0.65, 0.16, 0.84),
    "brainstem": Tissue((16, 28, 60), 2.0, 0.93, 0.48, 0.74),
    "ventricles": Tissue((4, 43, 5, 44, 14, 15, 72), 0.03, 0.17, 0.06, 3.0),
    "choroid plexus": Tissue((31, 63, 136, 137, 163, 164), 0.8, 0.45, 0.1, 2.2),
}
MR_FINDING = 900
"""A label for `mr_images` alone: tissue that is dark on T1 and diffuses freely, like oedema."""

_CSF = 24
_OTHER_TISSUES = (
    Tissue((_CSF, 30, 62), 0.08, 0.22, 0.08, 2.6),
    Tissue((502, 514), 0.7, 0.55, 0.1, 0.9),
    Tissue((506,), 0.1, 0.2, 0.06, 3.0),
    Tissue((507, 509), 0.45, 0.7, 0.0, 0.0),
    Tissue((508,), 1.8, 0.55, 0.0, 0.0),
    Tissue((511,), 0.4, 1.15, 0.0, 0.0),
    Tissue((512, 530), 1.1, 0.85, 0.5, 0.9),
    Tissue((515,), 0.15, 0.12, 0.0, 0.0, 0.0151),
    Tissue((516,), 0.3, 0.75, 0.0, 0.0, 0.0125),
    Tissue((MR_FINDING,), 1.0, 0.6, 0.15, 1.3),
)
_WHITE_MATTER_BQ_PER_ML = 7000.0


def random_field(like: Volume, fwhm_mm: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """Smooth Gaussian noise of unit variance on the grid of `like`."""
    grid = with_voxels(like, max(fwhm_mm / 3, like.spacing_mm.min()))
    noise = rng.standard_normal(grid.values.shape, np.float32)
    field = ndimage.gaussian_filter(noise, fwhm_mm / 2.355 / grid.spacing_mm, mode="wrap")
    return resample(replace(grid, values=(field - field.mean()) / field.std()), like).values


def check_labels(labels: Volume, name: str) -> None:
    """Refuse a volume that is not a head in FreeSurfer's labels."""
    values = labels.values
    whole = np.array_equal(values, np.round(values)) and values.min() >= 0
    # Other schemes use these numbers too, but not for two large parts.
    hemispheres = all(np.sum(values == side) > 0.02 * np.count_nonzero(values) for side in (2, 41))
    if not (whole and hemispheres and np.isin(values, BRAIN_TISSUES["cortex"].labels).any()):
        raise InputError(f"{name} is not a FreeSurfer label map, with cortex as 3 and 42 and white matter as 2 and 41.")


def atrophied(labels: Volume, severity: float, rng: np.random.Generator) -> Volume:
    """Fluid takes the place of grey matter beside it: nowhere at a `severity` of 0, in most places at 1."""
    fluid = np.isin(labels.values, (_CSF, *BRAIN_TISSUES["ventricles"].labels))
    grey = np.isin(labels.values, BRAIN_TISSUES["cortex"].labels + BRAIN_TISSUES["hippocampus"].labels)
    nearness = smoothed(replace(labels, values=fluid.astype(np.float32)), 3.0).values
    lost = grey & (nearness > 1 - severity * (0.7 + 0.15 * random_field(labels, 40, rng)))
    return replace(labels, values=np.where(lost, np.float32(_CSF), labels.values))


def fdg_activity(labels: Volume, rng: np.random.Generator) -> Volume:
    """Uptake that varies by 8 % between tissues, 10 % between regions and 6 % from one gyrus to the next."""
    variation = np.exp(0.10 * random_field(labels, 30, rng) + 0.06 * random_field(labels, 8, rng))
    values = _paint(labels, "uptake", 0.08, rng) * variation * np.float32(_WHITE_MATTER_BQ_PER_ML)
    return Volume(values, labels.affine, Units.BQ_PER_ML)


def attenuation_per_mm(labels: Volume) -> Volume:
    """Linear attenuation at 511 keV."""
    return Volume(_paint(labels, "mu_per_mm", 0, np.random.default_rng(0)), labels.affine, Units.PER_MM)


def mr_images(labels: Volume, rng: np.random.Generator) -> tuple[Volume, Volume, Volume]:
    """T1 on the labels' grid, with shading and Rician noise; FA and MD at 2 mm, with echo-planar distortion."""
    shading = np.exp(0.08 * random_field(labels, 120, rng) + 0.04 * random_field(labels, 8, rng))
    signal = smoothed(replace(labels, values=_paint(labels, "t1", 0.05, rng) * shading), 1.4).values
    noise = rng.standard_normal((2, *signal.shape), np.float32) * np.float32(rng.uniform(0.03, 0.06))
    t1 = np.hypot(signal + noise[0], noise[1]) * np.float32(rng.uniform(300, 900))

    grid = with_voxels(labels, 2.0)
    places = np.indices(grid.values.shape, np.float32)
    front_to_back = 2 - int(np.argmax(np.abs(grid.affine[1, :3])))
    places[front_to_back] += 0.5 * random_field(grid, 50, rng)

    def diffusion(name: str, texture: float, noise: float, top: float) -> NDArray[np.float32]:
        clean = smoothed(averaged(replace(labels, values=_paint(labels, name, 0.05, rng)), grid), 2.0).values
        varied = ndimage.map_coordinates(clean, places, order=1) * np.exp(texture * random_field(grid, 10, rng))
        return np.clip(varied + (varied > 0.02) * noise * rng.standard_normal(varied.shape, np.float32), 0, top)

    return (
        Volume(t1, labels.affine, Units.ARBITRARY),
        Volume(diffusion("fa", 0.25, 0.04, 1), grid.affine, Units.FRACTION),
        Volume(diffusion("md", 0.06, 0.06, 4) * np.float32(1e-3), grid.affine, Units.MM2_PER_S),
    )


def _paint(labels: Volume, quantity: str, spread: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """Each tissue's value, drawn about its mean. Cortical parcels count as cortex, and unknowns as soft tissue."""
    table = np.full(3000, getattr(_OTHER_TISSUES[3], quantity), np.float32)
    table[0] = 0
    for tissue in (*BRAIN_TISSUES.values(), *_OTHER_TISSUES):
        table[list(tissue.labels)] = getattr(tissue, quantity) * np.exp(spread * rng.standard_normal())
    table[1000:] = table[3]
    return table.take(labels.values.astype(np.intp), mode="clip")
