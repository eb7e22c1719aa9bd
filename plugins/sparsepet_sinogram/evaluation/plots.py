"""The paper's box, scatter and difference plots, and lesion uptake by size."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsepet_sinogram.evaluation.level import Level
from sparsepet_sinogram.evaluation.methods import DISTORTED, FULL_RING
from sparsepet_sinogram.evaluation.record import Samples
from sparsepet_sinogram.evaluation.similarity import DOMAINS
from sparsepet_sinogram.evaluation.statistics import correlation, mann_whitney
from sparsepet_sinogram.evaluation.subject import DIAMETERS_MM
from sparsepet_sinogram.evaluation.truth import CONTRAST

_UNITS = {"sinogram": "counts", "image": "body means"}
_N_PICTURED = 2
_MOST_POINTS = 100_000


def plots(level: Level) -> Iterator[tuple[str, Figure]]:
    """Each figure, with a name for its file."""
    yield "lesions", _lesions(level)
    yield "boxes", _boxes(level)
    for domain in DOMAINS:
        if (scans := level.pixels(domain)) and len(scans[0]) > 1:
            yield f"{domain}-scatter", _scatter(scans, domain)
    yield "planes", _planes(level.records[0].samples(level.out, "planes"))
    for record in level.records[:_N_PICTURED]:
        yield f"differences-{record.scan}", _differences(record.samples(level.out, "slice"), record.anatomy)


def _panels(n_rows: int, n_columns: int, size: tuple[float, float]) -> tuple[Figure, Sequence[Sequence[Axes]]]:
    figure = Figure(figsize=(size[0] * n_columns + 1, size[1] * n_rows), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False).tolist()


def _lesions(level: Level) -> Figure:
    figure, rows = _panels(2, 2, (5.5, 3.6))
    methods = [method for method in level.methods if method != DISTORTED]
    for row, (name, title) in zip(rows, (("lesion", "uptake"), (CONTRAST, f"{CONTRAST} on paired noise")), strict=True):
        for axes, kind in zip(row, ("", "2:1 "), strict=True):
            for number, method in enumerate(methods):
                sizes = {
                    size: found for size in DIAMETERS_MM if (found := level.values(method, f"{kind}{name} {size} mm"))
                }
                places, colour = np.array(list(sizes)) + 0.25 * (number - (len(methods) - 1) / 2), f"C{number}"
                low, high = ([np.percentile(each, end) for each in sizes.values()] for end in (5, 95))
                axes.vlines(places, low, high, colors=colour)
                axes.plot(places, [np.mean(each) for each in sizes.values()], "o", color=colour, label=method)
            axes.axhline(1, color="grey", linewidth=0.7)
            axes.set(title=f"{kind or '4:1 '}lesions: {title}", xticks=DIAMETERS_MM, xlabel="Diameter, mm")
    figure.legend(*rows[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle("Over the reference's: mean, and 5th to 95th percentile")
    return figure


def _boxes(level: Level) -> Figure:
    figure, rows = _panels(2, 2, (5.5, 3.4))
    for row, domain in zip(rows, DOMAINS, strict=True):
        for axes, name in zip(row, ("SSIM", "MAE"), strict=True):
            groups = {method: found for method in level.methods if (found := level.values(method, f"{domain} {name}"))}
            axes.set_title(f"{domain.capitalize()} {name}" + f", {_UNITS[domain]}" * (name == "MAE"))
            if groups:
                judged = groups.get(level.judged)
                labels = [f"{method}\n{_stars(judged, values)}".strip() for method, values in groups.items()]
                axes.boxplot(list(groups.values()), whis=(5, 95), showfliers=False)
                axes.set_xticklabels([label.replace(" ", "\n") for label in labels])
    figure.suptitle(
        "Against the full ring's data; whiskers at the 5th and 95th percentiles\n"
        f"Mann-Whitney U against {level.judged}: * p < 0.05, ** p < 0.01, *** p < 0.001"
    )
    return figure


def _stars(first: list[float] | None, second: list[float]) -> str:
    p = mann_whitney(first, second)[1] if first else 1
    return "*" * sum(p < limit for limit in (0.05, 0.01, 0.001))


def _scatter(scans: Sequence[Samples], domain: str) -> Figure:
    methods = [method for method in scans[0] if method != FULL_RING]
    figure, (row,) = _panels(1, len(methods), (3.2, 3.7))
    shown = slice(_MOST_POINTS // len(scans))
    original = np.concatenate([scan[FULL_RING] for scan in scans])
    ends = np.array([0, original.max()])
    for axes, method in zip(row, methods, strict=True):
        for scan in scans:
            axes.plot(scan[FULL_RING][shown], scan[method][shown], ".", markersize=2, alpha=0.4)
        found = np.concatenate([scan[method] for scan in scans])
        slope, offset = np.linalg.lstsq(np.vander(original, 2), found)[0]
        axes.plot(ends, ends, "k-", ends, offset + slope * ends, "k--", linewidth=1)
        title = f"{method}\nr = {correlation(found, original):.3f}, slope {slope:.2f}"
        axes.set(title=title, xlabel=f"Full ring, {_UNITS[domain]}")
    figure.suptitle(f"{domain.capitalize()} pixels, coloured by scan. Solid: ideal; dashed: fit")
    return figure


def _planes(planes: Samples) -> Figure:
    figure, rows = _panels(2, len(planes), (3.4, 2.6))
    for number, (row, kind) in enumerate(zip(rows, ("Direct plane", "Ring difference 1"), strict=True)):
        top = max(np.percentile(planes[FULL_RING][number], 99.5), 1)
        for axes, (method, values) in zip(row, planes.items(), strict=True):
            picture = axes.imshow(values[number], cmap="gray_r", vmin=0, vmax=top)
            axes.set(title=method, xticks=[], yticks=[])
        row[0].set_ylabel(kind)
        figure.colorbar(picture, ax=row, label="Counts", shrink=0.8)
    return figure


def _differences(slices: Samples, anatomy: str) -> Figure:
    body = slices.pop("body") > 0
    box = np.ix_(*(np.flatnonzero(np.convolve(body.any(axis), np.ones(7), "same")) for axis in (1, 0)))
    top = 1.2 * float(np.percentile(slices["reference"][body], 99.5)) if body.any() else 1
    figure, (images, differences, histograms) = _panels(3, len(slices), (2.6, 2.2))
    for number, (method, values) in enumerate(slices.items()):
        difference = values - slices[FULL_RING]
        picture = images[number].imshow(values[box], cmap="gray_r", vmin=0, vmax=top)
        images[number].set(title=method, xticks=[], yticks=[])
        change = differences[number].imshow(difference[box], cmap="RdBu_r", vmin=-1, vmax=1)
        differences[number].set(xticks=[], yticks=[])
        histograms[number].hist(difference[body].clip(-1, 1), bins=61, range=(-1, 1))
        histograms[number].set_yticks([])
        for axes in (differences[number], histograms[number]):
            axes.set_visible(method != FULL_RING)
    differences[0].set_ylabel("Minus the full ring")
    histograms[0].set_ylabel("Pixels in the body")
    for mappable, row in ((picture, images), (change, differences)):
        figure.colorbar(mappable, ax=row, label="Body means", shrink=0.8)
    figure.suptitle(anatomy)
    return figure
