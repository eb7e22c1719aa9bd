"""A made-up head as a label map, for work that has no data: ellipsoids, folded by a random field."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sparsepet_clinical.imaging.resample import grid_around
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.simulate.brain import random_field

Triple = tuple[float, float, float]

# The left label, the right one, and the left structure's centre and semi-axes in LPS mm.
_DEEP_STRUCTURES: tuple[tuple[int, int, Triple, Triple], ...] = (
    (16, 16, (0, 12, -36), (12, 12, 32)),
    (4, 43, (10, 0, 17), (8, 34, 8)),
    (10, 49, (11, 3, 0), (9, 15, 9)),
    (11, 50, (14, -26, 6), (5, 11, 9)),
    (12, 51, (26, -17, -2), (6, 16, 10)),
    (13, 52, (19, -13, -4), (3, 8, 5)),
    (17, 53, (27, 4, -22), (7, 18, 5)),
    (18, 54, (23, -15, -27), (6, 6, 6)),
    (14, 14, (0, -3, -3), (2.5, 13, 9)),
)


def made_up_head(rng: np.random.Generator, voxel_mm: float = 1.4) -> Volume:
    """A head of adult size, centred on the origin, in the labels that `simulate.brain` reads."""
    grid = grid_around(0, (172, 208, 180), voxel_mm)
    z, y, x = np.ix_(*((np.arange(n, dtype=np.float32) - (n - 1) / 2) * voxel_mm for n in grid.values.shape))
    size = rng.uniform(0.96, 1.03, 3).astype(np.float32)

    def inside(centre: Triple, radii: Triple) -> NDArray[np.bool_]:
        places = (np.abs(x) / size[0], y / size[1], z / size[2])
        squares = [((place - at) / radius) ** 2 for place, at, radius in zip(places, centre, radii, strict=True)]
        return squares[0] + squares[1] + squares[2] < 1

    cerebrum = inside((0, 0, 8), (65, 84, 60)) & ((z > -16) | inside((0, 8, -6), (58, 70, 20)))
    cerebrum |= inside((39, 0, -18), (24, 44, 25))
    cerebellum = inside((20, 42, -41), (31, 28, 22)) & ~cerebrum
    brain = cerebrum | cerebellum | inside(*_DEEP_STRUCTURES[0][2:])
    height_mm = ndimage.distance_transform_edt(~brain, voxel_mm)
    labels = np.select(
        [height_mm < 2.5, height_mm < 8, height_mm < 13, inside((0, -15, -50), (58, 72, 55))], [24, 515, 511, 507]
    )

    hemispheres = cerebrum & ((np.abs(x) > 1.2) | inside((0, 0, 0), (10, 42, 28)))
    depth_mm = ndimage.distance_transform_edt(hemispheres, voxel_mm)
    folds = random_field(grid, 13, rng)
    from_sulcus_mm = np.abs(folds) / (np.linalg.norm(np.gradient(folds, voxel_mm), axis=0) + 1e-6)
    from_fluid_mm = np.minimum(depth_mm, np.hypot(from_sulcus_mm, np.maximum(depth_mm - 15, 0)))
    left = np.broadcast_to(x > 0, labels.shape)
    for region, on_left, on_right in (
        (hemispheres & (from_fluid_mm > 0.6), 3, 42),
        (hemispheres & (from_fluid_mm > 3.1), 2, 41),
        (cerebellum, 8, 47),
        (cerebellum & inside((15, 34, -40), (17, 14, 8)), 7, 46),
        *((inside(centre, radii), on_left, on_right) for on_left, on_right, centre, radii in _DEEP_STRUCTURES),
    ):
        labels[region] = np.where(left[region], on_left, on_right)
    return replace(grid, values=labels.astype(np.float32))
