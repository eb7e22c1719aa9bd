"""What `calibrate` is told."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sparsepet_clinical.calibration import units
from sparsepet_clinical.plugin.raw_roles import RawSettings

_Bq = Annotated[float, units.quantity(units.BQ)]
_Mm = Annotated[float, units.quantity(units.MM)]
_Time = Annotated[str, BeforeValidator(units.checked_time)]


class CalibrateSettings(RawSettings):
    """Quantities are typed with their units, and held in Bq, ml and mm."""

    activity: Annotated[_Bq, Field(gt=0)] | None = None
    """What was drawn up for the uniform phantom, as 74 MBq or 2 mCi; by default the raw header's dose."""
    activity_time: _Time | None = None
    """When activity or concentration was measured, as 14:05 or 2026-03-24 14:05; by default the header's."""
    residual: _Bq | None = None
    """What stayed in the syringe; by default nothing."""
    residual_time: _Time | None = None
    """When residual was measured."""
    volume: Annotated[float, units.quantity(units.ML), Field(gt=0)] | None = None
    """The water in the uniform phantom, as 6283 ml or 6.27 kg."""
    concentration: Annotated[float, units.quantity(units.BQ_PER_ML), Field(gt=0)] | None = None
    """In place of activity and volume, as 9.5 kBq/ml."""
    diameter: Annotated[_Mm, Field(ge=80, le=450)] | None = None
    """The uniform phantom's inner diameter, as 20 cm. With length and wall, its mu-map is computed."""
    length: Annotated[_Mm, Field(ge=60, le=2500)] | None = None
    """Its inner length."""
    wall: Annotated[_Mm, Field(le=30)] | None = None
    """The thickness of its acrylic wall, as 3 mm."""
    filling_mu: Annotated[float, units.quantity(units.PER_MM), Field(ge=0.0085, le=0.012)] | None = None
    """The attenuation of a filling that is not water, such as resin, as 0.103/cm."""
    mu_map: Path | None = None
    """The uniform phantom's CT or mu-map, in place of a computed one: a DICOM folder or zip, or a NIfTI file."""
    waive_hardware: str = Field("", max_length=200)
    """Why the site accepts Bq/ml without a map of the table and coils. It is quoted in every such result."""
    uniform: Path | None = None
    """The uniform phantom's raw data, within INPUT; by default it is recognised."""
    console: Path | None = None
    """The console's PET series of the asymmetric phantom; by default the one in INPUT that matches best."""
    orientation_from: Path | None = None
    """An earlier record whose flips, rotation and offsets are kept, in place of an asymmetric phantom."""
    position: Literal["HFS", "HFP", "FFS", "FFP"] | None = None
    """The position that was entered at the console, for raw data that does not state it."""
    layout: str = "auto"
    """The crystals that the scanner has, as for sparse-sinogram."""
    valid_days: int = Field(365, ge=1, le=730)
    """How many days from the phantom's scan the record serves."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to compute; auto takes CUDA where there is a GPU."""

    @property
    def has_uniform_phantom(self) -> bool:
        named = (self.uniform, self.activity, self.activity_time, self.volume, self.concentration, self.diameter)
        return any(value is not None for value in named)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        def given(*names: str) -> list[str]:
            return [name for name in names if getattr(self, name) is not None]

        if self.concentration and (others := given("activity", "residual", "volume")):
            raise ValueError(f"give concentration or {others[0]}, not both")
        if self.mu_map and given("diameter", "length", "wall", "filling_mu"):
            raise ValueError("give mu_map or the phantom's dimensions, not both")
        missing = []
        if self.has_uniform_phantom and not given("volume", "concentration"):
            missing.append("volume (or concentration)")
        if given("activity", "concentration") and not self.activity_time:
            missing.append("activity_time")
        if self.residual and not self.residual_time:
            missing.append("residual_time")
        if self.residual_time and self.residual is None:
            missing.append("residual")
        if given("diameter", "length", "wall", "filling_mu"):
            missing += [name for name in ("diameter", "length", "wall") if getattr(self, name) is None]
        if missing:
            raise ValueError(f"the uniform phantom needs {', '.join(missing)}. Give each with --set")
        return self
