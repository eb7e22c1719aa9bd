"""Random body and head phantoms, in the scanner's frame. Activity is relative to soft tissue."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.simulate.phantom import BONE, LUNG, SOFT_TISSUE, Phantom, ellipsoid, texture, with_lesions
from sparsepet_clinical.tomography.grid import ImageGrid


def body_phantom(
    grid: ImageGrid,
    rng: np.random.Generator,
    *,
    head: bool = False,
    lesion_diameters_mm: Sequence[float] = (10, 13, 17, 22),
) -> Phantom:
    """A trunk with organs, spine and perhaps lungs and arms, or a head, with texture and separate 4:1 lesions."""
    activity, mu = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.float32)
    half_length_mm, reach_mm = grid.axes_mm[0][-1], 0.85 * grid.axes_mm[2][-1]

    def paint(centre: Sequence[float], radii: Sequence[float], uptake: float, attenuation: float) -> None:
        box, inside = ellipsoid(grid, centre, radii)
        activity[box] += inside * (uptake - activity[box])
        mu[box] += inside * (attenuation - mu[box])

    width = min(rng.uniform(68, 85) if head else rng.uniform(135, 195), 0.8 * reach_mm)
    depth = width * (rng.uniform(1.1, 1.25) if head else rng.uniform(0.6, 0.8))
    length = rng.uniform(80, 105) if head else rng.uniform(3, 8) * max(half_length_mm, 120)
    radii = np.array([length, depth, width])
    centre = rng.uniform(-1, 1, 3) * [0.3 * half_length_mm, 0.1 * width, 0.07 * width]
    interior = np.array([min(half_length_mm, 0.6 * length), 0.6 * depth, 0.65 * width])

    def inner_point() -> NDArray[np.float64]:
        return centre * [head, 1, 1] + rng.uniform(-1, 1, 3) * interior

    if head:
        cortex = rng.uniform(4, 8)
        for inset, uptake, attenuation in (
            (0, 1, SOFT_TISSUE),
            (5, 0.4, BONE),
            (11, cortex, SOFT_TISSUE),
            (18, cortex / 3, SOFT_TISSUE),
        ):
            paint(list(centre), list(radii - inset), uptake, attenuation)
        for _ in range(60):
            paint(list(inner_point()), list(rng.uniform(4, 14, 3)), cortex * rng.uniform(0.1, 1), SOFT_TISSUE)
    else:
        paint(list(centre), list(radii), rng.uniform(0.4, 0.8), 0.93 * SOFT_TISSUE)
        paint(list(centre), list(radii - rng.uniform(8, 25)), 1, SOFT_TISSUE)
        arm, has_arms, has_lungs = rng.uniform(32, 45), rng.random() < 0.5, rng.random() < 0.4
        lung_z = rng.uniform(-1.5, 0) * half_length_mm
        for side in (-1, 1):
            if has_arms and width + 2 * arm < reach_mm * 1.1:
                paint((0, centre[1], centre[2] + side * (width + arm)), (length, arm, arm), 0.8, SOFT_TISSUE)
            if has_lungs:
                paint(
                    (lung_z, centre[1], centre[2] + side * 0.45 * width),
                    (110, depth / 2, width / 3.3),
                    0.4,
                    LUNG,
                )
        for _ in range(max(round(half_length_mm / 15), 5)):
            organ = rng.uniform(0.5, 1.4, 3) * rng.uniform(0.08, 0.28) * width
            paint(
                list(inner_point()),
                list(organ),
                rng.choice([0.4, 1.6, 2.5, 3.5]) * rng.uniform(0.8, 1.2),
                SOFT_TISSUE,
            )
        if rng.random() < 0.5:
            paint(list(inner_point()), list(rng.uniform(15, 32, 3)), rng.uniform(6, 20), SOFT_TISSUE)
        for z in np.arange(-half_length_mm - rng.uniform(0, 30), half_length_mm + 30, 30):
            paint((z, centre[1] + 0.55 * depth, centre[2]), (13, 16, 19), rng.uniform(1.3, 2), BONE)

    activity *= texture(grid, 40, 0.2, rng) * texture(grid, 12, 0.12, rng)
    return with_lesions(Phantom(grid, activity, mu), rng, lesion_diameters_mm, [4.0])
