"""The scanner's orientation, from scans of an asymmetric phantom and the console's images of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from sparsepet_clinical.calibration.matching import REACH_MM, Fit, best_fits, difference
from sparsepet_clinical.calibration.record import Evidence, Orientation
from sparsepet_clinical.calibration.scans import PhantomScan
from sparsepet_clinical.calibration.settings import CalibrateSettings
from sparsepet_clinical.calibration.study import axial_range_mm, spans_beds
from sparsepet_clinical.calibration.table import MAX_OFFSET_MM, Sighting, table_from
from sparsepet_clinical.dicom.elements import read_elements
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.read import read_volume
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.resample import smoothed
from sparsepet_clinical.imaging.volume import WATER_PER_MM, Units, Volume, median_by_mass
from sparsepet_clinical.pipeline.map_choice import time_apart
from sparsepet_clinical.plugin.contract import Progress
from sparsepet_clinical.tomography.placement import in_scanner, scanner_to_patient, to_gantry
from sparsepet_clinical.tomography.scan_info import PatientPosition

_MIN_CORRELATION = 0.8
_MIN_LEAD, _MIN_MISFIT_RATIO = 0.05, 1.5
"""Every other orientation must correlate less by the first, and leave the second times as much unexplained."""
_AS_GOOD = 0.02
_AGREEMENT_MM, _AGREEMENT_DEG = 2.0, 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Matched:
    """One scan laid on the console's image, which is along the table as the scanner's axes would be."""

    scan: PhantomScan
    position: PatientPosition
    header: SeriesHeader
    ours: Volume
    console: Volume
    fits: Sequence[Fit]

    @property
    def middle_mm(self) -> float | None:
        """That of the console's image along the table, if it shows just this bed position."""
        spans = spans_beds(self.console, self.scan.geometry.scanner, [0.0])
        return sum(axial_range_mm(self.console)) / 2 if spans else None

    @property
    def reach_mm(self) -> tuple[float, float]:
        """Where along the table the scanner's centre can have been."""
        middle_mm = self.middle_mm
        return axial_range_mm(self.console) if middle_mm is None else (middle_mm - REACH_MM, middle_mm + REACH_MM)


def match_console(
    scan: PhantomScan, consoles: Sequence[SeriesHeader], settings: CalibrateSettings, progress: Progress
) -> Matched:
    """The best of the console's series, or of equals the nearest in time. A doubtful match is refused."""
    position = scan.position(settings)
    to_patient, tried = scanner_to_patient(position), []
    candidates = [header for header in consoles if header.study_uid == scan.header.study_uid] or consoles
    for number, header in enumerate(sorted(candidates, key=lambda each: time_apart(each, scan.header))):
        progress("Matching the console's image", number, len(candidates))
        console = in_scanner(read_volume(header), to_patient)
        unfitted = Matched(scan=scan, position=position, header=header, ours=scan.survey, console=console, fits=())
        tried.append(replace(unfitted, fits=best_fits(scan.survey, console, unfitted.reach_mm, n_tried=1)))
    best = max(each.fits[0].correlation for each in tried)
    matched = next(each for each in tried if each.fits[0].correlation >= best - _AS_GOOD)
    _check_position(matched)
    attenuates = scan.lacks_attenuation and matched.header.kind is SeriesKind.PET
    for _ in range(2):  # Again only if the water was laid by a guess that then proved wrong.
        guess = matched.fits[0].alignment
        ours = (
            scan.through(in_scanner(_as_water(matched.console), to_gantry(guess)), progress)
            if attenuates
            else scan.survey
        )
        matched = replace(matched, ours=ours, fits=best_fits(ours, matched.console, matched.reach_mm))
        if not attenuates or not difference(guess, matched.fits[0].alignment):
            break
    _check(matched)
    return matched


def _check_position(matched: Matched) -> None:
    """A wrong position would pass for flips of the scanner's own, and mirror every patient whose position is right."""
    read = read_elements(matched.header.files[0])
    theirs = read[0].text("PatientPosition") if read else ""
    if theirs and theirs != matched.position:
        raise InputError(
            f"{matched.scan.label} is taken as {matched.position}, but the console's image says {theirs[:16]}. "
            "Check the setting position, and that both are of the same scan."
        )


def _as_water(console: Volume) -> Volume:
    """Water where there is activity, and on past the image's ends: near enough to make the two images alike."""
    level = smoothed(console, 8.0).values
    body = level > 0.4 * median_by_mass(level)
    n_more = round(2 * REACH_MM / console.spacing_mm[0])
    body = np.pad(body, [(n_more, n_more), (0, 0), (0, 0)], mode="edge")
    affine = console.affine.copy()
    affine[:3, 3] -= n_more * affine[:3, 2]
    return Volume(body * np.float32(WATER_PER_MM), affine, Units.PER_MM)


def _check(matched: Matched) -> None:
    (best, rival, *_), label = matched.fits, matched.scan.label
    if not best.correlation >= _MIN_CORRELATION:
        raise InputError(
            f"{label} is a poor match for the console's image: their details correlate by {best.correlation:.2f} at "
            f"best, and {_MIN_CORRELATION} is needed. Check that both are of the same scan, with enough counts."
        )
    lead, misfit = best.correlation - rival.correlation, 1 - best.correlation
    if lead < max(_MIN_LEAD, (_MIN_MISFIT_RATIO - 1) * misfit):
        raise InputError(
            f"The phantom in {label} is too symmetric to decide {difference(best.alignment, rival.alignment)}: it "
            f"correlates with the console's image by {best.correlation:.2f} one way and {rival.correlation:.2f} the "
            "other. Scan one with hot inserts of unlike size at unlike places along all three axes."
        )
    x, y, z = best.alignment.offset_mm
    off_mm = float(np.linalg.norm([x, y, 0 if matched.middle_mm is None else z - matched.middle_mm]))
    if off_mm > MAX_OFFSET_MM:
        raise InputError(
            f"{label} matches the console's image only {off_mm:.0f} mm from the scanner's centre, past the limit of "
            f"{MAX_OFFSET_MM:.0f} mm. Check that both are of the same scan."
        )


def orientation_from(matches: Sequence[Matched], scanned: date) -> Orientation:
    """What all the scans agree on."""
    alignments = [each.fits[0].alignment for each in matches]
    numbers = np.array([[each.rotation_deg, *each.offset_mm[:2]] for each in alignments])
    spread = np.ptp(numbers, axis=0)
    if len({each.flips for each in alignments}) > 1 or spread[0] > _AGREEMENT_DEG or spread[1:].max() > _AGREEMENT_MM:
        what = next(filter(None, (difference(alignments[0], each) for each in alignments)), "")
        what = what or f"{spread[0]:.1f} degrees and {spread[1:].max():.1f} mm"
        raise InputError(
            f"The scans of the asymmetric phantom disagree by {what}. Check that the phantom did not move between a "
            "scan and the console's image of it, and each scan's stated position."
        )
    sightings = [
        Sighting(each.scan.info.bed_mm or 0.0, found.offset_mm[2], each.header.frame_of_reference_uid, each.middle_mm)
        for each, found in zip(matches, alignments, strict=True)
    ]
    entries = [each.position[:2] for each in matches]
    by_entry = ([one for one, its in zip(sightings, entries, strict=True) if its == entry] for entry in set(entries))
    if {table_from(group).travel for group in by_entry} >= {1, -1}:
        raise InputError(
            "The table's reading runs one way head first and the other way feet first, which a record cannot hold. "
            "Calibrate with the scans of one, and use the record only for patients who lie that way."
        )
    table = table_from(sightings)
    rotation_deg, x, y, z = (round(float(value), 2) + 0.0 for value in (*numbers.mean(axis=0), table.offset_mm))
    evidence: Evidence = {
        "n_scans": len(matches),
        "lowest_correlation": round(min(each.fits[0].correlation for each in matches), 3),
        "highest_correlation_of_another_orientation": round(max(each.fits[1].correlation for each in matches), 3),
        "spread_deg": round(float(spread[0]), 2),
        "spread_mm": round(float(spread[1:].max()), 2),
    }
    return Orientation(
        flips=alignments[0].flips,
        rotation_deg=rotation_deg,
        offset_mm=(x, y, z),
        travel=table.travel,
        axial_origin=table.axial_origin,
        beds_mm=tuple(each.bed_mm for each in sightings),
        positions=tuple(each.position.value for each in matches),
        scanned=scanned,
        evidence=evidence,
    )
