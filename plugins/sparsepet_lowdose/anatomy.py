"""Bringing MR into register with the PET, whatever their headers claim, and judging how well it fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.filters import Image, Mask, blur
from sparsepet_lowdose.tissue import likely_uptake, normalised, rough_uptake

MIN_AGREEMENT = {"t1": 0.4, "fa": 0.2, "md": 0.2}
"""Another person's MR reaches about 0.15, and a T1 with left and right swapped 0.35."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    """One MR channel on the brain's grid. `motion_mm` is how far registration moved the brain."""

    image: Image
    ramps: list[Image]
    motion_mm: float
    agreement: float


def align_mr(mr: Mapping[str, Volume], brain: Brain) -> dict[str, Anatomy]:
    """Register each scan rigidly. FA and MD on one grid come from one scan, and move together."""
    scans = [{channel: image} for channel, image in mr.items()]
    if "fa" in mr and "md" in mr and np.allclose(mr["fa"].affine, mr["md"].affine, atol=0.01):
        scans = [scan for scan in scans if "t1" in scan] + [{"md": mr["md"], "fa": mr["fa"]}]
    found: dict[str, Anatomy] = {}
    for scan in scans:
        lead = api.coarsened(next(iter(scan.values())), 2.0)
        best = _align_scan(scan, lead, brain, np.eye(4))
        if _least_agreement(best) < 1.25 * MIN_AGREEMENT[next(iter(scan))]:
            best = max(best, _align_scan(scan, lead, brain, _by_top_of_head(lead, brain)), key=_least_agreement)
        found |= best
    return {channel: found[channel] for channel in mr}


def _least_agreement(scan: Mapping[str, Anatomy]) -> float:
    return min(found.agreement for found in scan.values())


def _agreement(ramps: Sequence[Image], brain: Brain) -> float:
    """The correlation between the PET's folds and the MR's, beyond what any brain with this outline would give."""

    def folds(image: Image | Mask) -> Image:
        return (blur(image, 5) - blur(image, 11))[brain.interior].astype(float)

    pet = folds(brain.capped)
    known = [np.ones_like(pet), folds(brain.template), folds(brain.mask)]
    before, after = (
        np.var(pet - np.linalg.lstsq(np.transpose(rows), pet)[0] @ rows)
        for rows in (np.array(known), np.array([*known, *map(folds, ramps)]))
    )
    return float(np.sqrt(max(1 - after / before, 0)))


def _align_scan(
    scan: Mapping[str, Volume], lead: Volume, brain: Brain, start: NDArray[np.float64]
) -> dict[str, Anatomy]:
    """A rough likeness of PET comes close. The uptake that MR then predicts is like enough for the rest."""

    def seen_through(transform: NDArray[np.float64]) -> dict[str, tuple[Image, list[Image]]]:
        back = np.linalg.inv(transform)
        return {channel: normalised(channel, api.moved(image, back), brain) for channel, image in scan.items()}

    def predicted(channels: Mapping[str, tuple[Image, list[Image]]]) -> Image:
        return likely_uptake([ramp for _, ramps in channels.values() for ramp in ramps], brain)

    pet = replace(brain.pet, values=blur(brain.capped, 4))
    points = api.positions_mm(pet, np.argwhere(brain.mask)[::20])
    likeness = rough_uptake(next(iter(scan)), api.moved(lead, np.linalg.inv(start)), brain)
    rough = api.register(pet, likeness, brain.mask, sample_mm=7)
    transform = start if rough is None else start @ rough
    for _ in range(4):
        guide = replace(pet, values=blur(predicted(seen_through(transform)), 4))
        # The guide's outline is the PET's own, so only the interior says where the MR lies.
        fine = api.register(pet, guide, brain.interior, sample_mm=4.5)
        transform = transform if fine is None else transform @ fine
        if fine is None or api.displacement_mm(fine, points) < 1:
            break
    channels = seen_through(transform)
    motion_mm = api.displacement_mm(transform, points)
    agreement = _agreement([ramp for _, ramps in channels.values() for ramp in ramps], brain)
    return {channel: Anatomy(image, ramps, motion_mm, agreement) for channel, (image, ramps) in channels.items()}


def _by_top_of_head(image: Volume, brain: Brain) -> NDArray[np.float64]:
    """A start for MR from another session: the shift that brings the two crowns together."""
    start = np.eye(4)
    head = image.values > 0.2 * np.percentile(image.values, 99)
    if head.any():
        for sign, points in (
            (1, api.positions_mm(image, np.argwhere(head))),
            (-1, api.positions_mm(brain.pet, np.argwhere(brain.support))),
        ):
            start[:3, 3] += sign * points[points[:, 2] > np.percentile(points[:, 2], 99.9) - 90].mean(axis=0)
    return start
