"""The picture of the scatter's fit to the tails."""

from matplotlib.figure import Figure

from sparsepet_clinical import api


def scatter_profile(profile: api.Profile) -> Figure:
    figure = Figure((9, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(profile.position_mm, profile.prompts - profile.randoms, ".-", color="0.2", label="Prompts less randoms")
    axes.plot(profile.position_mm, profile.scatter, color="tab:red", label="Scatter")
    shading = {"transform": axes.get_xaxis_transform(), "color": "0.9", "step": "mid"}
    axes.fill_between(profile.position_mm, 0, 1, where=profile.in_tails.tolist(), label="Tails", **shading)
    axes.set(xlabel="Distance from the axis, mm", ylabel="Counts")
    axes.legend()
    return figure
