"""The metrics that a job can return, for the declaration, which must not load the checks themselves."""

METRIC_NAMES = (
    "measured_fraction",
    "prompts",
    "unused_prompts",
    "silent_crystals",
    "dead_crystals",
    "weak_crystals",
    "hot_crystals",
    "layout_misfit",
    "held_out_error",
    "held_out_gain",
    "held_out_bias",
    "total_uptake_change",
    "regional_uptake_change",
    "local_uptake_change",
    "checked_spot_size",
    "noise_before",
    "noise_after",
    "overlap_difference",
)
