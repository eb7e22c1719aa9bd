"""The picture that goes with a prediction."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from sparsepet_lowdose.filters import Image


def before_and_after(pet: Mapping[str, Image], mr: Mapping[str, Image]) -> Figure:
    """Three planes of images on the model's grid: the PETs, the last less the first, and the MR."""
    first, *_, last = pet.values()
    columns = [(name, image, "gray_r", 0.0, 2.2) for name, image in pet.items()]
    columns.append(("Difference", last - first, "RdBu_r", -0.6, 0.6))
    columns += [(name.upper(), image, "gray", 0.0, float(np.percentile(image, 99)) or 1) for name, image in mr.items()]
    figure = Figure(figsize=(2.3 * len(columns), 6.6), layout="constrained")
    z, y, x = (size // 2 for size in first.shape)
    for axes, (name, image, colours, low, high) in zip(figure.subplots(3, len(columns)).T, columns, strict=True):
        for plot, plane in zip(axes, (image[z], image[::-1, y], image[::-1, :, x + 6]), strict=True):
            plot.imshow(plane, cmap=colours, vmin=low, vmax=high)
            plot.set_axis_off()
        axes[0].set_title(name)
        axes[0].text(0, 0.5, "R", color="tab:orange", transform=axes[0].transAxes)
    return figure
