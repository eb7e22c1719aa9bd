"""The picture of the scatter's fit to the tails."""

from matplotlib.figure import Figure

from sparsepet_clinical import api


def scatter_profile(profile: api.Profile) -> Figure:
    figure = Figure((9, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(profile.position_mm, profile.prompts - profile.randoms, ".-", color="0.2", label="Prompts less randoms")
    axes.plot(profile.position_mm, profile.scatter, color="tab:red", label="Scatter")
    tails, height = profile.in_tails.tolist(), axes.get_xaxis_transform()
    axes.fill_between(profile.position_mm, 0, 1, where=tails, step="mid", transform=height, color="0.9", label="Tails")
    axes.set(xlabel="Distance from the axis, mm", ylabel="Counts")
    axes.legend()
    return figure
