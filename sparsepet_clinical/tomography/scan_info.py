"""What a raw header says about a scan, apart from its geometry."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sparsepet_clinical.errors import InputError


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
    """When the frame began."""
    duration_s: float | None = None
    radionuclide: str | None = None
    half_life_s: float | None = None
    branching_fraction: float | None = None
    tracer: str | None = None
    injected_bq: float | None = None
    injection: datetime | None = None
    simulated: bool = False
    vendor: str = ""
    """Whose raw format it came in: Siemens, GE or PETSIRD. Only a calibration verifies how such data is oriented."""
    serial_number: str = ""
    bed_mm: float | None = None
    """Where the table stood along the scanner, in the vendor's own sense."""
    n_beds: int | None = None
    """How many bed positions the whole scan has."""
    energy_window_kev: tuple[float, float] | None = None
    kept_fraction: float = 1.0
    """The share of the frame's counts that were kept when it was thinned."""
    in_utc: bool = False
    """Whether `start` and `injection` are UTC instead, so that they cannot be compared with a local time."""

    def position_or(self, setting: str | None) -> PatientPosition | None:
        """The stated position, or else the user's. A wrong one would mirror the patient, so they must agree."""
        if self.position and setting and self.position != setting:
            raise InputError(f"The data gives the patient's position as {self.position}, but the setting is {setting}.")
        return self.position or (PatientPosition(setting) if setting else None)
