"""Whether each MR scan is this patient's, and lies on the PET."""

from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_lowdose.anatomy import Anatomy
from sparsepet_lowdose.fit import MAX_OFFSET_MM, MIN_AGREEMENT, MIN_CORTEX_AGREEMENT


def registration_metrics(channel: str, found: Anatomy, *, same_frame: bool) -> tuple[Metric, ...]:
    """Motion has a limit only in the PET's frame of reference, since elsewhere the head may lie anywhere."""
    name = channel.upper()
    motion = "; if the head moved this far, the PET's attenuation correction may be wrong too" if same_frame else ""
    return (
        Metric(
            f"{channel}_agreement",
            found.fit.agreement,
            "correlation",
            f"How well the {name} scan predicts the PET's own folds; low if registration failed or the MR is "
            "another person's.",
            Limits(fail_below=MIN_AGREEMENT[channel], warn_below=1.25 * MIN_AGREEMENT[channel]),
        ),
        Metric(
            f"{channel}_cortex_agreement",
            found.fit.cortex_agreement,
            "correlation",
            f"How well the {name} scan predicts the PET's upper gyri, which differ even between heads that are alike.",
            # A real FA map may show no gyri at all. It then guides nothing, but is no sign of a mix-up.
            Limits(fail_below=None if channel == "fa" else MIN_CORTEX_AGREEMENT, warn_below=0.3),
        ),
        Metric(
            f"{channel}_offset",
            found.fit.offset_mm,
            "mm",
            f"How far the {name} scan still lies from where it fits the PET best, after registration.",
            # Echo-planar distortion is more than a rigid registration can take out.
            Limits(warn_above=2 if channel == "t1" else 3, fail_above=MAX_OFFSET_MM),
        ),
        Metric(
            f"{channel}_motion",
            found.motion_mm,
            "mm",
            f"How far registration moved the {name} scan{motion}.",
            Limits(warn_above=10 if same_frame else None),
        ),
    )
