"""From phantom scans to a scanner's calibration record."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from sparsepet_clinical.calibration.assay import assay_of
from sparsepet_clinical.calibration.asymmetric import match_console, orientation_from
from sparsepet_clinical.calibration.claims import check_scanner, identity_of, same_scanner
from sparsepet_clinical.calibration.cylinder import fit_cylinder, unevenness
from sparsepet_clinical.calibration.picture import draw_fits
from sparsepet_clinical.calibration.record import Calibration, Orientation, read_calibration, write_calibration
from sparsepet_clinical.calibration.scans import PhantomScan, read_scans, series_of
from sparsepet_clinical.calibration.settings import CalibrateSettings
from sparsepet_clinical.calibration.uniform import measure_uniform
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.scan import Found
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.gather import gather
from sparsepet_clinical.plugin.contract import Progress, no_progress
from sparsepet_clinical.plugin.settings import validate_settings

_EVEN = 0.2


@dataclass(frozen=True)
class Commissioned:
    """The record that was written, the picture beside it, and what the physicist should look into."""

    record: Calibration
    picture: Path
    warnings: tuple[str, ...]


def calibrate(
    paths: Sequence[str | Path],
    out: str | Path,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> Commissioned:
    """Write the record `out` and its picture, neither of which may exist. `settings` are those of `--set`."""
    chosen = validate_settings(CalibrateSettings, settings or {}, "calibrate")
    out = Path(out)
    picture = out.parent / f"{out.name.removesuffix('.json')}.png"
    if taken := next((path for path in (out, picture) if path.exists()), None):
        raise InputError(f"{taken} exists. Choose a new name, so that the record behind earlier results is kept.")
    earlier = read_calibration(chosen.orientation_from) if chosen.orientation_from else None
    with tempfile.TemporaryDirectory(prefix="sparsepet-") as folder:
        scratch = Path(folder)
        found = gather(map(Path, paths), scratch)
        consoles = _consoles(found, chosen, scratch)
        scans = read_scans(found, chosen, scratch, progress)
        record = _dated_record(scans, chosen)
        uniform = _uniform_scan(scans, found, chosen)
        asymmetric = [scan for scan in scans if scan is not uniform]
        _check_enough(uniform, asymmetric, consoles, earlier, record)
        assay = None if uniform is None else assay_of(chosen, uniform.info)

        matches = [match_console(scan, consoles, chosen, progress) for scan in asymmetric]
        orientation = orientation_from(matches, record.scanned) if matches else _kept(earlier, scans[0])
        record, measured = record.model_copy(update={"orientation": orientation}), None
        if uniform is not None and assay is not None:
            measured = measure_uniform(uniform, assay, record, series_of(found, SeriesKind.CT), chosen, progress)
            record = record.model_copy(update={"sensitivity": measured.sensitivity})
    write_calibration(record, out)
    draw_fits(measured, matches).savefig(picture, dpi=100)
    warnings = [warning for scan in scans for warning in scan.warnings] + list(measured.warnings if measured else ())
    return Commissioned(record, picture, tuple(dict.fromkeys(warnings)))


def _consoles(found: Found, settings: CalibrateSettings, scratch: Path) -> Sequence[SeriesHeader]:
    if settings.console:
        found = gather([settings.console], Path(tempfile.mkdtemp(dir=scratch)))
    consoles = series_of(found, SeriesKind.PET, SeriesKind.PET_UNCORRECTED)
    if settings.console and not consoles:
        raise InputError(f"console={settings.console} holds no DICOM PET series that the scanner itself made.")
    if consoles and all(header.problem for header in consoles):
        raise InputError(f"The console's image cannot be read: {consoles[0].problem}")
    return [header for header in consoles if not header.problem]


def _dated_record(scans: Sequence[PhantomScan], settings: CalibrateSettings) -> Calibration:
    """Dated by the earliest scan, so that no part of it serves for longer than `valid_days`."""
    identities = [identity_of(scan.geometry.scanner, scan.info) for scan in scans]
    identity, dates = max(identities, key=lambda each: each.serial_number), []
    for scan, its in zip(scans, identities, strict=True):
        if not same_scanner(identity, its):
            raise InputError(f"INPUT holds scans from {identity} and from {its}. Calibrate one scanner at a time.")
        if scan.info.start is None:
            raise InputError(f"{scan.label} does not give its date, from which the record would expire.")
        dates.append(scan.info.start.date())
    scanned, validity = min(dates), timedelta(days=settings.valid_days)
    return Calibration(scanner=identity, scanned=scanned, valid_from=scanned - validity, expires=scanned + validity)


def _uniform_scan(scans: Sequence[PhantomScan], found: Found, settings: CalibrateSettings) -> PhantomScan | None:
    if not settings.has_uniform_phantom:
        return None
    if settings.uniform is None:
        return min(scans, key=lambda scan: unevenness(scan.survey, fit_cylinder(scan.survey)))
    named = settings.uniform.resolve()
    inside = [s for s in scans if any(Path(found.origin(f)).resolve().is_relative_to(named) for f in s.header.files)]
    if len(inside) != 1:
        raise InputError(f"uniform={settings.uniform} holds {len(inside)} of INPUT's raw scans, and must hold one.")
    return inside[0]


def _check_enough(
    uniform: PhantomScan | None,
    asymmetric: Sequence[PhantomScan],
    consoles: Sequence[SeriesHeader],
    earlier: Calibration | None,
    record: Calibration,
) -> None:
    for scan in asymmetric if uniform is None else ():
        if not consoles or unevenness(scan.survey, fit_cylinder(scan.survey)) < _EVEN:
            raise InputError(
                f"{scan.label} is taken for the uniform phantom, which needs volume, activity and activity_time, "
                "or concentration and activity_time. Give each with --set. An asymmetric phantom needs hot inserts, "
                "and the console's PET series."
            )
    if asymmetric and earlier:
        raise InputError("INPUT holds more than the uniform phantom, so leave out orientation_from.")
    if asymmetric and not consoles:
        raise InputError(
            f"{asymmetric[0].label} is taken for the asymmetric phantom, but INPUT holds no PET series from the "
            "console to match it with. Add that series, or set console."
        )
    if record.scanner.vendor and not asymmetric and not earlier:
        raise InputError(
            f"{record.scanner.vendor} raw data may lie mirrored, so the record needs an asymmetric phantom too. "
            "Add its raw data and the console's image of it, or name an earlier record as orientation_from."
        )


def _kept(earlier: Calibration | None, scan: PhantomScan) -> Orientation | None:
    if earlier is None:
        return None
    check_scanner(earlier, scan.geometry.scanner, scan.info)
    if earlier.orientation is None:
        raise InputError("The record in orientation_from holds no orientation.")
    return earlier.orientation
