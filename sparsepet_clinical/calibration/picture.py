"""The picture by which a physicist checks both phantoms' fit."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray

from sparsepet_clinical.calibration.asymmetric import Matched
from sparsepet_clinical.calibration.cylinder import axes_mm
from sparsepet_clinical.calibration.uniform import Measured
from sparsepet_clinical.imaging.resample import grid_around, moved, resample, smoothed
from sparsepet_clinical.imaging.volume import WATER_PER_MM, Volume, median_by_mass
from sparsepet_clinical.tomography.placement import scanner_to_patient, to_gantry

_ORANGE, _BLUE = "#e06c00", "#0072b2"
_BLUR_MM, _PIXEL_MM, _WIDTH_MM = 8.0, 2.0, 380.0
# The axis of `values` that is looked along, and the patient's directions across and up the page.
_VIEWS = ((0, "R to L", "P to A"), (1, "R to L", "F to H"), (2, "A to P", "F to H"))


def draw_fits(measured: Measured | None, matches: Sequence[Matched]) -> Figure:
    n_rows = len(matches) + (measured is not None)
    figure = Figure(figsize=(14, 3.7 * n_rows), layout="constrained")
    rows = list(figure.subfigures(n_rows, squeeze=False)[:, 0])
    if measured is not None:
        _draw_uniform(rows.pop(0), measured)
    for row, matched in zip(rows, matches, strict=True):
        _draw_match(row, matched)
    return figure


def _draw_uniform(row: SubFigure, measured: Measured) -> None:
    row.suptitle("Uniform phantom, with the outline of its mu-map (orange) and the region measured (blue)")
    across, along, radial, axial = row.subplots(1, 4)
    image, region, cylinder = measured.image, measured.region, measured.cylinder
    shares, (z, y, x) = image.values / measured.bq_per_ml, axes_mm(image)
    blurred, mu = smoothed(image, _BLUR_MM).values / measured.bq_per_ml, resample(measured.mu_map, image).values
    slices, middle = region.any(axis=(1, 2)), int(abs(y - cylinder.centre_mm[1]).argmin())
    cuts = (
        (across, y, "y (mm)", [each[slices].mean(axis=0) for each in (shares, mu, region)]),
        (along, z, "z (mm)", [each[:, middle] for each in (blurred, mu, region)]),
    )
    for axes, down, name, (values, map_values, inside) in cuts:
        axes.pcolormesh(x, down, values, cmap="gray_r", vmin=0, vmax=1.6)
        _outline(axes, x, down, map_values, [WATER_PER_MM / 2], _ORANGE)
        _outline(axes, x, down, inside, [0.5], _BLUE)
        limits = cylinder.centre_mm[:, None] + (cylinder.radius_mm + 40) * np.array([-1, 1])
        axes.set(xlabel="x (mm)", ylabel=name, aspect="equal", xlim=limits[0])
    across.set_ylim(limits[1, ::-1])

    radii = np.hypot(*cylinder.around_axis(image)[1:])
    rings = (radii[slices] / 4).astype(int).ravel()
    shown = np.unique(rings[rings <= cylinder.radius_mm / 4])
    means = np.bincount(rings, shares[slices].ravel())[shown] / np.bincount(rings)[shown]
    radial.plot(4 * shown + 2, 100 * means, color="black")
    radial.axvspan(0, radii[region].max(), color=_BLUE, alpha=0.1)
    axial.plot(z, 100 * shares.mean(axis=(1, 2), where=radii <= radii[region].max()), color="black")
    axial.axvspan(*z[slices][[0, -1]], color=_BLUE, alpha=0.1)
    for axes, name in ((radial, "Distance from the axis (mm)"), (axial, "z (mm)")):
        axes.axhline(100, color="grey", linewidth=0.8)
        axes.set(xlabel=name, ylabel="% of the assay", ylim=(80, 120))


def _draw_match(row: SubFigure, matched: Matched) -> None:
    (best, rival, *_), bed_mm = matched.fits, matched.scan.info.bed_mm or 0
    row.suptitle(
        f"Asymmetric phantom, {matched.position}, table at {bed_mm:g} mm: "
        "maximum projections of the console's image, with contours of ours (orange)"
    )
    to_patient, span_mm = scanner_to_patient(matched.position), np.ptp(axes_mm(matched.ours)[0])
    centre = to_patient[:3, :3] @ best.alignment.offset_mm
    grid = grid_around(centre, [_WIDTH_MM, _WIDTH_MM, 0.86 * span_mm], _PIXEL_MM)
    console, ours, other = (
        _on(grid, volume, to_patient @ transform)
        for volume, transform in (
            (matched.console, np.eye(4)),
            (matched.ours, to_gantry(best.alignment)),
            (matched.ours, to_gantry(rival.alignment)),
        )
    )
    # The view in which the next best orientation is most plainly wrong.
    telling = max(_VIEWS, key=lambda view: abs(other.max(axis=view[0]) - ours.max(axis=view[0])).sum())
    panels = [(view, ours, f"Found: correlation {best.correlation:.2f}") for view in _VIEWS]
    panels.append((telling, other, f"Next best, rejected: {rival.correlation:.2f}"))
    for axes, ((axis, across, up), values, title) in zip(row.subplots(1, 4), panels, strict=True):
        down_mm, across_mm = (each for k, each in enumerate(axes_mm(grid)) if k != axis)
        axes.pcolormesh(across_mm, down_mm, console.max(axis=axis), cmap="gray_r", vmin=0, vmax=console.max())
        levels = np.unique([0.6 * median_by_mass(values), 0.45 * values.max(), 0.7 * values.max()])
        _outline(axes, across_mm, down_mm, values.max(axis=axis), levels.tolist(), _ORANGE)
        axes.set(xlabel=f"{across} (mm)", ylabel=f"{up} (mm)", aspect="equal", title=title)
        axes.yaxis.set_inverted(axis == 0)


def _on(grid: Volume, volume: Volume, transform: NDArray[np.float64]) -> NDArray[np.float32]:
    return resample(moved(smoothed(volume, _BLUR_MM), transform), grid).values


def _outline(
    axes: Axes,
    x: NDArray[np.float64],
    y: NDArray[np.float64],
    values: NDArray[np.generic],
    levels: list[float],
    colour: str,
) -> None:
    axes.contour(x, y, values.astype(float), levels, colors=colour, linewidths=1)
