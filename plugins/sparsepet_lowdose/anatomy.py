"""Bringing MR into register with the PET, whatever their headers claim, and judging how well it fits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_lowdose.brain import Brain
from sparsepet_lowdose.filters import Image, blur
from sparsepet_lowdose.fit import MIN_AGREEMENT, Fit, judge_fit
from sparsepet_lowdose.tissue import likely_uptake, normalised, rough_uptake


@dataclass(frozen=True, eq=False)
class Anatomy:
    """One MR channel on the brain's grid. `transform` leads from PET to MR, and moves the brain by `motion_mm`."""

    image: Image
    ramps: list[Image]
    transform: NDArray[np.float64]
    motion_mm: float
    fit: Fit


def align_mr(mr: Mapping[str, Volume], brain: Brain) -> dict[str, Anatomy]:
    """Register each scan rigidly."""
    found: dict[str, Anatomy] = {}
    for scan in by_scan(mr):
        lead = api.coarsened(next(iter(scan.values())), 2.0)
        best = _align_scan(scan, lead, brain, np.eye(4))
        if _least_agreement(best) < 1.25 * MIN_AGREEMENT[next(iter(scan))]:
            best = max(best, _align_scan(scan, lead, brain, _by_top_of_head(lead, brain)), key=_least_agreement)
        found |= best
    return {channel: found[channel] for channel in mr}


def by_scan(mr: Mapping[str, Volume]) -> list[dict[str, Volume]]:
    """FA and MD on one grid come from one scan, and move together."""
    scans = [{channel: image} for channel, image in mr.items()]
    if "fa" in mr and "md" in mr and np.allclose(mr["fa"].affine, mr["md"].affine, atol=0.01):
        return [scan for scan in scans if "t1" in scan] + [{"md": mr["md"], "fa": mr["fa"]}]
    return scans


def _least_agreement(scan: Mapping[str, Anatomy]) -> float:
    return min(found.fit.agreement for found in scan.values())


def _align_scan(
    scan: Mapping[str, Volume], lead: Volume, brain: Brain, start: NDArray[np.float64]
) -> dict[str, Anatomy]:
    """A rough likeness of PET comes close. The uptake that MR then predicts is like enough for the rest."""
    pet, points = replace(brain.pet, values=blur(brain.capped, 4)), _points(brain)
    likeness = rough_uptake(next(iter(scan)), api.moved(lead, np.linalg.inv(start)), brain)
    rough = api.register(pet, likeness, brain.mask, sample_mm=7)
    transform = start if rough is None else start @ rough
    for _ in range(4):
        ramps = [ramp for _, ramps in _seen_through(transform, scan, brain).values() for ramp in ramps]
        guide = replace(pet, values=blur(likely_uptake(ramps, brain), 4))
        # The guide's outline is the PET's own, so only the interior says where the MR lies.
        fine = api.register(pet, guide, brain.interior, sample_mm=4.5)
        transform = transform if fine is None else transform @ fine
        if fine is None or api.displacement_mm(fine, points) < 1:
            break
    return placed(scan, brain, transform)


def placed(scan: Mapping[str, Volume], brain: Brain, transform: NDArray[np.float64]) -> dict[str, Anatomy]:
    """One scan's channels where `transform` puts them, judged as they then lie, however it was found."""
    channels = _seen_through(transform, scan, brain)
    motion_mm = api.displacement_mm(transform, _points(brain))
    fit = judge_fit([ramp for _, ramps in channels.values() for ramp in ramps], brain)
    return {channel: Anatomy(image, ramps, transform, motion_mm, fit) for channel, (image, ramps) in channels.items()}


def _seen_through(
    transform: NDArray[np.float64], scan: Mapping[str, Volume], brain: Brain
) -> dict[str, tuple[Image, list[Image]]]:
    back = np.linalg.inv(transform)
    return {channel: normalised(channel, api.moved(image, back), brain) for channel, image in scan.items()}


def _points(brain: Brain) -> NDArray[np.float64]:
    return api.positions_mm(brain.pet, np.argwhere(brain.mask)[::20])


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
