"""The ways in which the IBSI SUV manual says that PET is stored, each with the factor from stored value to SUVbw."""

import math

import numpy as np

from sparsepet_clinical.imaging.volume import Units
from tests.support.dicom_files import (
    HALF_LIFE_S,
    SUV_FACTOR,
    add_private,
    change,
    change_tracer,
    enhanced_pet,
    item,
    pet_slices,
)

PHILIPS = "Philips PET Private Group"
RATE = math.log(2) / HALF_LIFE_S
FRAME_LOSS = RATE * 300 / (1 - math.exp(-RATE * 300))
MEAN_COUNT_MS = 1000 * math.log(FRAME_LOSS) / RATE
VOXEL_ML = 2 * 2.5 * 3 / 1000
CALIBRATED = ["DECY", "ATTN", "NORM", "DCAL"]


def tracer(**attributes):
    return change_tracer(pet_slices(), **attributes)


def normalised(suv_type, sex, **attributes):
    return lambda: pet_slices(Units="GML", SUVType=suv_type, PatientSex=sex, **attributes)


def beds(offsets_ms, times=("110000", "110500"), **attributes):
    slices = pet_slices(**attributes)
    for bed, time, offset_ms in zip((slices[:3], slices[3:]), times, offsets_ms, strict=True):
        change(bed, AcquisitionTime=time, FrameReferenceTime=f"{offset_ms:.2f}")
    return slices


def overwritten(offsets_ms, times=("110000", "110500"), **attributes):
    return beds(offsets_ms, times, SeriesTime="150000", **attributes)


def at_midnight(**injection):
    slices = pet_slices(SeriesDate="20250302", SeriesTime="003000", AcquisitionDate="20250302")
    return change_tracer(change(slices, AcquisitionTime="003000"), **injection)


def one_slice_differs():
    slices = pet_slices()
    slices[4].PatientWeight = 80
    return slices


def a_reference_for_each_bed():
    slices = beds((MEAN_COUNT_MS, MEAN_COUNT_MS))
    change(slices[3:], SeriesTime="110500")
    return slices


def no_injection_time():
    return tracer(RadiopharmaceuticalStartDateTime=None, RadiopharmaceuticalStartTime=None)


# The lean and ideal masses are worked by hand for 70 kg and 175 cm.
SUV_CASES = {
    "Bq/ml": (pet_slices, SUV_FACTOR),
    "ADMIN": (lambda: pet_slices(DecayCorrection="ADMIN"), 70_000 / 350e6),
    "NONE, two beds": (
        lambda: beds((0, 0), DecayCorrection="NONE", CorrectedImage=["ATTN"]),
        SUV_FACTOR * FRAME_LOSS * np.repeat([1, math.exp(RATE * 300)], 3),
    ),
    "enhanced": (lambda: enhanced_pet(pet_slices()), SUV_FACTOR),
    "dose in MBq": (lambda: tracer(RadionuclideTotalDose=350), SUV_FACTOR),
    "weight in grams": (lambda: pet_slices(PatientWeight=70_000), SUV_FACTOR),
    "GML of no type": (lambda: pet_slices(Units="GML", PatientWeight=None), 1),
    "LBM, male": (normalised("LBM", "M"), 70 / 57.8),
    "LBM, female": (normalised("LBM", "F"), 70 / 51.22),
    "LBM, height in cm": (normalised("LBM", "M", PatientSize=175), 70 / 57.8),
    "James, male": (normalised("LBMJAMES128", "M"), 70 / 56.52),
    "James, female": (normalised("LBMJAMES128", "F"), 70 / 51.22),
    "Janmahasatian, male": (normalised("LBMJANMA", "M"), 70 / 55.857),
    "Janmahasatian, female": (normalised("LBMJANMA", "F"), 70 / 45.197),
    "IBW, male": (normalised("IBW", "M"), 70 / 72.38),
    "IBW, female": (normalised("IBW", "F"), 70 / 66.43),
    "IBW, other": (normalised("IBW", "O"), 70 / 69.405),
    "BSA": (lambda: pet_slices(Units="CM2ML", SUVType="BSA"), 7 / 1.84814),
    "Philips SUV factor": (lambda: add_private(pet_slices(Units="CNTS"), PHILIPS, 0x70531000, "DS", "5e-4"), 5e-4),
    "Philips activity factor": (
        lambda: add_private(pet_slices(Units="CNTS"), PHILIPS, 0x70531009, "DS", "1.6"),
        1.6 * SUV_FACTOR,
    ),
    "Philips factors on Bq/ml": (lambda: add_private(pet_slices(), PHILIPS, 0x70531000, "DS", "9"), SUV_FACTOR),
    "calibrated CPS": (lambda: pet_slices(Units="CPS", CorrectedImage=CALIBRATED), SUV_FACTOR / VOXEL_ML),
    "CPS and a factor": (lambda: pet_slices(Units="CPS", DoseCalibrationFactor=3), 3 * SUV_FACTOR / VOXEL_ML),
    "calibrated CNTS": (lambda: pet_slices(Units="CNTS", CorrectedImage=CALIBRATED), SUV_FACTOR / VOXEL_ML / 300),
    "beds": (lambda: beds((MEAN_COUNT_MS, 300_000 + MEAN_COUNT_MS)), SUV_FACTOR),
    "series time overwritten": (lambda: overwritten((MEAN_COUNT_MS, 300_000 + MEAN_COUNT_MS)), SUV_FACTOR),
    "series opened before the scan, to which it is corrected": (
        lambda: pet_slices(
            SeriesTime="104000", FrameReferenceTime=f"{MEAN_COUNT_MS:.2f}", DecayFactor=f"{FRAME_LOSS:.5f}"
        ),
        SUV_FACTOR,
    ),
    "first bed cropped": (
        lambda: pet_slices(
            AcquisitionTime="112000",
            FrameReferenceTime=f"{1_200_000 + MEAN_COUNT_MS:.2f}",
            DecayFactor=f"{FRAME_LOSS * math.exp(RATE * 1200):.5f}",
        ),
        SUV_FACTOR,
    ),
    "first bed cropped, offset and factor left at their defaults": (
        lambda: pet_slices(AcquisitionTime="112000", FrameReferenceTime=0, DecayFactor=1),
        SUV_FACTOR,
    ),
    "overwritten and first bed cropped": (
        lambda: overwritten((300_000 + MEAN_COUNT_MS, 600_000 + MEAN_COUNT_MS), ("110500", "111000")),
        SUV_FACTOR,
    ),
    "overwritten, GE's offsets": (
        lambda: overwritten((300_000, 600_000), ("110500", "111000"), Manufacturer="GE MEDICAL SYSTEMS"),
        SUV_FACTOR,
    ),
    "overwritten, one time for all beds": (lambda: overwritten((0, 300_000), ("110000", "110000")), SUV_FACTOR),
    "overwritten, no offsets": (lambda: overwritten((0, 0)), SUV_FACTOR),
    "GE's scan time": (
        lambda: add_private(pet_slices(SeriesTime="104000"), "GEMS_PETD_01", 0x0009100D, "DT", "20250301110000"),
        SUV_FACTOR,
    ),
    "GE's scan time left unshifted": (
        lambda: add_private(pet_slices(), "GEMS_PETD_01", 0x0009100D, "DT", "20190704110000"),
        SUV_FACTOR,
    ),
    "GE's scan time in another zone, after the scan": (
        lambda: add_private(pet_slices(), "GEMS_PETD_01", 0x0009100D, "DT", "20250301160000"),
        SUV_FACTOR,
    ),
    "infant, height in cm": (lambda: pet_slices(PatientWeight=2.1, PatientSize=45), SUV_FACTOR * 2.1 / 70),
    "GE's injection time": (
        lambda: add_private(no_injection_time(), "GEMS_PETD_01", 0x0009103B, "DT", "20250301100000"),
        SUV_FACTOR,
    ),
    "Siemens' decay time": (
        lambda: add_private(
            overwritten((0, 0), ("112000", "112500")), "SIEMENS MED PT", 0x00711022, "DT", "20250301110000"
        ),
        SUV_FACTOR,
    ),
    "only the injection's date-time": (lambda: tracer(RadiopharmaceuticalStartTime=None), SUV_FACTOR),
    "only the injection's time": (lambda: tracer(RadiopharmaceuticalStartDateTime=None), SUV_FACTOR),
    "injection's date and time apart": (lambda: tracer(RadiopharmaceuticalStartDateTime="20250301"), SUV_FACTOR),
    "injection in another zone": (
        lambda: change(tracer(RadiopharmaceuticalStartDateTime="20250301090000+0000"), TimezoneOffsetFromUTC="+0100"),
        SUV_FACTOR,
    ),
    "over midnight, bare time": (
        lambda: at_midnight(RadiopharmaceuticalStartDateTime=None, RadiopharmaceuticalStartTime="233000"),
        SUV_FACTOR,
    ),
    "over midnight, date-time": (
        lambda: at_midnight(RadiopharmaceuticalStartDateTime="20250301233000", RadiopharmaceuticalStartTime=None),
        SUV_FACTOR,
    ),
    "zirconium, four days on": (
        lambda: tracer(RadionuclideHalfLife=282_276, RadiopharmaceuticalStartDateTime="20250225100000"),
        70_000 / 350e6 * 2 ** (97 * 3600 / 282_276),
    ),
}

ACTIVITY, COUNTS = Units.BQ_PER_ML, Units.PROPORTIONAL_COUNTS
BLOCKED = {
    "PROPCNTS": (lambda: pet_slices(Units="PROPCNTS"), COUNTS, "PROPCNTS"),
    "PROPCPS": (lambda: pet_slices(Units="PROPCPS"), COUNTS, "PROPCPS"),
    "Patlak slope": (lambda: pet_slices(Units="MLMINML"), Units.ARBITRARY, "MLMINML"),
    "attenuation map": (lambda: pet_slices(Units="1CM"), Units.ARBITRARY, "1CM"),
    "enhanced, with no correction": (
        lambda: change(enhanced_pet(pet_slices()), AttenuationCorrected="NO", DecayCorrected="NO"),
        COUNTS,
        "not attenuation corrected",
    ),
    "CNTS without a factor": (lambda: pet_slices(Units="CNTS"), COUNTS, "neither a scale factor"),
    "Philips factor of 0": (
        lambda: add_private(pet_slices(Units="CNTS"), PHILIPS, 0x70531000, "DS", "0"),
        COUNTS,
        "neither a scale factor",
    ),
    "no ATTN": (lambda: pet_slices(CorrectedImage=["DECY"]), COUNTS, "not attenuation corrected"),
    "no corrections stated": (lambda: pet_slices(CorrectedImage=None), ACTIVITY, "CorrectedImage is empty"),
    "no weight": (lambda: pet_slices(PatientWeight=None), ACTIVITY, "PatientWeight"),
    "weight 0": (lambda: pet_slices(PatientWeight=0), ACTIVITY, "PatientWeight"),
    "weight and height in m swapped": (lambda: pet_slices(PatientWeight=1.75, PatientSize=70), ACTIVITY, "swapped"),
    "weight and height in cm swapped": (lambda: pet_slices(PatientWeight=175, PatientSize=70), ACTIVITY, "swapped"),
    "injection's date-time cut to midnight": (
        lambda: tracer(RadiopharmaceuticalStartDateTime="20250301000000"),
        ACTIVITY,
        "StartDateTime and StartTime are 600 minutes apart",
    ),
    "injection in UTC, scan in no zone": (
        lambda: tracer(RadiopharmaceuticalStartDateTime="20250301090000+0000"),
        ACTIVITY,
        "60 minutes apart",
    ),
    "weights differ": (one_slice_differs, ACTIVITY, "slices disagree"),
    "no dose": (lambda: tracer(RadionuclideTotalDose=None), ACTIVITY, "RadionuclideTotalDose"),
    "no half-life": (lambda: tracer(RadionuclideHalfLife=None), ACTIVITY, "RadionuclideHalfLife"),
    "half-life in minutes": (
        lambda: tracer(RadionuclideHalfLife=109.77, RadionuclideCodeSequence=[item(CodeMeaning="18F")]),
        ACTIVITY,
        "109.77 s, but the radionuclide is F-18",
    ),
    "no injection time": (no_injection_time, ACTIVITY, "injection time"),
    "no decay correction stated": (lambda: pet_slices(DecayCorrection=None), ACTIVITY, "DecayCorrection"),
    "intercept": (lambda: pet_slices(RescaleIntercept=5), ACTIVITY, "RescaleIntercept"),
    "injected after the scan": (
        lambda: tracer(RadiopharmaceuticalStartDateTime="20250301110500", RadiopharmaceuticalStartTime="110500"),
        ACTIVITY,
        "negative",
    ),
    "bare time after the scan": (
        lambda: tracer(RadiopharmaceuticalStartDateTime=None, RadiopharmaceuticalStartTime="110500"),
        ACTIVITY,
        "negative",
    ),
    "injected a day early": (
        lambda: tracer(RadiopharmaceuticalStartDateTime="20250228100000"),
        ACTIVITY,
        "14 half-lives",
    ),
    "bare time, long half-life": (
        lambda: tracer(RadiopharmaceuticalStartDateTime=None, RadionuclideHalfLife=282_276),
        ACTIVITY,
        "no date",
    ),
    "a series time for each bed": (a_reference_for_each_bed, ACTIVITY, "different times of decay correction"),
    "beds disagree": (lambda: overwritten((150_000, 150_000)), ACTIVITY, "frames disagree"),
    "NONE without durations": (
        lambda: pet_slices(DecayCorrection="NONE", ActualFrameDuration=None),
        ACTIVITY,
        "ActualFrameDuration",
    ),
    "LBM without a height": (normalised("LBM", "M", PatientSize=None), COUNTS, "PatientSize"),
    "LBM without a sex": (normalised("LBM", None), COUNTS, "PatientSex"),
    "GML of type BSA": (normalised("BSA", "M"), COUNTS, "contradicts"),
}
