"""Placing one study: what the record knows of the scanner, and what the study itself must give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.calibration.claims import check_scanner, out_of_date
from sparsepet_clinical.calibration.record import Calibration, Orientation
from sparsepet_clinical.imaging.volume import Volume, corner_voxels
from sparsepet_clinical.tomography.placement import Alignment, scanner_to_patient
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo
from sparsepet_clinical.tomography.scanner import Scanner

_SAME_BED_MM = 1.0
_SAME_LENGTH_MM = 8.0


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where a study's bed positions lie in the patient, and how far that is known."""

    position: PatientPosition
    alignment: Alignment
    oriented: bool
    """Left and right, head and feet, and the order of the beds are verified."""
    shares_frame: bool
    """The origin is verified too, so the image may take the study's frame of reference."""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def to_patient(self, bed_mm: float | None) -> NDArray[np.float64]:
        return scanner_to_patient(self.position, bed_mm, self.alignment)


def place_study(
    record: Calibration | None,
    scanner: Scanner,
    beds: Sequence[ScanInfo],
    position: PatientPosition,
    mu_map: Volume | None = None,
    landmark_mm: float | None = None,
) -> Placement:
    """`mu_map` is in the patient's LPS. `landmark_mm` is the user's word for where the study's coordinates start."""
    info, beds_mm = beds[0], [bed.bed_mm or 0.0 for bed in beds]
    if record is not None:
        check_scanner(record, scanner, info)
    known = record.orientation if record else None
    alignment = known.alignment if known else Alignment()
    # GE's reading counts from the table's home, so it cannot be the patient's coordinate.
    by_landmark = known.axial_origin == "landmark" if known else info.vendor == "GE"
    axial_doubt, notes = None, []
    if landmark_mm is not None:
        alignment = replace(alignment, landmark_mm=landmark_mm)
    elif by_landmark:
        alignment = centred(alignment, position, beds_mm, mu_map)
        if mu_map is not None and spans_beds(mu_map, scanner, beds_mm):
            notes.append("The position along the table is that of the mu-map, which spans just the scanned length.")
        else:
            where = "" if mu_map is None else ", so the scan was centred on the mu-map"
            axial_doubt = f"the raw data does not give the study's landmark{where}. Set landmark_mm"

    doubt = _orientation_doubt(record, info, beds_mm)
    if known is not None and (landmark_mm is not None or not by_landmark):
        axial_doubt = _table_doubt(known, beds, alignment)
    if known is not None and any(beds_mm) and position[:2] not in {each[:2] for each in known.positions}:
        entry = "feet" if position.startswith("FF") else "head"
        notes.append(
            f"The table's reading is taken to run as it did in the calibration, which had no scan {entry} first."
        )
    if doubt:
        warnings = [f"The orientation is unverified, and the image may be mirrored: that needs {doubt}."]
    else:
        warnings = [f"The position along the table is unverified: {axial_doubt}."] if axial_doubt else []
    return Placement(
        position=position,
        alignment=alignment,
        oriented=doubt is None,
        shares_frame=not warnings,
        warnings=tuple(warnings),
        notes=tuple(notes),
    )


def centred(
    alignment: Alignment, position: PatientPosition, beds_mm: Sequence[float], volume: Volume | None
) -> Alignment:
    """With the landmark that puts the middle of the beds at the middle of `volume`, or else at the origin."""
    towards_z = scanner_to_patient(position)[2, 2]
    middle_mm = 0.0 if volume is None else towards_z * sum(axial_range_mm(volume)) / 2
    return replace(alignment, landmark_mm=(min(beds_mm) + max(beds_mm)) / 2 - alignment.travel * float(middle_mm))


def axial_range_mm(volume: Volume) -> tuple[float, float]:
    """The patient's S at the two ends of a volume."""
    ends_mm = corner_voxels(volume.values.shape, 0.5) @ volume.affine[2]
    return float(ends_mm.min()), float(ends_mm.max())


def spans_beds(volume: Volume, scanner: Scanner, beds_mm: Sequence[float]) -> bool:
    """Whether it is just as long as the scan, as an image that the console made on the PET's own slices is."""
    low, high = axial_range_mm(volume)
    scanned_mm = scanner.length_mm + max(beds_mm) - min(beds_mm)
    return abs(high - low - scanned_mm) <= _SAME_LENGTH_MM


def _orientation_doubt(record: Calibration | None, info: ScanInfo, beds_mm: Sequence[float]) -> str | None:
    if record is None or record.orientation is None:
        return "a calibration record with an asymmetric phantom" if info.vendor else None
    if record.orientation.travel is None and max(beds_mm) - min(beds_mm) > _SAME_BED_MM:
        return "a calibration at two table positions, to tell the order of the beds"
    return out_of_date(record, info)


def _table_doubt(known: Orientation, beds: Sequence[ScanInfo], alignment: Alignment) -> str | None:
    if any(bed.bed_mm is None for bed in beds):
        return "the raw data does not say where the table stood" if beds[0].vendor else None
    calibrated_mm = known.beds_mm[0] if known.axial_origin == "table" else 0.0
    moved_mm = max(abs((bed.bed_mm or 0.0) - alignment.landmark_mm - calibrated_mm) for bed in beds)
    if known.travel is None and moved_mm > _SAME_BED_MM:
        return "the record does not know which way the table's reading runs. Calibrate at two table positions"
    return None
