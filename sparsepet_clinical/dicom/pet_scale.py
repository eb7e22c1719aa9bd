"""What a PET series' stored numbers mean, and the factor that makes them SUVbw (IBSI SUV manual)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.dicom import decay
from sparsepet_clinical.dicom.body_size import to_body_weight, weight_kg_of
from sparsepet_clinical.dicom.elements import Elements, Private
from sparsepet_clinical.dicom.injection import decayed_fraction, dose_bq_of, half_life_s_of, injection_of
from sparsepet_clinical.dicom.pet_attributes import (
    OTHER_QUANTITIES,
    corrections_of,
    decay_correction_of,
    duration_s_of,
    is_attenuation_corrected,
    suv_type_of,
    units_of,
    value_mapping_of,
)
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Units

_PHILIPS_SUV_FACTOR = Private(0x70531000, "DS", "Philips PET Private Group")
_PHILIPS_ACTIVITY_FACTOR = Private(0x70531009, "DS", "Philips PET Private Group")
_PHILIPS_ROUNDING = 0.005
"""The SUV factor is written with as few as three digits."""

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class SuvScale:
    """The factor that turns the series' values, as read, into SUVbw; or else the reason why there is none."""

    factor: float | None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class PetScale:
    """A frame's value is `stored * slope + intercept`, in `units`."""

    slopes: NDArray[np.float64]
    intercepts: NDArray[np.float64]
    units: Units
    corrections: tuple[str, ...]
    decay_correction: str
    """Of the values as read: a series that was stored uncorrected is START once we have corrected it."""
    reference: datetime | None = None
    """What START refers to, where that is known."""
    suv: SuvScale = SuvScale(None)

    def times(self, factors: float | Sequence[float], units: Units) -> "PetScale":
        scale = np.asarray(factors)
        return replace(self, slopes=self.slopes * scale, intercepts=self.intercepts * scale, units=units)

    def without_suv(self, reason: object) -> "PetScale":
        return replace(self, suv=SuvScale(None, str(reason)))


def if_stated(function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T | None:
    """What the function finds, or None where it would name something missing."""
    try:
        return function(*arguments, **keywords)
    except InputError:
        return None


def pet_scale(frames: Sequence[Elements]) -> PetScale:
    """Interpret the frames of one static series. Only a series whose values are meaningless raises."""
    for what, read in (
        ("Units", units_of),
        ("SUVType", suv_type_of),
        ("DecayCorrection", decay_correction_of),
    ):
        if len(found := set(map(read, frames))) > 1:
            raise InputError(f"The slices differ in {what} ({', '.join(sorted(found))}). Export the series again.")
    if len({"ATTN" in corrections_of(frame) for frame in frames}) > 1:
        raise InputError("Only some of the slices are attenuation corrected. Export each reconstruction on its own.")
    image = frames[0]
    slopes, intercepts = np.array([_rescale(frame) for frame in frames]).T
    decay_correction = decay_correction_of(image)
    stored = PetScale(
        slopes=slopes,
        intercepts=intercepts,
        units=Units.PROPORTIONAL_COUNTS,
        corrections=tuple(dict.fromkeys(corrections_of(image))),
        decay_correction=decay_correction,
        reference=if_stated(decay.start_reference, frames) if decay_correction == "START" else None,
    )
    if units_of(image) in OTHER_QUANTITIES:
        return replace(stored, units=Units.ARBITRARY).without_suv(f"Units is {units_of(image)}, which is not uptake")
    if is_attenuation_corrected(image) is False:
        return stored.without_suv("the series is not attenuation corrected (no ATTN)")
    try:
        scale = _quantified(stored, frames)
    except InputError as missing:
        return stored.without_suv(missing)
    if not stored.corrections or intercepts.any():
        reason = "RescaleIntercept is not 0" if stored.corrections else "CorrectedImage is empty (no ATTN)"
        units = Units.PROPORTIONAL_COUNTS if scale.units is Units.SUV_BW else scale.units
        return replace(scale, units=units).without_suv(reason)
    return scale


def _rescale(frame: Elements) -> tuple[float, float]:
    if mapping := value_mapping_of(frame):
        slope, intercept = mapping.number("RealWorldValueSlope"), mapping.number("RealWorldValueIntercept")
    else:
        slope, intercept = frame.number("RescaleSlope"), frame.number("RescaleIntercept")
    if slope is None or slope < 0:
        height = "\\".join(f"{mm:g}" for mm in frame.numbers("ImagePositionPatient"))
        raise InputError(f"The slice at {height} mm has no usable RescaleSlope. Export the series again.")
    return slope, intercept or 0.0


def _quantified(stored: PetScale, frames: Sequence[Elements]) -> PetScale:
    image = frames[0]
    match units := units_of(image):
        case "BQML":
            return _from_activity(stored.times(1.0, Units.BQ_PER_ML), frames)
        case "GML" | "CM2ML":
            suv_type = suv_type_of(image) or ("BW" if units == "GML" else "BSA")
            if (suv_type == "BSA") != (units == "CM2ML"):
                raise InputError(f"Units {units} contradicts SUVType {suv_type}")
            factors = [to_body_weight(frame, suv_type) for frame in frames]
            return replace(stored.times(factors, Units.SUV_BW), suv=SuvScale(1.0))
        case "CNTS" | "CPS":
            philips = _from_philips_counts(stored, frames) if units == "CNTS" else None
            if philips:
                return philips
            factors = [_counts_to_activity(frame, units) for frame in frames]
            return _from_activity(stored.times(factors, Units.BQ_PER_ML), frames)
    raise InputError(f"Units is {units or 'missing'}, which cannot be converted to Bq/ml")


def _from_philips_counts(stored: PetScale, frames: Sequence[Elements]) -> PetScale | None:
    to_activity, to_suv = (
        [frame.number(key) or 0.0 for frame in frames] for key in (_PHILIPS_ACTIVITY_FACTOR, _PHILIPS_SUV_FACTOR)
    )
    activity = _from_activity(stored.times(to_activity, Units.BQ_PER_ML), frames) if min(to_activity) > 0 else None
    if min(to_suv) <= 0:
        return activity
    if activity and activity.suv.factor:
        ratios = np.divide(to_suv, to_activity)
        if np.allclose(ratios, activity.suv.factor, rtol=_PHILIPS_ROUNDING, atol=0):
            return replace(activity, suv=SuvScale(float(ratios.mean())))
    # The scanner's own SUV stands where the dose and weight in the header cannot reproduce it.
    return replace(stored.times(to_suv, Units.SUV_BW), suv=SuvScale(1.0))


def _counts_to_activity(frame: Elements, units: str) -> float:
    corrections = corrections_of(frame)
    calibration = 1.0 if "DCAL" in corrections else frame.number("DoseCalibrationFactor") or 0
    if calibration <= 0:
        raise InputError(f"Units is {units}, with neither a scale factor nor a dose calibration")
    if lacking := {"ATTN", "NORM"}.difference(corrections):
        raise InputError(f"Units is {units}, and the counts lack the correction {' and '.join(sorted(lacking))}")
    duration_s = duration_s_of(frame) if units == "CNTS" else 1.0
    voxel_ml = math.prod(frame.numbers("PixelSpacing")) * (frame.number("SliceThickness") or 0) / 1000
    if duration_s is None or voxel_ml <= 0:
        raise InputError(f"Units is {units}, and ActualFrameDuration or SliceThickness is missing")
    return calibration / duration_s / voxel_ml


def _from_activity(scale: PetScale, frames: Sequence[Elements]) -> PetScale:
    try:
        if scale.decay_correction == "NONE":
            reference, factors = decay.frame_decay_factors(frames)
            scale = replace(
                scale.times(factors, scale.units),
                decay_correction="START",
                reference=reference,
                corrections=tuple(dict.fromkeys([*scale.corrections, "DECY"])) if scale.corrections else (),
            )
        factors = [_suv_factor(scale, frame, frames) for frame in _distinct_records(frames)]
        if max(factors) > min(factors) * (1 + 1e-4):
            raise InputError("the slices disagree on the weight, the dose or the injection time")
    except InputError as missing:
        return scale.without_suv(missing)
    return replace(scale, suv=SuvScale(factors[0]))


def _distinct_records(frames: Sequence[Elements]) -> list[Elements]:
    """One frame for each run of frames that record the same weight and injection."""
    keywords = ("PatientWeight", "RadiopharmaceuticalInformationSequence")
    records = [[frame.stored(keyword) for keyword in keywords] for frame in frames]
    return [frame for index, frame in enumerate(frames) if index == 0 or records[index] != records[index - 1]]


def _suv_factor(scale: PetScale, frame: Elements, frames: Sequence[Elements]) -> float:
    at_injection = 1000 * weight_kg_of(frame) / dose_bq_of(frame)
    if scale.decay_correction == "ADMIN":
        return at_injection
    if scale.decay_correction != "START":
        raise InputError(f"DecayCorrection is {scale.decay_correction or 'missing'}")
    reference = scale.reference or decay.start_reference(frames)
    injection = injection_of(frame, reference)
    return at_injection / decayed_fraction(injection, reference, half_life_s_of(frame))
