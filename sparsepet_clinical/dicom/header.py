"""What is known of a series from its headers alone. Roles are matched on this."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path


class SeriesKind(StrEnum):
    """What a series holds."""

    RAW_EMISSION = "raw-emission"
    NORM = "norm"
    PET = "pet"
    PET_UNCORRECTED = "pet-uncorrected"
    ATTENUATION_MAP = "attenuation-map"
    HARDWARE_MAP = "hardware-map"
    CT = "ct"
    T1 = "t1"
    FA = "fa"
    MD = "md"
    DWI = "dwi"
    OTHER = "other"


MAP_KINDS = (SeriesKind.ATTENUATION_MAP, SeriesKind.CT, SeriesKind.HARDWARE_MAP)
"""What is read as attenuation."""


@dataclass(frozen=True)
class Patient:
    """A patient is an ID with its issuer. No field appears in the repr, so none can reach a log."""

    id: str = field(default="", repr=False)
    issuer: str = field(default="", repr=False)
    name: str = field(default="", repr=False)
    birth_date: str = field(default="", repr=False)


@dataclass(frozen=True, kw_only=True)
class SeriesHeader:
    """One DICOM series, or one set of raw files on disk (whose UIDs and patient are blank)."""

    kind: SeriesKind
    files: tuple[Path, ...]
    modality: str
    description: str = ""
    patient: Patient = Patient()
    study_uid: str = ""
    series_uid: str = ""
    frame_of_reference_uid: str = ""
    scanner: str = ""
    """Tells one machine from another: manufacturer, model and serial number."""
    lacks_serial: bool = False
    """For raw data, whether `scanner` names only the model, and so fits any machine of it."""
    acquired: datetime | None = None
    in_utc: bool = False
    """Whether `acquired` is UTC, as in a vendor's bare files, and not the local time that DICOM has."""
    n_expected: int | None = None
    """How many instances make the series complete, where its headers say."""
    bed_mm: float | None = None
    """For raw emission data, where the table stood."""
    n_beds: int | None = None
    """For raw emission data, how many bed positions the whole scan has."""
    scan_key: str = ""
    """For raw emission data: equal, and not empty, for series that are known to be beds of one scan."""
    holds: str = ""
    """For raw data, in words: its format, and what came with it."""
    is_wrapped: bool = False
    """Whether its first file is a vendor's raw object. Several of those may share a series UID."""
    length_mm: float | None = None
    """For raw emission data, how much of the patient one bed position covers."""
    duration_s: float | None = None
    """For raw emission data, how long the frame lasted."""
    kept_fraction: float = 1.0
    """For raw emission data, the share of the frame's counts that were kept when it was thinned."""
    needs: tuple[SeriesKind, ...] = ()
    """For raw emission data, which of NORM and ATTENUATION_MAP its own files lack."""
    extent_mm: tuple[float, float] | None = None
    """For an attenuation map or a CT, where its first and last slices lie from feet to head."""
    tracer: str = ""
    radionuclide: str = ""
    """As F-18, where the headers name a known one."""
    learned: bool = False
    """Made by one of our models, and so never an input."""
    made_by: str = ""
    """The plugin of ours that made it, if one did."""
    unverified: bool = False
    """Made by us from a vendor's raw data, in an orientation that no calibration had verified."""
    synthetic: bool = False
    n_volumes: int = 1
    """More than one for a dynamic, gated, multi-echo or diffusion series."""
    series_number: int | None = None
    problem: str | None = None
    """Why the series cannot be loaded, where its headers already show it."""
