"""Enhanced PET's attributes in the terms of classic PET, so that one set of rules serves both."""

from sparsepet_clinical.dicom.elements import Elements

_CORRECTION_FLAGS = {
    "DECY": "DecayCorrected",
    "ATTN": "AttenuationCorrected",
    "SCAT": "ScatterCorrected",
    "DTIM": "DeadTimeCorrected",
    "MOTN": "GantryMotionCorrected",
    "PMOT": "PatientMotionCorrected",
    "CLN": "CountLossNormalizationCorrected",
    "RAN": "RandomsCorrected",
    "RADL": "NonUniformRadialSamplingCorrected",
    "DCAL": "SensitivityCalibrated",
    "NORM": "DetectorNormalizationCorrection",
}
OTHER_QUANTITIES = frozenset(
    {"1CM", "CM2", "MGMINML", "MLG", "MLMING", "MLMINML", "MLML", "NONE", "PCNT", "STDDEV", "UMOLMINML", "UMOLML"}
)
"""The Units (PS3.3 C.8.9.1.1.3) of attenuation and parametric maps, which do not measure uptake."""
# PS3.16 CID 84 and 85, in lower case, as Units and SUVType.
_CODED_UNITS = {
    "bq/ml": ("BQML", ""),
    "g/ml{suvbw}": ("GML", "BW"),
    "{suvbw}g/ml": ("GML", "BW"),
    "g/ml{suvlbm}": ("GML", "LBM"),
    "g/ml{suvlbm(james128)}": ("GML", "LBMJAMES128"),
    "g/ml{suvlbm(janma)}": ("GML", "LBMJANMA"),
    "g/ml{suvibw}": ("GML", "IBW"),
    "cm2/ml{suvbsa}": ("CM2ML", "BSA"),
    "{counts}": ("CNTS", ""),
    "{counts}/s": ("CPS", ""),
    "{propcounts}": ("PROPCNTS", ""),
    "{propcounts}/s": ("PROPCPS", ""),
    "/cm": ("1CM", ""),
}


def corrections_of(frame: Elements) -> list[str]:
    """CorrectedImage's terms. Empty means that the header does not say."""
    terms = frame.terms("CorrectedImage")
    return terms or [term for term, flag in _CORRECTION_FLAGS.items() if frame.text(flag) == "YES"]


def is_attenuation_corrected(frame: Elements) -> bool | None:
    """None means that the header does not say."""
    corrections = corrections_of(frame)
    return "ATTN" in corrections if corrections or frame.text("AttenuationCorrected") == "NO" else None


def decay_correction_of(frame: Elements) -> str:
    """START, ADMIN or NONE, or nothing."""
    return frame.text("DecayCorrection") or {"YES": "START", "NO": "NONE"}.get(frame.text("DecayCorrected"), "")


def duration_s_of(frame: Elements) -> float | None:
    duration_ms = frame.number("ActualFrameDuration") or frame.number("FrameAcquisitionDuration") or 0
    return duration_ms / 1000 if duration_ms > 0 else None


def units_of(frame: Elements) -> str:
    mapping = value_mapping_of(frame)
    return _coded_units(mapping)[0] if mapping else frame.text("Units") or frame.text("RescaleType")


def suv_type_of(frame: Elements) -> str:
    mapping = value_mapping_of(frame)
    return _coded_units(mapping)[1] if mapping else frame.text("SUVType")


def value_mapping_of(frame: Elements) -> Elements | None:
    """The real-world mapping that stands in for an absent Units, preferring Bq/ml."""
    if frame.raw("Units"):
        return None
    known = [item for item in frame.items("RealWorldValueMappingSequence") if _coded_units(item)[0]]
    return min(known, key=lambda item: _coded_units(item)[0] != "BQML", default=None)


def _coded_units(mapping: Elements) -> tuple[str, str]:
    return _CODED_UNITS.get(mapping.item("MeasurementUnitsCodeSequence").text("CodeValue").lower(), ("", ""))
