"""Joining the images of bed positions, weighted by their sensitivity where they overlap."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError

_MAX_LENGTH_MM = 3000
_OVERLAP_FWHM_MM, _TISSUE_SHARE, _MIN_OVERLAP_SLICES = 25.0, 0.25, 3


class Stitcher:
    """`beds` are axial volumes that differ only in their slices. `weights` has one for each of a bed's slices.

    The first bed keeps its slices. A bed that lies between them is interpolated with cubic splines.
    """

    def __init__(self, beds: Sequence[api.Volume], weights: Sequence[NDArray[np.float32]]) -> None:
        self._origin_mm, self._spacing_mm = beds[0].affine[2, 3], beds[0].spacing_mm
        places = [self._places(bed) for bed in beds]
        first, last = min(round(each[0]) for each in places), max(round(each[-1]) for each in places)
        if (last - first) * self._spacing_mm[0] > _MAX_LENGTH_MM:
            raise InputError(f"The bed positions span over {_MAX_LENGTH_MM} mm, so the table's readings are wrong.")
        self._slices = np.arange(first, last + 1)
        self._affine = beds[0].affine.copy()
        self._affine[2, 3] += first * self._spacing_mm[0]
        self._weights = np.array([self._spread(*pair) for pair in zip(places, weights, strict=True)])

    @property
    def heaviest(self) -> list[int]:
        """For each slice, the bed that weighs most in it."""
        return self._weights.argmax(axis=0).tolist()

    @property
    def gap_mm(self) -> float:
        """The length that no bed measured."""
        return float(np.count_nonzero(~self._weights.any(axis=0)) * self._spacing_mm[0])

    def joined(self, beds: Sequence[api.Volume]) -> api.Volume:
        values = np.zeros((len(self._slices), *beds[0].values.shape[1:]), np.float32)
        total = self._weights.sum(axis=0)
        for bed, weights in zip(beds, self._weights, strict=True):
            own = np.flatnonzero(weights)
            share = (weights[own] / total[own]).astype(np.float32)
            values[own] += share[:, None, None] * self._at(bed, own)
        return api.Volume(values, self._affine, beds[0].units)

    def strongest(self, beds: Sequence[api.Volume | None]) -> api.Volume:
        """Each voxel's value of the greatest size, from the nearest slices. At least one bed must be given."""
        given = [(bed, weights) for bed, weights in zip(beds, self._weights, strict=True) if bed]
        values = np.zeros((len(self._slices), *given[0][0].values.shape[1:]), np.float32)
        for bed, weights in given:
            own = np.flatnonzero(weights)
            found = self._at(bed, own, degree=0)
            values[own] = np.where(abs(found) > abs(values[own]), found, values[own])
        affine = given[0][0].affine.copy()
        affine[2, 3] = self._affine[2, 3]
        return api.Volume(values, affine, given[0][0].units)

    def disagreements(self, beds: Sequence[api.Volume]) -> list[float]:
        """For each two neighbours that overlap, the typical difference of their tissue's uptake there, as a share."""
        found = []
        for pair in pairwise(np.argsort([bed.affine[2, 3] for bed in beds]).tolist()):
            weights = self._weights[list(pair)]
            both = np.flatnonzero(weights.all(axis=0))
            if len(both) < _MIN_OVERLAP_SLICES:
                continue
            precision = 1 / (1 / weights[:, both]).sum(axis=0)
            sigma = _OVERLAP_FWHM_MM / api.FWHM_PER_SIGMA / self._spacing_mm[1:]
            one, other = (
                ndimage.gaussian_filter(np.tensordot(precision, self._at(beds[n], both), 1), sigma) for n in pair
            )
            if not (mean := (one + other) / 2).any():
                continue
            # The level at which half of the uptake is in colder pixels would be the bladder's; its root is tissue's.
            tissue = mean > _TISSUE_SHARE * np.average(np.sqrt(mean), weights=np.sqrt(mean)) ** 2
            found.append(float(np.median(abs(one - other)[tissue] / mean[tissue])))
        return found

    def _places(self, bed: api.Volume) -> NDArray[np.float64]:
        first = (bed.affine[2, 3] - self._origin_mm) / self._spacing_mm[0]
        return round(first, 2) + np.arange(len(bed.values))

    def _spread(self, places: NDArray[np.float64], weights: NDArray[np.float32]) -> NDArray[np.float64]:
        """Up to half a slice past its end, a bed counts only where no other does."""
        beyond = np.maximum(places[0] - self._slices, self._slices - places[-1])
        return np.interp(self._slices, places, weights) * np.select([beyond <= 0, beyond <= 0.5], [1, 1e-6])

    def _at(self, bed: api.Volume, wanted: NDArray[np.intp], degree: int = 3) -> NDArray[np.float32]:
        own = self._places(bed)
        places = self._slices[wanted].clip(own[0], own[-1])
        if degree == 0 or own[0] % 1 == 0 or len(own) <= degree:
            return bed.values[np.rint(places - own[0]).astype(int)]
        mixing = make_interp_spline(own, np.eye(len(own)), degree)(places).astype(np.float32)
        return np.tensordot(mixing, bed.values, 1).clip(min=0)
