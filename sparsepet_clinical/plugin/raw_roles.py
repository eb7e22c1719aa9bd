"""The roles of a plugin that reconstructs a scanner's own export, and the settings that they read."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from pydantic import Field

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.plugin.contract import Role, Scope, Settings


class RawSettings(Settings):
    """The base of the run settings of a plugin with `RAW_ROLES`."""

    norm_max_age_days: float = Field(default=30, gt=0, le=36_500)
    """How many days before the scan its norm may have been measured."""
    mu_map: Path | None = None
    """The patient's attenuation map or CT, in place of the study's: a DICOM folder or zip, or a NIfTI file."""
    hardware_map: Path | None = None
    """The attenuation map of the table and coils: a DICOM folder or zip, or a NIfTI file."""


def _only(what: str, *kinds: SeriesKind) -> Callable[[SeriesHeader], str | None]:
    return lambda header: None if header.kind in kinds else f"it is not {what}"


def _lacks_map(emission: SeriesHeader) -> bool:
    return SeriesKind.ATTENUATION_MAP in emission.needs


RAW_ROLES = (
    Role("emission", _only("raw PET emission data", SeriesKind.RAW_EMISSION), all_beds=True),
    Role(
        "norm",
        _only("a norm", SeriesKind.NORM),
        required=False,
        scope=Scope.SCANNER,
        needed=lambda emission, settings: SeriesKind.NORM in emission.needs,
        max_age=lambda settings: timedelta(days=settings.norm_max_age_days),
    ),
    Role(
        "mu-map",
        _only("an attenuation map or a CT", SeriesKind.ATTENUATION_MAP, SeriesKind.CT),
        required=False,
        all_beds=True,
        needed=lambda emission, settings: _lacks_map(emission) and not settings.mu_map,
        as_attenuation=True,
        preferred=(SeriesKind.ATTENUATION_MAP,),
    ),
    Role(
        "hardware-map",
        _only("an attenuation map of the hardware", SeriesKind.HARDWARE_MAP),
        required=False,
        all_beds=True,
        needed=lambda emission, settings: _lacks_map(emission) and not settings.hardware_map,
        as_attenuation=True,
        awaited=False,
    ),
)
