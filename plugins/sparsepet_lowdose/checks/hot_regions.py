"""The maximum and the peak of the brain's hottest regions, before and after, on the PET's own voxels."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_lowdose.checks.names import N_HOT_REGIONS, hot_name
from sparsepet_lowdose.filters import Image, Mask

_PEAK_RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)
"""Of a sphere of 1 ml."""
_REGION_RADIUS_MM = 10.0
_WORDS = {"max": "The hottest voxel", "peak": "The highest mean of a 1 ml sphere"}


@dataclass(frozen=True)
class HotRegion:
    """`max` and `peak` are each (before, after)."""

    centre_mm: NDArray[np.float64]
    max: tuple[float, ...]
    peak: tuple[float, ...]


def hot_regions(before: Volume, after: Volume, where: Mask) -> list[HotRegion]:
    """Hottest first, by the peak of either image, so that a focus is listed whether it was lost or gained."""
    margin = int(np.ceil(_PEAK_RADIUS_MM / before.spacing_mm.min())) + 1
    box, grid, kernel = api.bounding_box(where, margin), api.cropped(before, where, margin), _sphere(before)
    images, where = [before.values[box], after.values[box]], where[box]
    # At the image's faces the sphere's missing part is filled from the last slice.
    padding = [(size // 2, size // 2) for size in kernel.shape]
    peaks = [signal.fftconvolve(np.pad(image, padding, "edge"), kernel, "valid") for image in images]
    higher = np.where(where, np.maximum(*peaks), -np.inf)
    tops = np.argwhere(where & (higher == ndimage.maximum_filter(higher, 3)))
    tops_mm = api.positions_mm(grid, tops[np.argsort(-higher[*tops.T], kind="stable")])
    voxels = np.argwhere(where)
    voxels_mm = api.positions_mm(grid, voxels)
    regions: list[HotRegion] = []
    while len(tops_mm) and len(regions) < N_HOT_REGIONS:
        centre_mm = tops_mm[0]
        inside = tuple(voxels[np.linalg.norm(voxels_mm - centre_mm, axis=1) <= _REGION_RADIUS_MM].T)
        most, peak = (tuple(float(image[inside].max()) for image in pair) for pair in (images, peaks))
        regions.append(HotRegion(centre_mm, most, peak))
        tops_mm = tops_mm[np.linalg.norm(tops_mm - centre_mm, axis=1) > 2 * _REGION_RADIUS_MM]
    return regions


def _sphere(grid: Volume) -> Image:
    """Each voxel's share of the sphere, from 125 points in it."""
    reach = np.ceil(_PEAK_RADIUS_MM / grid.spacing_mm).astype(int)
    axes = [(np.arange(-5 * n - 2, 5 * n + 3) / 5) for n in reach]
    offsets_mm = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1) @ grid.affine[:3, 2::-1].T
    share = api.block_means((np.linalg.norm(offsets_mm, axis=-1) <= _PEAK_RADIUS_MM).astype(np.float32), 5)
    return share / share.sum()


def peak_change(regions: list[HotRegion]) -> Metric:
    changes = [100 * (after / before - 1) for before, after in (region.peak for region in regions) if before > 0]
    return Metric(
        "hot_peak_change",
        max(changes, key=abs, default=np.nan),
        "%",
        f"The largest change in the peak (the mean of a 1 ml sphere) of the {N_HOT_REGIONS} hottest regions.",
        Limits(fail_below=-20, warn_below=-10, warn_above=10, fail_above=20),
    )


def hot_values(regions: list[HotRegion], units: api.Units, suv_factor: float | None) -> list[Metric]:
    """In SUV if `suv_factor` leads there from `units`."""
    quantity, unit = ("suv", api.Units.SUV_BW) if suv_factor else ("uptake", units)
    found = []
    for (rank, region), (statistic, words) in product(enumerate(regions, 1), _WORDS.items()):
        place = ", ".join(f"{round(each):d}" for each in region.centre_mm.tolist())
        label = f" (SUV{statistic})" if suv_factor else ""
        for when, image, value in zip(
            ("before", "after"), ("input", "result"), getattr(region, statistic), strict=True
        ):
            meaning = f"{words}{label} in the {image}, in hot region {rank} at LPS ({place}) mm."
            found.append(
                Metric(hot_name(quantity, statistic, rank, when), value * (suv_factor or 1), unit.value, meaning)
            )
    return found
