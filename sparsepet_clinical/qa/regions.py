"""Uptake within the masks that a study gives."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.resample import on_grid, positions_mm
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
    if labels.size > MAX_LABELS or not ((labels > 0) & (labels == np.rint(labels))).all():
        raise InputError(f"The mask of the region {name} must hold 0 and at most {MAX_LABELS} whole positive numbers.")
    return labels


def regions_on(name: str, mask: Volume, grid: Volume) -> Iterator[tuple[str, Voxels]]:
    """The voxels of `grid` whose centres lie in each label: `name` for the only one, and otherwise `name:LABEL`."""
    labels = labels_of(name, mask)
    sampled = on_grid(mask, grid, "nearest").values.ravel()
    marked = np.flatnonzero(sampled)
    own = np.argwhere(mask.values)
    own_labels = mask.values[tuple(own.T)]
    places = positions_mm(replace(mask, affine=np.linalg.inv(grid.affine) @ mask.affine), own)[:, ::-1]
    is_inside = ((places >= -0.5) & (places <= np.array(grid.values.shape) - 0.5)).all(axis=1)
    for label in labels:
        title = f"{name}:{label:.0f}" if labels.size > 1 else name
        voxels = marked[sampled[marked] == label]
        inside = is_inside[own_labels == label]
        if inside.mean() < _MIN_INSIDE:
            raise InputError(
                f"Only {inside.mean():.0%} of the region {title} lies in the PET. Give a mask in the PET's coordinates."
            )
        if not voxels.size:  # It is smaller than a voxel, so it has those that it touches.
            touched = np.rint(places[(own_labels == label) & is_inside]).astype(np.intp)
            voxels = np.unique(np.ravel_multi_index(tuple(touched.T), grid.values.shape, mode="clip"))
        yield title, voxels


def uptake(volume: Volume, voxels: Voxels, factor: float) -> Uptake:
    values = volume.values.flat[voxels].astype(float) * factor
    return Uptake(mean=values.mean(), max=values.max(), sd=values.std())
