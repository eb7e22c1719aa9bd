"""The plot of a training run's losses."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

PLOT_NAME = "losses.png"
_MAX_POINTS = 100


def plot_losses(curves: Mapping[str, Sequence[float]], unit: str, folder: Path) -> None:
    """One line for each curve, against its steps or epochs. A long one is drawn as the means of 100 stretches."""
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for name, losses in curves.items():
        stretches = np.array_split(np.arange(len(losses)), min(len(losses), _MAX_POINTS))
        means = [np.mean(np.take(losses, each)) for each in stretches]
        axes.plot([each.mean() + 1 for each in stretches], means, marker=".", label=name)
    axes.set(xlabel=unit, ylabel="Loss")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(folder / PLOT_NAME, dpi=110)
