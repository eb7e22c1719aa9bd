"""The true concentration in the uniform phantom."""

import math
from dataclasses import dataclass
from datetime import datetime

from sparsepet_clinical.calibration.record import Evidence
from sparsepet_clinical.calibration.settings import CalibrateSettings
from sparsepet_clinical.calibration.units import on_scans_clock
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.corrections.decay import unknown_for_decay
from sparsepet_clinical.tomography.scan_info import ScanInfo

_MAX_HALF_LIVES = 8
_PLAUSIBLE_BQ_PER_ML = (200.0, 200_000.0)
_VOLUME_TOLERANCE = 0.1


@dataclass(frozen=True)
class Assay:
    """`bq_per_ml` holds at `time`, the start of the scan."""

    bq_per_ml: float
    time: datetime
    evidence: Evidence


def assay_of(settings: CalibrateSettings, info: ScanInfo) -> Assay:
    if unknown := unknown_for_decay(info):
        raise InputError(f"The uniform phantom's raw data does not give its {', '.join(unknown)}.")
    assert info.start is not None
    typed = settings.activity_time
    measured = on_scans_clock("activity_time", typed, info) if typed else info.injection
    activity = settings.concentration or settings.activity or info.injected_bq
    if not activity or measured is None:
        missing = [name for name, value in (("activity", activity), ("activity_time", measured)) if not value]
        raise InputError(f"The uniform phantom needs {' and '.join(missing)}, which its raw header does not hold.")

    zone = " UTC" * info.in_utc
    evidence: Evidence = {"radionuclide": info.radionuclide or "", "half_life_s": round(info.half_life_s or 0, 1)}
    evidence |= {
        "scan_start": f"{info.start:%Y-%m-%d %H:%M:%S}{zone}",
        "assay_time": f"{measured:%Y-%m-%d %H:%M:%S}{zone}",
    }
    evidence["minutes_to_scan"] = round((info.start - measured).total_seconds() / 60, 1)
    left = activity * _decay("activity_time", measured, info)
    if settings.concentration:
        evidence["assay_kbq_per_ml"] = round(activity / 1e3, 4)
    else:
        assert settings.volume is not None
        if measured > info.start:
            raise InputError(f"activity_time, {measured}{zone}, is after the scan began, at {info.start}{zone}.")
        if settings.residual and settings.residual_time:
            residual_time = on_scans_clock("residual_time", settings.residual_time, info)
            left -= settings.residual * _decay("residual_time", residual_time, info)
            evidence["residual_time"] = f"{residual_time:%Y-%m-%d %H:%M:%S}{zone}"
        if left <= 0:
            raise InputError("The residual is no less than the activity. Check both, with their units and times.")
        _check_volume(settings.volume, settings)
        left /= settings.volume
        evidence |= {
            "activity_mbq": round(activity / 1e6, 4),
            "activity_from": "settings" if settings.activity else "raw header",
            "residual_mbq": round((settings.residual or 0) / 1e6, 4),
            "volume_ml": round(settings.volume, 1),
        }
    low, high = _PLAUSIBLE_BQ_PER_ML
    if not low <= left <= high:
        raise InputError(
            f"The assay gives {left / 1e3:.3g} kBq/ml at the scan, outside the {low / 1e3:g} to {high / 1e3:g} kBq/ml "
            "at which a scanner is calibrated. Check the units and the times."
        )
    return Assay(left, info.start, evidence | {"kbq_per_ml_at_scan": round(left / 1e3, 4)})


def _decay(name: str, measured: datetime, info: ScanInfo) -> float:
    assert info.start and info.half_life_s
    n_half_lives = (info.start - measured).total_seconds() / info.half_life_s
    if abs(n_half_lives) > _MAX_HALF_LIVES:
        raise InputError(
            f"{name}, {measured}, is {abs(n_half_lives):.0f} half-lives from the scan, at {info.start}. Check its "
            f"date, and that the scan was set up for the phantom's radionuclide: it says {info.radionuclide}."
        )
    return 0.5**n_half_lives


def _check_volume(volume_ml: float, settings: CalibrateSettings) -> None:
    if settings.diameter and settings.length:
        holds_ml = math.pi * settings.diameter**2 / 4 * settings.length / 1e3
        if abs(volume_ml / holds_ml - 1) > _VOLUME_TOLERANCE:
            raise InputError(
                f"volume is {volume_ml:.0f} ml, but a cylinder of that diameter and length holds {holds_ml:.0f} ml. "
                "Check all three: the dimensions are the inner ones."
            )
