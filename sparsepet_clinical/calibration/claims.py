"""Whether a record lets a scan's image be called Bq/ml."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sparsepet_clinical.calibration.record import Calibration, Conditions, ScannerIdentity, Sensitivity
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.corrections.decay import unknown_for_decay
from sparsepet_clinical.tomography.scan_info import ScanInfo
from sparsepet_clinical.tomography.scanner import Scanner

if TYPE_CHECKING:
    from sparsepet_clinical.tomography.corrections.correct import Corrected

_FAR_RATE_RATIO = 2.0
_FAR_DRIFT = 0.05


@dataclass(frozen=True)
class Quantification:
    """Bq/ml is `factor * rate_per_count(info, reference) * image`. Without a factor, `lacking` names what is needed."""

    factor: float | None
    lacking: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def conditions_of(corrected: "Corrected") -> Conditions:
    """The little that `quantify` needs of one bed position."""
    scan, info = corrected.scan, corrected.acquisition.info
    geometry, rate = scan.geometry, None
    if info.duration_s:
        pairs = geometry.pairs_per_plane
        share = float(scan.fraction[:, :: max(geometry.n_views // 37, 1)].mean(axis=(1, 2)) @ pairs / pairs.sum())
        rate = round(float(scan.prompts.sum(dtype=float)) / (info.duration_s * info.kept_fraction * share), 1)
    return Conditions(
        corrections=tuple(corrected.corrections),
        hardware_map=corrected.has_hardware,
        sampling=f"{geometry.n_views} views{', arc-corrected' if geometry.arc_corrected else ''}",
        energy_window_kev=info.energy_window_kev,
        prompts_per_s=rate,
        norm_quantification=corrected.acquisition.quantification,
    )


def identity_of(scanner: Scanner, info: ScanInfo) -> ScannerIdentity:
    return ScannerIdentity(model=scanner.name, vendor=info.vendor, serial_number=info.serial_number.strip())


def same_scanner(one: ScannerIdentity, other: ScannerIdentity) -> bool:
    """A blank serial number contradicts none."""
    serials = {one.serial_number, other.serial_number} - {""}
    return (one.model, one.vendor) == (other.model, other.vendor) and len(serials) < 2


def check_scanner(record: Calibration, scanner: Scanner, info: ScanInfo) -> None:
    found = identity_of(scanner, info)
    if not same_scanner(record.scanner, found):
        raise InputError(
            f"The calibration record is for {record.scanner}, but the scan is from {found}. "
            "Give that scanner's own record."
        )


def out_of_date(record: Calibration, info: ScanInfo) -> str | None:
    """Why the record does not serve a scan of this date, as the record that would."""
    if info.start is None:
        return "the scan's date, to tell whether the calibration had expired"
    if info.start.date() > record.expires:
        return f"a calibration that had not expired by the scan's date (this one did on {record.expires})"
    if info.start.date() < record.valid_from:
        return f"a calibration nearer to the scan's date (this one serves from {record.valid_from})"
    return None


def missing_terms(info: ScanInfo, corrections: Sequence[str]) -> list[str]:
    """What any quantitative image needs, a phantom's too, and this scan lacks."""
    needed = {"ATTN": "attenuation", "SCAT": "scatter", "RAN": "randoms"}
    lacking = [
        f"{name} correction" for code, name in needed.items() if not any(t.startswith(code) for t in corrections)
    ]
    if info.vendor in ("Siemens", "GE") and "NORM" not in corrections:
        lacking.append("the scanner's norm")
    return lacking + [f"the scan's {name}" for name in unknown_for_decay(info)]


def quantify(
    record: Calibration | None, scanner: Scanner, beds: Sequence[tuple[ScanInfo, Conditions]]
) -> Quantification:
    """What may be claimed of the image of these bed positions. Another scanner's record is refused."""
    sensitivity = record.sensitivity if record else None
    lacking, warnings, notes = [], [], []
    if record is None:
        lacking.append("a calibration record")
    elif sensitivity is None:
        lacking.append("a uniform phantom in the calibration record")
    elif record.scanner.vendor and record.orientation is None:
        lacking.append("an asymmetric phantom in the calibration record")
    for info, conditions in beds:
        lacking += missing_terms(info, conditions.corrections)
        if record is not None:
            check_scanner(record, scanner, info)
            lacking += filter(None, [out_of_date(record, info)])
        if sensitivity is not None:
            lacking += _differences(sensitivity, conditions)
    if record is None or sensitivity is None or lacking:
        lacking = list(dict.fromkeys(lacking))
        told = (f"The image is not in Bq/ml. That needs {'; '.join(lacking)}.",)
        return Quantification(None, tuple(lacking), told if record else (), () if record else told)

    notes.append(f"Bq/ml is from the calibration of {record.scanned}, which expires on {record.expires}.")
    if not (record.scanner.serial_number and all(info.serial_number for info, _ in beds)):
        notes.append("The record was matched to the scanner by its model alone, for want of a serial number.")
    if not all(conditions.hardware_map for _, conditions in beds):
        notes.append(f"The attenuation of the table and coils is waived on record: {sensitivity.hardware_waiver}")
    elif not sensitivity.conditions.hardware_map:
        warnings.append(
            "A hardware map was applied to this scan but not to the calibration's phantom, so any hardware that "
            "lay around the phantom is corrected for twice. Calibrate with the map."
        )
    warnings += _rate_warnings(sensitivity.conditions, [conditions for _, conditions in beds])
    factor, then, now = sensitivity.factor, sensitivity.conditions.norm_quantification, beds[0][1].norm_quantification
    if then and now and now != then:
        factor *= now / then
        told_in = warnings if abs(now / then - 1) > _FAR_DRIFT else notes
        told_in.append(
            f"The factor follows the norm's own, which moved by {now / then - 1:+.1%} since the calibration."
        )
    return Quantification(factor, (), tuple(warnings), tuple(notes))


def _differences(sensitivity: Sensitivity, scan: Conditions) -> list[str]:
    phantom, lacking = sensitivity.conditions, []
    if not (scan.hardware_map or sensitivity.hardware_waiver):
        lacking.append("a hardware attenuation map that covers the scan, which the record does not waive")
    if "NORM" in phantom.corrections and "NORM" not in scan.corrections:
        lacking.append("the scanner's norm")
    if "NORM" in scan.corrections and "NORM" not in phantom.corrections:
        lacking.append("a calibration that was made with a norm")
    if scan.sampling != phantom.sampling:
        lacking.append(f"a calibration on sinograms of {scan.sampling} (this one had {phantom.sampling})")
    if scan.energy_window_kev and phantom.energy_window_kev not in (None, scan.energy_window_kev):
        lacking.append("a calibration with the scan's energy window, {:g}-{:g} keV".format(*scan.energy_window_kev))
    return lacking


def _rate_warnings(phantom: Conditions, beds: Sequence[Conditions]) -> list[str]:
    if not phantom.prompts_per_s:
        return []
    modelled = "DTIM" in phantom.corrections
    if any(("DTIM" in bed.corrections) != modelled for bed in beds):
        return ["Dead time is corrected in only one of this scan and the calibration's, which biases Bq/ml."]
    ratios = [bed.prompts_per_s / phantom.prompts_per_s for bed in beds if bed.prompts_per_s]
    ratio = max(ratios, key=lambda each: max(each, 1 / each), default=1.0)
    if modelled or max(ratio, 1 / ratio) <= _FAR_RATE_RATIO:
        return []
    return [
        f"The count rate is {ratio:.2g} times the calibration's and dead time is not modelled, "
        f"so Bq/ml may read {'low' if ratio > 1 else 'high'}."
    ]
