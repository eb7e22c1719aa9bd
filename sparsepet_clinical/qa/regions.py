"""Uptake within the masks that a study gives."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.resample import covered, on_grid, positions_mm
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.qa.record import Uptake

MAX_LABELS = 256
_MIN_INSIDE = 0.9

Voxels = NDArray[np.intp]
"""Indices into a volume's flattened values."""


def labels_of(name: str, mask: Volume) -> NDArray[np.float32]:
    """The values other than zero. A map of probabilities is refused, since any threshold would be a guess."""
    labels = np.unique(mask.values[mask.values != 0])
    if not labels.size:
        raise InputError(f"The mask of the region {name} is empty.")
    # SPM stores whole numbers through a scale factor, which does not give them back exactly.
    are_whole = np.allclose(labels, np.rint(labels), rtol=1e-6, atol=0)
    if labels.size > MAX_LABELS or labels.min() < 0 or not (are_whole or labels.size == 1):
        raise InputError(f"The mask of the region {name} must hold 0 and at most {MAX_LABELS} whole positive numbers.")
    return labels


def regions_on(name: str, mask: Volume, grid: Volume) -> Iterator[tuple[str, Voxels]]:
    """The voxels of `grid` whose centres lie in each label: `name` for the only one, and otherwise `name:LABEL`."""
    labels = labels_of(name, mask)
    sampled = on_grid(mask, grid, "nearest").values.ravel()
    marked = np.flatnonzero(sampled)
    marks = sampled[marked]
    is_own, is_inside = mask.values != 0, covered(grid, mask)
    n_inside, n_all = (
        np.bincount(np.searchsorted(labels, mask.values[where]), minlength=labels.size)
        for where in (is_own & is_inside, is_own)
    )
    for label, share in zip(labels, n_inside / n_all, strict=True):
        title = f"{name}:{label:.0f}" if labels.size > 1 else name
        voxels = marked[marks == label]
        if share < _MIN_INSIDE:
            raise InputError(
                f"Only {share:.0%} of the region {title} lies in the PET. Give a mask in the PET's coordinates."
            )
        if not voxels.size:  # It is smaller than a voxel, so it has those that it touches.
            to_grid = replace(mask, affine=np.linalg.inv(grid.affine) @ mask.affine)
            places = positions_mm(to_grid, np.argwhere((mask.values == label) & is_inside))[:, ::-1]
            touched = np.rint(places).astype(np.intp)
            voxels = np.unique(np.ravel_multi_index(tuple(touched.T), grid.values.shape, mode="clip"))
        yield title, voxels


def uptake(volume: Volume, voxels: Voxels, factor: float) -> Uptake:
    values = volume.values.flat[voxels].astype(float) * factor
    return Uptake(mean=values.mean(), max=values.max(), sd=values.std())
