"""What a raw header says about a scan, apart from its geometry."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class PatientPosition(StrEnum):
    """Head or feet first, supine or prone, in DICOM's terms."""

    HFS = "HFS"
    HFP = "HFP"
    FFS = "FFS"
    FFP = "FFP"


@dataclass(frozen=True)
class ScanInfo:
    """None means that the header does not say. Times are the scanner's clock, with no zone."""

    position: PatientPosition | None = None
    start: datetime | None = None
    duration_s: float | None = None
    radionuclide: str | None = None
    half_life_s: float | None = None
    branching_fraction: float | None = None
    tracer: str | None = None
    injected_bq: float | None = None
    injection: datetime | None = None
    simulated: bool = False
