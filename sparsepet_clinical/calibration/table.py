"""What scans of the asymmetric phantom show of the table's reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.placement import Alignment

MAX_OFFSET_MM = 30.0
"""No PET ring stands further than this from its console's isocentre."""
_AGREEMENT_MM = 3.0
_MOVED_MM = 10.0
_TRAVELS: tuple[Literal[1, -1], ...] = (-1, 1)


@dataclass(frozen=True)
class Sighting:
    """Where the scanner's centre lay along the table, in a console image's coordinates, for one reading."""

    bed_mm: float
    centre_mm: float
    frame_of_reference: str
    console_middle_mm: float | None
    """The middle of that image, where it spans just this bed position."""


@dataclass(frozen=True)
class Table:
    travel: Literal[1, -1] | None
    axial_origin: Literal["table", "landmark"]
    offset_mm: float


def table_from(sightings: Sequence[Sighting]) -> Table:
    """The centre lies at `offset + travel * (reading - landmark)`, and only one frame of reference keeps a landmark."""
    moves = [
        (one.bed_mm - other.bed_mm, one.centre_mm - other.centre_mm)
        for one, other in combinations(sightings, 2)
        if one.frame_of_reference == other.frame_of_reference
    ]
    travels = [way for way in _TRAVELS if all(abs(way * read - seen) <= _AGREEMENT_MM for read, seen in moves)]
    if not travels:
        read, seen = max(moves, key=lambda move: abs(abs(move[0]) - abs(move[1])))
        raise InputError(
            f"Between two scans the table's reading moved by {abs(read):.1f} mm, but the console's images by "
            f"{abs(seen):.1f} mm. Scan both within one exam, without moving the phantom or the landmark."
        )
    offsets = {way: np.array([one.centre_mm - way * one.bed_mm for one in sightings]) for way in travels}
    from_zero = [
        way for way, each in offsets.items() if abs(each).max() <= MAX_OFFSET_MM and np.ptp(each) <= _AGREEMENT_MM
    ]
    if from_zero:
        way = from_zero[0] if len(from_zero) == 1 else Alignment.travel
        shown = len(from_zero) == 1 and (
            any(abs(read) >= _MOVED_MM for read, _ in moves)
            or max(abs(one.bed_mm) for one in sightings) > MAX_OFFSET_MM
        )
        if shown or way == Alignment.travel:
            return Table(way if shown else None, "table", float(offsets[way].mean()))
    from_middle = [one.centre_mm - one.console_middle_mm for one in sightings if one.console_middle_mm is not None]
    travel = travels[0] if any(abs(read) >= _MOVED_MM for read, _ in moves) else None
    return Table(travel, "landmark", float(np.mean(from_middle or 0.0)))
