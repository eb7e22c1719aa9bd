"""The rows of pictures in the reports: before, after, their difference, and where it is significant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import minimum_filter

from sparsepet_clinical.imaging.resample import bounding_box, cropped, on_grid, positions_mm
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.qa.pictures import Cuts, Plane, centre_of_uptake_mm, display_range
from sparsepet_clinical.qa.significance_map import Significance
from sparsepet_clinical.qa.verdict import quantity

WHITE, BLACK, BLUE, RED, GREEN = (255, 255, 255), (0, 0, 0), (20, 90, 220), (220, 30, 30), (0, 160, 70)
_DIFFERENCE_SHARE = 0.25
_VISIBLE_SHARE = 0.06
_SEE_THROUGH = 0.7
_MARGIN = 4

Colour = tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class Shown:
    """A job's images, each with its description.

    `before` and `reference` are in the units of `after`, and `in_regions` is on its grid.
    """

    after: tuple[str, Volume]
    before: tuple[str, Volume] | None = None
    reference: Volume | None = None
    in_regions: NDArray[np.bool_] | None = None
    significance: Significance | None = None
    others: Sequence[tuple[str, Volume]] = ()


@dataclass(frozen=True)
class Panel:
    """A picture for each of the `VIEWS`. `colours` run evenly from the first of `ends` to the second."""

    title: str
    caption: str
    pictures: Sequence[Image.Image]
    colours: tuple[Colour, ...]
    ends: tuple[str, str]


@dataclass(frozen=True)
class Panels:
    """`measured` shows no voxel of the result, so it can go where a held result cannot."""

    rows: list[Panel]
    measured: Panel | None
    cut: str
    """Where the planes cross."""


def draw_panels(shown: Shown, *, at_worst: bool = True) -> Panels:
    """All that compare share their grey scale and their cuts, which `at_worst` puts through a significant change."""
    after = shown.after[1]
    before = shown.before and on_grid(shown.before[1], after)
    # The measured image sets the scale, so that a result that has gone wrong looks it.
    window = display_range(before or after)
    point_mm, cut = _point(shown, shown.significance if at_worst else None)
    visible = _visible(after, before, window[1], point_mm)
    grid, box = cropped(after, visible, _MARGIN), bounding_box(visible, _MARGIN)
    cuts = Cuts(grid, point_mm)

    def grey(title: str, caption: str, volume: Volume) -> Panel:
        return _grey_panel(title, caption, cuts, replace(grid, values=on_grid(volume, after).values[box]), window)

    rows = [grey("After" if before else "Result", *shown.after)]
    measured = None
    if shown.before and before:
        rows.insert(0, measured := grey("Before", shown.before[0], before))
        change = grid.values - before.values[box]
        rows.append(_difference_panel(cuts, change, _DIFFERENCE_SHARE * window[1]))
    if shown.significance:
        backdrop = before.values[box] if before else np.zeros_like(grid.values)
        rows.append(measured := _significance_panel(cuts, grid, shown.significance, backdrop, window))
    if shown.reference:
        rows.append(grey("Reference", "As it was scored", shown.reference))
    if shown.in_regions is not None:
        rows.append(_regions_panel(before or after, shown.in_regions, visible, window))
    for description, volume in shown.others:
        rows.append(_grey_panel("Also made", description, Cuts(volume, point_mm), volume, display_range(volume)))
    return Panels(rows, measured, f"The planes cross at {cut}, LPS ({', '.join(f'{round(x)}' for x in point_mm)}) mm.")


def _point(shown: Shown, found: Significance | None) -> tuple[NDArray[np.float64], str]:
    if found:
        sizes = np.abs(np.nan_to_num(found.scores.values))
        worst = np.unravel_index(sizes.argmax(), sizes.shape)
        if sizes[worst] > found.threshold:
            return positions_mm(found.scores, worst), "the most significant change"
    return centre_of_uptake_mm((shown.before or shown.after)[1]), "the centre of uptake"


def _visible(after: Volume, before: Volume | None, black: float, point_mm: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The point, and wherever either image is not all but white."""
    keep = np.abs(after.values) > _VISIBLE_SHARE * black
    if before:
        keep |= before.values > _VISIBLE_SHARE * black
    if not keep.any():
        return ~keep
    index = np.rint(np.linalg.solve(after.affine, [*point_mm, 1])[2::-1]).astype(int)
    keep[tuple(np.clip(index, 0, np.array(keep.shape) - 1))] = True
    return keep


def _ramp(plane: Plane, low: float, high: float, colours: Sequence[Colour]) -> NDArray[np.float64]:
    stops = np.linspace(low, high, len(colours))
    return np.stack([np.interp(plane, stops, channel) for channel in zip(*colours, strict=True)], axis=-1)


def _grey_panel(title: str, caption: str, cuts: Cuts, volume: Volume, window: tuple[float, float]) -> Panel:
    pictures = cuts.pictures([_ramp(plane, *window, (WHITE, BLACK)) for plane in cuts.planes(volume.values)])
    return Panel(title, f"{caption} ({volume.units})", pictures, (WHITE, BLACK), (_end(window[0]), _end(window[1])))


def _difference_panel(cuts: Cuts, change: NDArray[np.float32], reach: float) -> Panel:
    colours = (BLUE, WHITE, RED)
    pictures = cuts.pictures([_ramp(plane, -reach, reach, colours) for plane in cuts.planes(change)])
    caption = "After less before. It should look like noise, not like anatomy or a lesion"
    return Panel("Difference", caption, pictures, colours, (_end(-reach), f"+{_end(reach)}"))


def _significance_panel(
    cuts: Cuts, grid: Volume, found: Significance, backdrop: NDArray[np.float32], window: tuple[float, float]
) -> Panel:
    # Marked before the planes are enlarged, since interpolation would take a lone voxel under the threshold.
    own = (found.scores.values > found.threshold).astype(np.float32) - (found.scores.values < -found.threshold)
    marks = np.zeros(grid.values.shape, np.float32)
    if is_marked := bool(own.any()):
        marks = on_grid(cropped(replace(found.scores, values=own), own != 0), grid, "nearest").values
    caption = f"{found.meaning.rstrip('.')}. Marked where the score is over {found.threshold:.3g}"
    title = "Significant change" if is_marked else "No significant change"
    pictures = _marked(cuts, backdrop, window, marks, RED)
    return Panel(title, caption, pictures, (BLUE, BLUE, WHITE, RED, RED), ("removed", "added"))


def _regions_panel(
    scan: Volume, in_regions: NDArray[np.bool_], visible: NDArray[np.bool_], window: tuple[float, float]
) -> Panel:
    """It has cuts of its own, through the regions' hottest voxel, and shows a region that missed the body too."""
    keep = visible | in_regions
    grid, marks = cropped(scan, keep, _MARGIN), in_regions[bounding_box(keep, _MARGIN)]
    hottest = np.unravel_index(np.where(marks, grid.values, -np.inf).argmax(), marks.shape)
    pictures = _marked(Cuts(grid, positions_mm(grid, hottest)), grid.values, window, marks.astype(np.float32), GREEN)
    caption = "Where the masks lie, cut through their hottest voxel"
    return Panel("Regions", caption, pictures, (WHITE, WHITE, GREEN, GREEN), ("outside", "inside"))


def _marked(
    cuts: Cuts, backdrop: NDArray[np.float32], window: tuple[float, float], marks: NDArray[np.float32], colour: Colour
) -> list[Image.Image]:
    """Marks of 1 are painted in `colour`, and those of -1 in blue."""
    painted = []
    for plane, mark in zip(cuts.planes(backdrop), cuts.planes(marks), strict=True):
        # Solid at its edge, so that a small mark stands out, and thinner inside, so that what it covers shows.
        cover = np.clip(3 * np.abs(mark), 0, 1)
        opacity = (cover - _SEE_THROUGH * minimum_filter(cover == 1, 5))[..., None]
        paint = np.where(mark[..., None] > 0, colour, BLUE)
        painted.append((1 - opacity) * _ramp(plane, *window, (WHITE, (90, 90, 90))) + opacity * paint)
    return cuts.pictures(painted)


def _end(value: float) -> str:
    return quantity(float(f"{value:.3g}"))
