"""Writing parts of one bed that lack some detectors, counts or time. Each records what was done."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.cut import Cut
from sparsepet_clinical.raw.parts import NORMS, Part
from sparsepet_clinical.raw.petric import write_petric
from sparsepet_clinical.raw.raw_set import RawSet
from sparsepet_clinical.raw.read import decode
from sparsepet_clinical.raw.rewrite import copy_corrections
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.detector import with_detector_terms
from sparsepet_clinical.tomography.dead_crystals import TooFewCountsError, find_layout
from sparsepet_clinical.tomography.layout import Layout, parse_layout
from sparsepet_clinical.tomography.thinning import has_whole_counts, remainder, thin

# A scanner with a few failed blocks still counts as a full one.
_FULL_SHARE = 0.95


@dataclass(frozen=True, kw_only=True)
class Thinning:
    """What the first part keeps. A window may end at infinity."""

    layout: str = "full"
    keep_fraction: float = 1.0
    window_s: tuple[float, float] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.keep_fraction <= 1:
            raise InputError(f"The fraction to keep is {self.keep_fraction}, but it must be above 0 and at most 1.")


def write_parts(raw_set: RawSet, folders: Sequence[Path], thinning: Thinning, n_beds: int | None) -> list[float]:
    """Write the part into the first folder and the rest into any second. Returns the events read, and those in each."""
    cuts = _cuts(raw_set, thinning, has_rest=len(folders) > 1)
    # Thinning twice with one seed must not draw the same numbers again.
    rng = np.random.default_rng([thinning.seed, round(raw_set.emission.info.kept_fraction * 1e9)])
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        copy_corrections(raw_set.companions, folder)
    write = _write_lists if raw_set.part is Part.LIST_MODE else _write_sinograms
    return write(raw_set, dict(zip(folders, cuts, strict=True)), rng, n_beds)


def _cuts(raw_set: RawSet, thinning: Thinning, *, has_rest: bool) -> list[Cut]:
    emission, window_s, duration_s = raw_set.emission, thinning.window_s, math.inf
    layout = parse_layout(thinning.layout, emission.origin.scanner)
    if window_s:
        if raw_set.part not in (Part.LIST_MODE, Part.GE_LIST_MODE, Part.PETSIRD):
            raise InputError(f"{emission.path.name} is a sinogram, but a window needs list mode. Use --keep-fraction.")
        if has_rest or math.isinf(window_s[1]):
            duration_s = emission.info.duration_s or decode(raw_set).info.duration_s or 0
        window_s = (window_s[0], duration_s if math.isinf(window_s[1]) else window_s[1])
    cut = Cut(window_s, (0, thinning.keep_fraction), None if layout.present.all() else layout)
    return [cut, cut.rest(duration_s)] if has_rest else [cut]


def _write_lists(raw_set: RawSet, cuts: dict[Path, Cut], rng: np.random.Generator, n_beds: int | None) -> list[float]:
    from sparsepet_clinical.raw.siemens.parts import split_list

    emission = raw_set.emission
    whole, parts = split_list(emission.interfile, cuts, rng)
    for part, layout in zip(parts, _layouts(whole, list(cuts.values())), strict=True):
        part.finish(replace(emission.info, n_beds=emission.info.n_beds or n_beds), layout)
    assert whole.crystal_counts is not None
    return [whole.crystal_counts.sum() / 2, *(part.n_events for part in parts)]


def _write_sinograms(
    raw_set: RawSet, cuts: dict[Path, Cut], rng: np.random.Generator, n_beds: int | None
) -> list[float]:
    def write(scan: Acquisition, folder: Path, layout: Layout | None) -> float:
        scan = replace(scan, layout=layout, info=replace(scan.info, n_beds=scan.info.n_beds or n_beds))
        if not (n_events := float(scan.prompts.sum(dtype=float))):
            raise InputError(f"A part of {raw_set.emission.path.name} would hold no events. Keep more of them.")
        # A norm that has no file of its own to copy goes as factors.
        has_file = scan.norm is None or any(part in raw_set.companions for part in NORMS)
        write_petric(scan if has_file else with_detector_terms(scan), folder)
        return n_events

    (folder, cut), *others = cuts.items()
    scan = decode(raw_set, cut.window_s)
    layouts = _layouts(scan, list(cuts.values()))
    if others and not has_whole_counts(scan):
        raise InputError(f"{raw_set.emission.path.name} is not in whole counts, so it has no independent parts.")
    # The layout comes second, as the events that it drops belong to neither part.
    part = thin(scan, None, cut.share, rng) if cut.share < 1 else scan
    kept = thin(part, cut.layout, 1, rng) if cut.layout else part
    n_events = [float(scan.prompts.sum(dtype=float)), write(kept, folder, layouts[0])]
    for folder, other in others:
        rest = remainder(scan, part) if cut.share < 1 else decode(raw_set, other.window_s)
        n_events.append(write(rest, folder, layouts[1]))
        n_events[0] += n_events[-1] * (cut.share == 1)
    return n_events


def _layouts(scan: Acquisition, cuts: Sequence[Cut]) -> list[Layout | None]:
    """What each part records. The whole scan shows its dead crystals better than a part's few counts could."""
    wanted, existing = cuts[0].layout, scan.layout
    try:
        existing = existing or find_layout(scan)
    except InputError as error:
        if wanted and not isinstance(error, TooFewCountsError):
            raise InputError(
                "The scan's counts show that crystals are already missing. Start from a full scan."
            ) from None
    if wanted and existing and not existing.present.all():
        if existing.present.mean() < _FULL_SHARE:
            raise InputError(f"The scan is already sparse ({existing.name}). Start from the full scan.")
        wanted = Layout(f"{wanted.name} with dead crystals", wanted.present & existing.present)
    return [wanted if cut.layout else existing for cut in cuts]
