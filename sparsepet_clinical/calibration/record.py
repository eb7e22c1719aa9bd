"""The record of a scanner's calibration, and its file."""

import hashlib
import json
from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sparsepet_clinical import __version__
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.staging import staged_file, sync
from sparsepet_clinical.tomography.placement import Alignment

FORMAT = "sparsepet-clinical calibration"
FORMAT_VERSION = 1
_MAX_BYTES = 1_000_000
_RESTORE = "Restore it from a copy, or run calibrate again."

Evidence = dict[str, int | float | str]
"""What was measured on the way, for people to read. No result depends on it."""


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ScannerIdentity(_Part):
    """Blank means that the raw data does not say."""

    model: str
    vendor: str = ""
    """Whose raw format was read. The same scan in another format may lie another way round."""
    serial_number: str = ""

    def __str__(self) -> str:
        serial = f" number {self.serial_number}" if self.serial_number else ""
        return f"{self.model}{serial} ({self.vendor or 'STIR'} data)"


class Conditions(_Part):
    """What a scan must share with the uniform phantom's for the factor to hold."""

    corrections: tuple[str, ...]
    hardware_map: bool
    sampling: str
    energy_window_kev: tuple[float, float] | None = None
    prompts_per_s: float | None = Field(None, ge=0)
    """As the full ring would have counted them, before any thinning."""
    norm_quantification: float | None = Field(None, gt=0)
    """The number in which a Siemens norm carries the scanner's drift."""


class Sensitivity(_Part):
    """What the uniform phantom gave."""

    factor: float = Field(gt=0)
    """Bq/ml for each unit of an OSEM image that was multiplied by `rate_per_count`."""
    conditions: Conditions
    hardware_waiver: str = ""
    """Why the site accepts images without the attenuation of the table and coils."""
    evidence: Evidence = {}


class Orientation(_Part):
    """What the asymmetric phantom gave. The first four are an `Alignment`'s."""

    flips: tuple[bool, bool, bool]
    rotation_deg: float
    offset_mm: tuple[float, float, float]
    travel: Literal[1, -1] | None
    """None where the table's positions did not show it."""
    axial_origin: Literal["table", "landmark"]
    """Whether the patient's coordinates start at the table's reading of zero, or at a place that each study sets."""
    beds_mm: tuple[float, ...] = Field(min_length=1)
    positions: tuple[str, ...] = ("HFS",)
    scanned: date
    evidence: Evidence = {}

    @property
    def alignment(self) -> Alignment:
        travel = self.travel or Alignment.travel
        return Alignment(flips=self.flips, rotation_deg=self.rotation_deg, offset_mm=self.offset_mm, travel=travel)


class Calibration(_Part):
    """It serves scans from `valid_from` to `expires`, both included. It holds nothing of any patient."""

    software: str = __version__
    scanner: ScannerIdentity
    scanned: date
    valid_from: date
    expires: date
    sensitivity: Sensitivity | None = None
    orientation: Orientation | None = None


def write_calibration(record: Calibration, path: Path) -> None:
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, **record.model_dump(mode="json")}
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged_file(path) as staged:
        staged.write_text(json.dumps(content | {"sha256": _sha256(content)}, indent=2) + "\n")
    sync(path.parent)


def read_calibration(path: Path) -> Calibration:
    """Refuses a file whose values are not those that `calibrate` wrote."""
    try:
        with Path(path).open("rb") as file:
            content = json.loads(file.read(_MAX_BYTES))
    except OSError as error:
        raise InputError(f"The calibration record {path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is damaged or is no calibration record: it is not JSON. {_RESTORE}") from None
    if not isinstance(content, dict) or (content.get("format") != FORMAT and "valid_from" not in content):
        raise InputError(f"{path} is not a calibration record. Name the file that calibrate wrote.")
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} is a calibration record of format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade sparsepet-clinical, or run calibrate again."
        )
    if content.pop("sha256", None) != _sha256(content):
        raise InputError(f"The calibration record {path} was edited or damaged after it was written. {_RESTORE}")
    try:
        return Calibration.model_validate({key: content[key] for key in content.keys() - {"format", "format_version"}})
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"The calibration record {path} has no valid {place}. {_RESTORE}") from None


def _sha256(content: object) -> str:
    """Of the values alone, so that a tool may reorder the keys or write 2.0 as 2."""
    values = json.loads(json.dumps(content), parse_int=float, parse_float=lambda text: float(text) + 0.0)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
