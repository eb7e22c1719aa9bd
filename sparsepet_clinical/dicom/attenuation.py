"""An attenuation map or a CT series as linear attenuation at 511 keV."""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.load import open_series
from sparsepet_clinical.dicom.mr_scale import mr_rescale
from sparsepet_clinical.dicom.pet_attributes import units_of
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import WATER_PER_MM, Units, Volume

# Carney et al., Med. Phys. 33 (2006) 976: above its break at about 50 HU, mu in 1/cm is a (HU + 1000) + b.
_KVP = (80, 100, 110, 120, 130, 140)
_BONE_A = (3.64e-5, 4.43e-5, 4.92e-5, 5.10e-5, 5.51e-5, 5.64e-5)
_BONE_B = (6.26e-2, 5.44e-2, 4.88e-2, 4.71e-2, 4.24e-2, 4.08e-2)
_MOST_AIR_HU = -500

_TISSUE_PER_MM = (0.002, 0.0135)
"""Where a patient's or phantom's median lies, from lung to bone. Units ten apart cannot both put water here."""
_HARDWARE_PER_MM = (0.0001, 0.04)
_DENSEST_PER_MM = 0.3
"""More than gold or tungsten, which are the densest implants and shields."""
_RINGING_PER_MM = 0.005
"""How far below zero interpolation or noise may take a map."""


def read_attenuation(header: SeriesHeader) -> Volume:
    """A mu-map or CT series in 1/mm. Values that cannot be attenuation are refused."""
    series = open_series(header, pixels=True)
    slopes, intercepts = np.array([mr_rescale(frame) for frame in series.frames]).T
    values, image = series.values(slopes, intercepts), series.frames[0]
    if header.modality == "CT" or image.text("RescaleType") == "HU":
        kvps = [_kvp_of(frame) for frame in series.frames]
        if values.min() > _MOST_AIR_HU:
            raise InputError(
                f"The CT shows no air: its least value is {values.min():.0f} HU. Give the whole CT, in HU."
            )
        for plane, kvp in zip(values, kvps, strict=True):
            plane[:] = from_hounsfield(plane, kvp)
        what = "The CT, converted from HU,"
    else:
        # A map is stored as 10000 times its value in 1/cm, unless its units or a slope of that size say otherwise.
        is_per_cm = units_of(image) == "1CM" or np.abs(slopes).max() < 0.01
        values *= np.float32(0.1 if is_per_cm else 1e-5)
        what = f"The attenuation map, read as {'1/cm' if is_per_cm else '10000 times 1/cm'},"
    volume = Volume(values, series.affine, Units.PER_MM)
    return checked_attenuation(volume, what, is_hardware=header.kind is SeriesKind.HARDWARE_MAP)


def from_hounsfield(hounsfield: NDArray[np.float32], kvp: float) -> NDArray[np.float32]:
    """In 1/mm at 511 keV. The rule's two lines meet at its break, so the lower of them applies."""
    above_air = np.maximum(hounsfield + 1000, 0)
    a, b = (np.float32(np.interp(kvp, _KVP, table) / 10) for table in (_BONE_A, _BONE_B))
    return np.minimum(above_air * np.float32(WATER_PER_MM / 1000), above_air * a + b)


def checked_attenuation(volume: Volume, what: str, *, is_hardware: bool) -> Volume:
    """`volume`, with nothing below zero, if it can be attenuation in 1/mm. `what` begins the refusal."""
    values = volume.values
    low, high = float(values.min()), float(values.max())
    if not (-_RINGING_PER_MM <= low <= high <= _DENSEST_PER_MM):
        raise InputError(
            f"{what} runs from {10 * low:.3g} to {10 * high:.3g} /cm, which cannot be attenuation at 511 keV. "
            "Give the map that the scanner reconstructs with."
        )
    if high <= 0:
        raise InputError(f"{what} is empty. Give the map that the scanner reconstructs with.")
    sample = values.reshape(-1)[:: 1 + 2 * (values.size // 4_000_000)]
    sample = sample[sample > 0] if sample.max() > 0 else values[values > 0]
    above_air = min(float(np.percentile(sample, 99.5)), 2 * WATER_PER_MM) / 10
    median = float(np.median(sample[sample >= above_air]))
    least, most = _HARDWARE_PER_MM if is_hardware else _TISSUE_PER_MM
    if not least <= median <= most:
        raise InputError(
            f"{what} has a median of {10 * median:.3g} /cm, where water has {10 * WATER_PER_MM:g}. "
            "It is not attenuation at 511 keV, or not in those units."
        )
    np.maximum(values, 0, out=values)
    return volume


def _kvp_of(frame: Elements) -> float:
    if (kind := frame.text("RescaleType")) not in ("", "HU"):
        raise InputError(f"The CT's values are {kind[:16]}, not HU. Give the CT that was made for attenuation.")
    if frame.text("MultienergyCTAcquisition") == "YES":
        raise InputError("The CT is of several energies, for which there is no rule. Give one of a single kVp.")
    kvp = frame.number("KVP")
    if not kvp or not _KVP[0] <= kvp <= _KVP[-1]:
        stated = f"was made at {kvp:g} kVp" if kvp else "does not state its kVp"
        raise InputError(f"The CT {stated}, and HU convert to 511 keV from {_KVP[0]} to {_KVP[-1]} kVp. Give a mu-map.")
    return kvp
