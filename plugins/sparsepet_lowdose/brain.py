"""Finding the brain in a PET image, and laying the model's grid over it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.feature import match_template

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_clinical.plugin import InputError
from sparsepet_lowdose.filters import VOXEL_MM, Image, Mask, blur, detail_correlation, grown

_OUTLINE = 0.45
"""The brain's edge, as a fraction of its mean uptake."""
_MIN_LIKENESS = 0.25
_MIN_COVERAGE = 0.6
_SIZES = (0.65, 1.3)


@dataclass(frozen=True, eq=False)
class Brain:
    """`pet` is on the model's grid, placed in the patient, in units of `scale`: the brain's typical uptake."""

    pet: Volume
    scale: float
    mask: Mask
    measured: Mask
    """Within the scanner's field of view."""
    coverage: float
    template: Image

    @cached_property
    def support(self) -> Mask:
        """The brain with the rim that its uptake spills into, which stops short of the scalp."""
        return grown(self.mask, 5) & self.measured

    @cached_property
    def interior(self) -> Mask:
        return grown(self.mask, -6)

    @cached_property
    def capped(self) -> Image:
        """Uptake without the peaks of hot lesions, which would steer a fit."""
        return np.minimum(self.pet.values, 2)

    def sample(self, pet: Volume) -> Image:
        """Another PET image that is in register with this one, on this grid and scale."""
        return _sample(pet, self.pet) / np.float32(self.scale)


def outline(template: Image) -> Mask:
    """The brain in a smooth image whose typical uptake is 1."""
    parts, _ = ndimage.label(template > _OUTLINE)
    largest = parts == 1 + np.argmax(np.bincount(parts.ravel(), minlength=2)[1:])
    return ndimage.binary_fill_holes(grown(grown(np.pad(largest, 6), 10), -10))[6:-6, 6:-6, 6:-6]


def find_brain(pet: Volume, template: Volume, *, check: bool = True) -> Brain:
    """Align `template`, a mean brain on the model's grid, to `pet`. Raises InputError if no brain is there."""
    usual = outline(template.values)
    placement = _place(pet, template, usual)
    if placement is None:
        raise InputError(_no_brain("nothing in it has a brain's outline"))
    grid = api.moved(template, placement)
    measured = api.resample(replace(pet, values=np.ones_like(pet.values)), grid, "nearest").values > 0
    values = _sample(pet, grid)
    smooth = blur(values, 6)
    scale = float(np.median(smooth[usual & measured])) if (usual & measured).any() else 0.0
    sizes = np.linalg.svd(placement[:3, :3], compute_uv=False)
    if scale <= 0 or sizes.min() < _SIZES[0] or sizes.max() > _SIZES[1]:
        raise InputError(_no_brain("nothing in it has a brain's size and shape"))
    coverage = float(measured[usual].mean())
    core = grown(usual, -6) & measured
    likeness = detail_correlation(np.minimum(smooth / scale, 2), template.values, core)
    if check and likeness < _MIN_LIKENESS:
        raise InputError(_no_brain(f"the best match correlates with a brain by {likeness:.2f}, under {_MIN_LIKENESS}"))
    if coverage < _MIN_COVERAGE:
        raise InputError(f"The PET's field holds {coverage:.0%} of a brain, and the model needs {_MIN_COVERAGE:.0%}.")
    # The core belongs to the brain however cold it is; near the surface the patient's own uptake decides.
    mask = outline(np.maximum(smooth / scale * grown(usual, 8), core)) & measured
    return Brain(replace(grid, values=values / np.float32(scale)), scale, mask, measured, coverage, template.values)


def _no_brain(why: str) -> str:
    return f"No brain was found in the PET: {why}. The low-dose model is for brain scans only."


def _sample(pet: Volume, grid: Volume) -> Image:
    corners = api.positions_mm(grid, np.array(list(np.ndindex(2, 2, 2))) * grid.values.shape)
    voxels = np.linalg.solve(pet.affine, np.vstack([corners.T, np.ones(8)]))[2::-1]
    near = np.zeros(pet.values.shape, bool)
    near[tuple(slice(max(int(axis.min()), 0), max(int(axis.max()), 1)) for axis in voxels)] = True
    return api.resample(api.cropped(pet, near, 4) if near.any() else pet, grid, "cubic").values


def _place(pet: Volume, template: Volume, usual: Mask) -> NDArray[np.float64] | None:
    """From the template to the patient: a search of the whole field, then rigid and affine registration."""
    coarse = api.coarsened(replace(pet, values=np.maximum(pet.values, 0)), 4.0)
    corners = api.positions_mm(coarse, np.array(list(np.ndindex(2, 2, 2))) * coarse.values.shape)
    field = api.resample(coarse, api.grid_around(corners.mean(axis=0), np.ptp(corners, axis=0) + 40, 8.0))
    if field.values.max() <= 0:
        return None
    pattern = api.resample(template, api.grid_around(0, np.multiply(template.values.shape[::-1], VOXEL_MM), 8.0))
    # The root keeps a bladder or a tumour from outweighing the shape. In float32, empty air would match best.
    match = match_template(
        np.pad(
            np.sqrt(field.values / field.values.max(), dtype=float), [(n // 2, n // 2) for n in pattern.values.shape]
        ),
        np.sqrt(np.maximum(pattern.values, 0), dtype=float),
    )
    start = np.eye(4)
    start[:3, 3] = api.positions_mm(field, np.unravel_index(np.argmax(match), match.shape))
    around = api.resample(coarse, api.grid_around(start[:3, 3], [240, 260, 240], 4.0))
    level = np.median(api.resample(around, api.moved(template, start)).values[usual])
    if level <= 0:
        return None
    moving = api.smoothed(replace(around, values=np.minimum(around.values / level, 1.6)), 7)
    fixed, region = api.smoothed(template, 6), grown(usual, 12)
    rigid = api.register(fixed, moving, region, start=start, sample_mm=9)
    if rigid is None:
        return None
    # Beyond the field of view the image is zero, and a brain that is cut off would be squeezed to fit it.
    seen = api.resample(replace(coarse, values=np.ones_like(coarse.values)), api.moved(template, rigid)).values > 0
    return api.register(fixed, moving, region & grown(seen, -6), motion="affine", start=rigid, sample_mm=7)
