"""How well an MR scan lies on the PET, judged from the two images and not from the registration's own account."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from sparsepet_clinical import api
from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.filters import VOXEL_MM, Image, Mask, blur, grown

_BLOCK = (40, 48, 40)
"""Voxels: an eighth of the model's grid, in sizes that transform quickly."""
_REACH = 7
"""Voxels that each eighth is shifted either way."""


MIN_AGREEMENT = {"t1": 0.4, "fa": 0.2, "md": 0.2}
"""Another person's T1 reaches about 0.15, one with left and right swapped 0.35, and a look-alike's over 0.4."""
MIN_CORTEX_AGREEMENT = 0.25
MAX_OFFSET_MM = 4.0


@dataclass(frozen=True)
class Fit:
    agreement: float
    """The correlation between the PET's folds and the MR's, beyond what any brain with this outline would give."""
    cortex_agreement: float
    """The same in the upper cortex. Two people's nuclei and ventricles can be alike, but not their gyri."""
    offset_mm: float
    """The shift that would make an eighth of the brain agree best; the median of the eight, so a turn shows too."""

    def serves(self, channel: str) -> bool:
        agrees = self.agreement >= MIN_AGREEMENT[channel] and self.cortex_agreement >= MIN_CORTEX_AGREEMENT
        return agrees and self.offset_mm <= MAX_OFFSET_MM


def judge_fit(ramps: Sequence[Image], brain: Brain) -> Fit:
    """`ramps` are mixed freely, so the scan's contrast does not matter."""
    images: list[Image | Mask] = [brain.template, brain.mask, brain.capped, *ramps]
    folds = np.array([(blur(image, 5) - blur(image, 11))[brain.interior] for image in images], float)
    heights = np.nonzero(brain.interior)[0]
    cortex = ~grown(brain.mask, -20)[brain.interior] & (heights > np.quantile(heights, 0.6))
    whole, upper = _own_folds(folds), _own_folds(folds[:, cortex])
    agreement, cortex_agreement = (float(np.linalg.norm(rows[1:] @ rows[0])) for rows in (whole, upper))
    return Fit(agreement, cortex_agreement, _offset_mm(whole, brain))


def _own_folds(folds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Without what the first two rows explain: the PET's row at unit length, then a basis of the MR's."""
    known = _orthonormal(np.vstack([folds[:2], np.ones(folds.shape[1])]))
    own = folds[2:] - folds[2:] @ known.T @ known
    return np.vstack([own[0] / np.linalg.norm(own[0]), _orthonormal(own[1:])])


def _orthonormal(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows that span the same space, without any that are blank or repeat the others."""
    energies, mixes = np.linalg.eigh(rows @ rows.T)
    kept = energies > 1e-10 * energies.max(initial=1)
    return (mixes[:, kept] / np.sqrt(energies[kept])).T @ rows


def _offset_mm(rows: NDArray[np.float64], brain: Brain) -> float:
    """The first row is the PET in the brain's interior. The others' squared correlations add up to the agreement's."""
    if len(rows) == 1:
        return _REACH * VOXEL_MM
    voxels = np.argwhere(brain.interior)
    eighths = (voxels > np.median(voxels, axis=0)) @ (4, 2, 1)
    near = np.ix_(*[np.arange(-_REACH - 1, _REACH + 2)] * 3)
    offsets = []
    for eighth in np.unique(eighths):
        blocks = np.zeros((len(rows), *_BLOCK), np.float32)
        blocks[:, *(voxels[eighths == eighth] % _BLOCK).T] = rows[:, eighths == eighth]
        spectra = fft.rfftn(blocks, axes=(1, 2, 3))
        shifted = fft.irfftn(spectra[1:] * spectra[0].conj(), _BLOCK, axes=(1, 2, 3))[:, *near]
        offsets.append(_peak(np.sum(shifted**2, axis=0)) - _REACH - 1)
    moves = api.positions_mm(brain.pet, offsets) - api.positions_mm(brain.pet, np.zeros(3))
    return float(np.median(np.linalg.norm(moves, axis=1)))


def _peak(cube: Image) -> NDArray[np.float64]:
    """The highest point short of the faces, placed between voxels by a parabola along each axis."""
    inner = cube[1:-1, 1:-1, 1:-1]
    top = np.add(np.unravel_index(inner.argmax(), inner.shape), 1)
    below, above = (cube[tuple((top + side * np.eye(3, dtype=int)).T)] for side in (-1, 1))
    return top + np.clip((above - below) / np.maximum(2 * (2 * inner.max() - above - below), 1e-12), -0.5, 0.5)
