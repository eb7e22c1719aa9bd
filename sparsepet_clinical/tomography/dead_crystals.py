"""Finding from a scan's own counts which crystals recorded nothing."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.crystal_pairs import fan_sums, ring_window
from sparsepet_clinical.tomography.evenness import counts_are_even
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.layout import Layout, parse_layout
from sparsepet_clinical.tomography.regular_layouts import layout_from_empty_bins, name_of

# With 8 counts on a typical crystal, one live crystal in 3,000 is silent by chance.
_MIN_TYPICAL_COUNTS = 8
# A live patch that should have 25 counts has none once in 7e10 times.
_MIN_MISSED_COUNTS = 25
_ADVICE = "Set layout to full, to a pattern such as chessboard:1x1, or to a crystal-mask file."


class TooFewCountsError(InputError):
    """Neither the counts nor the factors tell which crystals exist."""


def layout_of(scan: Acquisition, setting: str = "auto") -> tuple[Layout, str]:
    """The layout that the setting names, or else the recorded one, or else the counts'; and which it was."""
    if setting.strip().lower() != "auto":
        return parse_layout(setting, scan.geometry.scanner), "setting"
    return (find_layout(scan), "data") if scan.layout is None else (scan.layout, "record")


def find_layout(scan: Acquisition) -> Layout:
    """The crystals that are not provably dead. Raises InputError where the data cannot tell."""
    layout = _layout_from(scan.geometry, scan.prompts, scan.crystal_counts)
    if layout is None:
        layout = _layout_from_factors(scan)
        if layout is None or layout.present.all():
            raise TooFewCountsError(f"The scan has too few counts to tell which crystals are missing. {_ADVICE}")
    if not explains_counts(scan, layout):
        raise InputError(f"Crystals seem to be missing, but the sinogram sums too many to tell which. {_ADVICE}")
    return layout


def explains_counts(scan: Acquisition, layout: Layout) -> bool:
    """False where bins sum several crystals, and their counts are more uneven than the layout accounts for."""
    return scan.crystal_counts is not None or _tells_crystals_apart(scan.geometry) or counts_are_even(scan, layout)


def silent_crystals(scan: Acquisition, layout: Layout) -> NDArray[np.bool_] | None:
    """(ring, crystal): the layout's crystals that recorded nothing and have a factor. None with too few counts."""
    found = _layout_from(scan.geometry, scan.prompts, scan.crystal_counts, layout)
    if found is None:
        return None
    silent = layout.present & ~found.present
    if silent.any() and (modelled := _layout_from_factors(scan)):
        silent &= modelled.present
    return silent


def _layout_from_factors(scan: Acquisition) -> Layout | None:
    if scan.factors is None:
        return None
    return _layout_from(scan.geometry, (scan.factors > 0) * np.float32(_MIN_MISSED_COUNTS), None)


def _tells_crystals_apart(geometry: SinogramGeometry) -> bool:
    return ring_window(geometry) == geometry.mashing == 1 and not geometry.arc_corrected


def _layout_from(
    geometry: SinogramGeometry,
    sinogram: NDArray[np.float32],
    crystal_counts: NDArray[np.float64] | None,
    known: Layout | None = None,
) -> Layout | None:
    scanner, exact = geometry.scanner, crystal_counts is not None or _tells_crystals_apart(geometry)
    counts = fan_sums(geometry, sinogram) if crystal_counts is None else crystal_counts
    group = (1, 1) if exact else (ring_window(geometry), geometry.mashing)
    present = np.ones((scanner.n_rings, scanner.n_crystals), bool) if known is None else known.present
    dead = _dead_groups(counts, _in_any(present & scanner.real_crystals, group))
    if dead is None:
        return None
    if not exact and not geometry.arc_corrected and (known is None or known.present.all()):
        present = layout_from_empty_bins(geometry, sinogram).present
    present = present.copy()
    for ring, crystal in np.ndindex(group):
        present[ring : ring + len(dead)] &= ~np.roll(dead, crystal, axis=1)
    return Layout(name_of(present, scanner) or "found in the data", present)


def _in_any(values: NDArray[np.bool_], group: tuple[int, int]) -> NDArray[np.bool_]:
    """(ring, crystal): whether the group that starts there holds a True."""
    n_groups = len(values) - group[0] + 1
    return np.logical_or.reduce([np.roll(values[r : r + n_groups], -c, axis=1) for r, c in np.ndindex(group)])


def _dead_groups(counts: NDArray[np.float64], expected: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """The silent patches that should have had counts, judging by their borders. None if counts are too few."""
    live = counts > 0
    silent = expected & ~live
    if not silent.any():
        return silent
    if not live.any() or np.median(counts[live]) < _MIN_TYPICAL_COUNTS:
        return None

    def live_mean(size: tuple[int, int]) -> NDArray[np.float64]:
        sums, numbers = (
            ndimage.uniform_filter(values, size, mode=("constant", "wrap")) for values in (counts, live.astype(float))
        )
        return np.divide(sums, numbers, out=np.zeros_like(sums), where=numbers > 1e-6)

    patches, n_patches = ndimage.label(silent, np.ones((3, 3)))

    def border(near_size: tuple[int, int], wide_size: tuple[int, int]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Each patch: whether counts stop abruptly at it, and whether they also are many."""
        near = live_mean(near_size)
        levels = (near, live_mean(wide_size) * (near > 0))
        missed, further = (np.bincount(patches[silent], level[silent], n_patches + 1) for level in levels)
        return missed >= further / 2, (missed >= further / 2) & (missed >= _MIN_MISSED_COUNTS)

    # Counts that fade toward a patch, along the scanner and around it, mean that no activity is in its view.
    abrupt, dead_along = border((3, 3), (11, 3))
    dead = silent & (dead_along | border((1, 5), (1, 13))[1])[patches]
    n_unsure = np.count_nonzero(silent & ~dead & abrupt[patches])
    return None if n_unsure > 0.01 * expected.sum() else dead
