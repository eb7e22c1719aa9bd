"""MR values, and scanners' FA and ADC maps in FA's 0 to 1 and in mm²/s."""

import re

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.dicom.elements import Elements, Private
from sparsepet_clinical.errors import InputError

_PHILIPS_INTERCEPT = Private(0x2005100D, "FL", "Philips MR Imaging DD 001")
_PHILIPS_SLOPE = Private(0x2005100E, "FL", "Philips MR Imaging DD 001")
_PHILIPS_ORIGINAL_INTERCEPT = Private(0x20051409, "DS", "Philips MR Imaging DD 005")
_PHILIPS_ORIGINAL_SLOPE = Private(0x2005140A, "DS", "Philips MR Imaging DD 005")

_TISSUE_MD_MM2_PER_S = (0.3e-3, 3.5e-3)
"""From dense tumour to free water. Units a thousand apart cannot both put a map's median here."""
_HIGH_FA = (0.3, 1.25)
"""Where a map's 99th percentile lies. Fits that allow negative eigenvalues reach sqrt(3/2)."""
_DIFFUSIVITY_UNITS = re.compile(r"(?:(?:10\^?|1?e)\(?(-\d+)\)?[*x.]?)?(mm|um|m)\^?2/s")
_SQUARED_MM = {"mm": 1.0, "um": 1e-6, "m": 1e6}


def mr_rescale(frame: Elements) -> tuple[float, float]:
    """A frame's slope and intercept: the real-world mapping, else the rescale, else Philips' private ones."""
    mapping = frame.item("RealWorldValueMappingSequence")
    if slope := mapping.number("RealWorldValueSlope"):
        return slope, mapping.number("RealWorldValueIntercept") or 0.0
    if slope := frame.number("RescaleSlope"):
        return slope, frame.number("RescaleIntercept") or 0.0
    if slope := frame.number(_PHILIPS_ORIGINAL_SLOPE):
        return slope, frame.number(_PHILIPS_ORIGINAL_INTERCEPT) or 0.0
    if divisor := frame.number(_PHILIPS_SLOPE):
        return 1 / divisor, -(frame.number(_PHILIPS_INTERCEPT) or 0.0) / divisor
    return 1.0, 0.0


def as_fa(values: NDArray[np.float32]) -> NDArray[np.float32]:
    high = float(np.percentile(_tissue(values, "FA"), 99))
    for scale in (1.0, 1e-3):
        if _HIGH_FA[0] <= high * scale <= _HIGH_FA[1]:
            return np.clip(values * np.float32(scale), 0, 1)
    raise InputError(
        f"The FA map's 99th percentile is {high:.4g}, which is not FA on a scale of 1 or of 1000. "
        "Send the diffusion series itself."
    )


def as_md(values: NDArray[np.float32], frame: Elements) -> NDArray[np.float32]:
    median = float(np.median(_tissue(values, "ADC")))
    stated = _stated_mm2_per_s(frame)
    for scale in (stated,) if stated else (1.0, 1e-3, 1e-6):
        if _TISSUE_MD_MM2_PER_S[0] <= median * scale <= _TISSUE_MD_MM2_PER_S[1]:
            return values * np.float32(scale)
    units = f"its stated unit of {stated:g} mm²/s" if stated else "units of 1, 0.001 or 0.000001 mm²/s"
    raise InputError(
        f"The ADC map's median is {median:.4g}, which is not tissue in {units}. Send the diffusion series itself."
    )


def _tissue(values: NDArray[np.float32], what: str) -> NDArray[np.float32]:
    positive = values[values > 0]
    if not positive.size:
        raise InputError(f"The {what} map is empty.")
    return positive


def _stated_mm2_per_s(frame: Elements) -> float | None:
    code = frame.item("RealWorldValueMappingSequence").item("MeasurementUnitsCodeSequence")
    for text in (code.text("CodeValue"), code.text("CodeMeaning"), frame.text("RescaleType")):
        if match := _DIFFUSIVITY_UNITS.fullmatch(text.lower().replace(" ", "").replace("²", "2")):
            return 10.0 ** int(match[1] or 0) * _SQUARED_MM[match[2]]
    return None
