"""Cylindrical scanners as data.

Axes and numbering are STIR's. Seen from the bed, x points right, y down and z out of the gantry, with the
origin at the scanner's centre. Ring 0 is the deepest; crystal 0 is at the top and numbers rise clockwise.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Protocol:
    """A scanner's usual reconstruction."""

    subsets: int
    iterations: int
    filter_mm: float
    matrix: int
    pixel_mm: float


@dataclass(frozen=True, kw_only=True)
class Scanner:
    """`n_crystals` counts the positions in a ring, virtual ones too."""

    name: str
    n_rings: int
    n_crystals: int
    inner_radius_mm: float
    depth_of_interaction_mm: float = 0.0
    ring_pitch_mm: float
    view_offset_deg: float = 0.0
    arc_bin_mm: float | None = None
    """The width of a bin in this scanner's arc-corrected sinograms."""
    block: tuple[int, int] = (1, 1)
    """Positions in a detector block: (axial, transaxial)."""
    virtual_crystals: bool = False
    """Whether each block's first transaxial position is a gap and not a crystal."""
    protocol: Protocol | None = None
    energy_resolution: float | None = field(default=None, compare=False)
    """The photopeak's FWHM at 511 keV, as a share of that energy."""
    energy_window_kev: tuple[float, float] | None = field(default=None, compare=False)
    """The usual one, for a scan that does not state its own."""

    @property
    def radius_mm(self) -> float:
        """The radius at which lines of response end."""
        return self.inner_radius_mm + self.depth_of_interaction_mm

    @property
    def length_mm(self) -> float:
        return self.n_rings * self.ring_pitch_mm

    @property
    def ring_z_mm(self) -> NDArray[np.float64]:
        return (np.arange(self.n_rings) - (self.n_rings - 1) / 2) * self.ring_pitch_mm

    @property
    def real_crystals(self) -> NDArray[np.bool_]:
        """(ring, crystal): False at the virtual positions."""
        real = np.ones((self.n_rings, self.n_crystals), bool)
        real[:, :: self.block[1]] = not self.virtual_crystals
        return real


SIGNA = Scanner(
    name="GE Signa PET/MR",
    n_rings=45,
    n_crystals=448,
    inner_radius_mm=311.8,
    depth_of_interaction_mm=8.5,
    ring_pitch_mm=5.56,
    view_offset_deg=-5.23,
    arc_bin_mm=2.01565,
    block=(9, 4),
    protocol=Protocol(subsets=28, iterations=2, filter_mm=5.0, matrix=192, pixel_mm=3.125),
    energy_resolution=0.105,
    energy_window_kev=(425.0, 650.0),
)
LONG_SIGNA = replace(SIGNA, name="SparsePET double Signa", n_rings=2 * SIGNA.n_rings)
MMR = Scanner(
    name="Siemens mMR",
    n_rings=64,
    n_crystals=504,
    inner_radius_mm=328.0,
    depth_of_interaction_mm=7.0,
    ring_pitch_mm=4.0625,
    arc_bin_mm=2.08626,
    block=(8, 9),
    virtual_crystals=True,
    protocol=Protocol(subsets=21, iterations=3, filter_mm=4.7, matrix=288, pixel_mm=2.08626),
    energy_resolution=0.145,
    energy_window_kev=(430.0, 610.0),
)
DEMO = Scanner(
    name="SparsePET demo",
    n_rings=18,
    n_crystals=288,
    inner_radius_mm=272.0,
    depth_of_interaction_mm=8.0,
    ring_pitch_mm=6.0,
    arc_bin_mm=3.05433,
    block=(6, 4),
    protocol=Protocol(subsets=18, iterations=3, filter_mm=6.0, matrix=128, pixel_mm=3.75),
    energy_resolution=0.12,
    energy_window_kev=(425.0, 650.0),
)
_PRT_1 = Scanner(name="PRT-1", n_rings=16, n_crystals=384, inner_radius_mm=380.0, ring_pitch_mm=6.75, arc_bin_mm=3.1088)
_BY_NAME = {scanner.name.lower(): scanner for scanner in (SIGNA, LONG_SIGNA, MMR, DEMO, _PRT_1)} | {
    "signa pet/mr": SIGNA,
    "mmr": MMR,
    "2008": MMR,
    "rpt": _PRT_1,
}


def known_scanner(name: str) -> Scanner | None:
    """The scanner that headers call `name`, if it is built in."""
    return _BY_NAME.get(" ".join(name.lower().split()))
