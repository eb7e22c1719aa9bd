"""How a scanner's crystal pairs are arranged as a sinogram of shape (plane, view, bin)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.scanner import DEMO, LONG_SIGNA, MMR, SIGNA, Scanner

MAX_BINS = 2_000_000_000
MAX_RINGS = 1024
MAX_CRYSTALS = 4096


class Segment(NamedTuple):
    """The ring differences (second crystal's ring minus the first's) that share a stack of planes."""

    lowest: int
    highest: int

    @property
    def nearest(self) -> int:
        """The smallest absolute ring difference."""
        return max(self.lowest, -self.highest, 0)

    def n_planes(self, n_rings: int) -> int:
        n_pairs = n_rings - self.nearest
        return n_pairs if self.lowest == self.highest else 2 * n_pairs - 1


class RingPairs(NamedTuple):
    """One entry for each pair of rings, sorted by plane."""

    plane: NDArray[np.intp]
    first: NDArray[np.intp]
    second: NDArray[np.intp]


@dataclass(frozen=True)
class SinogramGeometry:
    """Planes follow the order of `segments`. Fewer views than half the crystals means mashed views."""

    scanner: Scanner
    segments: tuple[Segment, ...]
    n_views: int
    n_bins: int
    arc_corrected: bool = False

    def __post_init__(self) -> None:
        n_rings, n_crystals = self.scanner.n_rings, self.scanner.n_crystals
        if n_rings > MAX_RINGS or n_crystals > MAX_CRYSTALS or self.n_planes * self.n_views * self.n_bins > MAX_BINS:
            raise InputError(
                f"A sinogram of shape {self.shape} from {n_rings} rings of {n_crystals} crystals is past the limit "
                f"of {MAX_BINS:,} bins, {MAX_RINGS} rings and {MAX_CRYSTALS} crystals a ring."
            )
        if self.n_views < 1 or n_crystals % (2 * self.n_views):
            raise InputError(f"{self.n_views} views do not divide half of the ring's {n_crystals} crystals.")
        ordered = sorted(self.segments)
        edges = [-n_rings, *(edge for low, high in ordered for edge in (low - 0.25, high + 0.25)), n_rings]
        if not ordered or edges != sorted(edges):
            raise InputError(f"The segments' ring differences overlap, or do not fit {n_rings} rings.")
        if self.arc_corrected and not self.scanner.arc_bin_mm:
            raise InputError("The sinogram is arc-corrected, but its header gives no bin size.")
        too_wide = self.bin_mm * (self.n_bins // 2) >= self.scanner.radius_mm
        if self.n_bins < 2 or (too_wide if self.arc_corrected else self.n_bins >= n_crystals):
            raise InputError(f"{self.n_bins} radial bins do not fit inside the ring of {self.scanner.name}.")

    @property
    def n_planes(self) -> int:
        return sum(segment.n_planes(self.scanner.n_rings) for segment in self.segments)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.n_planes, self.n_views, self.n_bins

    @property
    def mashing(self) -> int:
        """How many neighbouring views were summed into one."""
        return self.scanner.n_crystals // (2 * self.n_views)

    @property
    def bin_mm(self) -> float:
        """The width of the central bin."""
        natural = self.scanner.radius_mm * np.pi / self.scanner.n_crystals
        return (self.arc_corrected and self.scanner.arc_bin_mm) or natural

    @property
    def half_angles(self) -> NDArray[np.float64]:
        """For each bin, the angle whose sine is its signed distance from the axis over the radius."""
        steps = (np.arange(self.n_bins) - self.n_bins // 2) * self.bin_mm / self.scanner.radius_mm
        return np.arcsin(steps) if self.arc_corrected else steps

    @property
    def field_radius_mm(self) -> float:
        return float(self.scanner.radius_mm * np.sin(-self.half_angles[0]))

    @cached_property
    def segment_planes(self) -> tuple[slice, ...]:
        """Each segment's planes."""
        ends = np.cumsum([0, *(segment.n_planes(self.scanner.n_rings) for segment in self.segments)]).tolist()
        return tuple(map(slice, ends, ends[1:]))

    @cached_property
    def plane_of_rings(self) -> NDArray[np.intp]:
        """(first ring, second ring): the plane that holds the pair, or -1."""
        first, second = np.indices((self.scanner.n_rings,) * 2)
        planes = np.full_like(first, -1)
        for segment, stack in zip(self.segments, self.segment_planes, strict=True):
            inside = (second - first >= segment.lowest) & (second - first <= segment.highest)
            index = (first + second - segment.nearest)[inside]
            planes[inside] = stack.start + (index // 2 if segment.lowest == segment.highest else index)
        return planes

    @cached_property
    def ring_pairs(self) -> RingPairs:
        first, second = np.nonzero(self.plane_of_rings >= 0)
        planes = self.plane_of_rings[first, second]
        order = np.argsort(planes, kind="stable")
        return RingPairs(planes[order], first[order], second[order])

    @cached_property
    def first_pairs(self) -> NDArray[np.intp]:
        """For each plane, where its entries begin in `ring_pairs`."""
        return np.searchsorted(self.ring_pairs.plane, np.arange(self.n_planes))

    @cached_property
    def pairs_per_plane(self) -> NDArray[np.float32]:
        return np.bincount(self.ring_pairs.plane).astype(np.float32)

    @cached_property
    def ring_sums(self) -> NDArray[np.intp]:
        """For each plane, the sum of its two rings: where it crosses the axis, in half rings."""
        sums = np.empty(self.n_planes, np.intp)
        sums[self.ring_pairs.plane] = self.ring_pairs.first + self.ring_pairs.second
        return sums

    def crystal_pairs(self, steps: NDArray[np.intp] | None = None) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """(unmashed view, bin): the first and second crystal, the nearest ones if arc-corrected.

        `steps` gives other radial positions, as signed numbers of uncorrected bins from the axis.
        """
        n = self.scanner.n_crystals
        if steps is None:
            steps = np.rint(self.half_angles * n / np.pi).astype(np.intp)
        views = np.arange(n // 2)[:, None]
        return (views + steps // 2) % n, (views - (steps + 1) // 2 + n // 2) % n

    def line_ends_mm(self) -> NDArray[np.float64]:
        """(end, unmashed view, bin, xy): where each line meets the ring."""
        n = self.scanner.n_crystals
        if self.arc_corrected:
            views = np.arange(n // 2)[:, None] * 2 * np.pi / n
            angles = np.stack([views + self.half_angles, views - self.half_angles + np.pi])
        else:
            angles = np.stack(self.crystal_pairs()) * 2 * np.pi / n
        angles += np.radians(self.scanner.view_offset_deg)
        return self.scanner.radius_mm * np.stack([np.sin(angles), -np.cos(angles)], axis=-1)


def spanned_segments(span: int, max_ring_difference: int) -> tuple[Segment, ...]:
    """Segments in Siemens' order, 0, -1, +1, ... A span of 2 gives GE's segments."""
    segments = [Segment(-(span // 2), span // 2)]
    for lowest in range(span // 2 + 1, max_ring_difference + 1, span):
        highest = min(lowest + span - 1, max_ring_difference)
        segments += [Segment(-highest, -lowest), Segment(lowest, highest)]
    return tuple(segments)


GEOMETRIES = {
    "signa": SinogramGeometry(SIGNA, spanned_segments(2, 44), 224, 357),
    "signa-long": SinogramGeometry(LONG_SIGNA, spanned_segments(2, 44), 224, 357),
    "mmr": SinogramGeometry(MMR, spanned_segments(11, 60), 252, 344),
    "mmr-span1": SinogramGeometry(MMR, spanned_segments(1, 60), 252, 344),
    "demo": SinogramGeometry(DEMO, spanned_segments(2, 17), 144, 191),
}
