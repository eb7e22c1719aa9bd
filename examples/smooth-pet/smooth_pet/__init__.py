"""The declaration. Most commands import it, so it imports nothing heavy."""

from pydantic import Field

from sparsepet_clinical.plugin import Hook, Plugin, Role, SeriesHeader, SeriesKind, Settings


class SmoothSettings(Settings):
    fwhm_mm: float = Field(default=5, gt=0, le=50)
    """The width of the Gaussian filter."""


def objection(header: SeriesHeader) -> str | None:
    return None if header.kind is SeriesKind.PET else "it is not attenuation-corrected PET"


PLUGIN = Plugin(
    name="smooth",
    version="1",
    contract_version=1,
    summary="Smooths a PET series.",
    roles=(Role("pet", objection),),
    run=Hook("smooth_pet.hooks:run", SmoothSettings),
    metric_names=("peak_kept",),
    example=Hook("smooth_pet.hooks:example"),
)
