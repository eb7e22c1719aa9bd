"""The name of every metric. The declaration lists them, so this imports nothing heavy."""

from itertools import product

N_HOT_REGIONS = 3


def hot_name(quantity: str, statistic: str, rank: int, when: str) -> str:
    """As `suv_peak_1_before`. Values that are not SUV have names of their own, so no column mixes the two."""
    return f"{quantity}_{statistic}_{rank}_{when}"


METRIC_NAMES = (
    "local_difference",
    "unseen_change",
    "brain_bias",
    "regional_bias",
    "outside_change",
    "hot_peak_change",
    *map("_".join, product(("t1", "fa", "md"), ("agreement", "cortex_agreement", "offset", "motion"))),
    "brain_coverage",
    "noise",
    "noise_grain",
    "coding_residual",
    "left_as_measured",
    *(
        hot_name(*parts)
        for parts in product(("suv", "uptake"), ("max", "peak"), range(1, N_HOT_REGIONS + 1), ("before", "after"))
    ),
)
