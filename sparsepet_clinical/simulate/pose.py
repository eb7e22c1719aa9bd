"""Laying a body in the scanner."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn.functional import grid_sample, interpolate

from sparsepet_clinical.simulate.anatomy import Body
from sparsepet_clinical.simulate.phantom import Phantom
from sparsepet_clinical.tomography.grid import ImageGrid

_FIELD_SHARE = 0.92


def posed(body: Body, grid: ImageGrid, rng: np.random.Generator, *, bed: float = 0.5, reshape: bool = False) -> Phantom:
    """Head first and supine, a little off centre, and shrunk if it would not fit the field.

    `bed` runs from 0 at the body's lower end to 1 at its upper. `reshape` makes another person of it, by stretching,
    turning, mirroring and warping.
    """
    volume = body.activity
    size = np.array(volume.values.shape[::-1])
    extent_mm = np.abs(volume.affine[:3, :3]) @ size
    centre_mm = volume.affine[:3, :3] @ (size - 1) / 2 + volume.affine[:3, 3]
    scales = rng.uniform(0.8, 1.1) * rng.uniform(0.9, 1.1, 3) if reshape else np.ones(3)
    offset_mm = rng.uniform(-10, 10, 3)
    scales *= min(_FIELD_SHARE * (2 * grid.axes_mm[2][-1] - 20) / (extent_mm * scales)[:2].max(), 1)
    centre_mm[2] += (bed - 0.5) * max(extent_mm[2] - 2 * grid.axes_mm[0][-1] / scales[2], 0)
    angles = rng.normal(0, (4, 4, 10), 3) * reshape
    mirror = (rng.choice([-1, 1]) if reshape else 1, 1, -1)
    to_patient = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * mirror / scales

    # Places are worked out at a few knots, between which they are linear.
    knots = np.meshgrid(*(np.linspace(axis[0], axis[-1], 8) for axis in grid.axes_mm), indexing="ij")
    places_mm = (np.stack(knots[::-1], axis=-1) + offset_mm) @ to_patient.T + centre_mm
    places_mm += rng.normal(0, 5, places_mm.shape) * reshape
    voxels = (places_mm - volume.affine[:3, 3]) @ np.linalg.inv(volume.affine[:3, :3]).T
    coarse = torch.from_numpy((2 * voxels + 1) / size - 1).float().permute(3, 0, 1, 2)[None]
    places = interpolate(coarse, grid.shape, mode="trilinear", align_corners=True).permute(0, 2, 3, 4, 1)
    source = torch.from_numpy(np.stack([volume.values, body.mu_per_mm.values]))[None]
    activity, mu = grid_sample(source, places, align_corners=False)[0].numpy()
    return Phantom(grid, activity, mu)
