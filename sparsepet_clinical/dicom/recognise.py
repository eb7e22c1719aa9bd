"""What an image shows, from its header. Coded attributes decide; the description is the last resort."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from sparsepet_clinical.dicom.elements import Elements, Key, Private
from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.dicom.pet_attributes import OTHER_QUANTITIES, is_attenuation_corrected, units_of
from sparsepet_clinical.imaging.tensor import MAX_UNWEIGHTED_B

Overrides = Mapping[str, SeriesKind]
"""A site's own series descriptions: patterns with * and ?, in any case. The first that fits wins."""

_SIEMENS_B_VALUE = Private(0x0019100C, "IS", "SIEMENS MR HEADER")
_SIEMENS_DIRECTIONALITY = Private(0x0019100D, "CS", "SIEMENS MR HEADER")
_GE_B_VALUE = Private(0x00431039, "IS", "GEMS_PARM_01")
_GE_GRADIENT = [Private(tag, "DS", "GEMS_ACQU_01") for tag in (0x001910BB, 0x001910BC, 0x001910BD)]
_PHILIPS_B_VALUE = Private(0x20011003, "FL", "Philips Imaging DD 001")
_PHILIPS_DIRECTION = Private(0x20011004, "CS", "Philips Imaging DD 001")


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9])({pattern})(?![a-z0-9])")


_ATTENUATION = _words(r"m?u ?map\w*|µ ?map|attenuation map|pseudo ?ct")
_HARDWARE = _words(r"hardware\w*|hw|table|couch|coils")
_WHOLE = _words(r"with|w|and|incl\w*|plus|no|without|wo|patient|human|combined|total")
_NOT_CT = _words(r"topo(gram)?|surview|scano\w*|dose (report|info\w*|record)|patient protocol|monitoring|vrt")
_NOT_CT_TYPES = frozenset({"SECONDARY", "REFORMATTED", "MPR", "DOSE_INFO"})
_UNCORRECTED = _words(r"nac|no ?ac|non ?ac|uncorrected")
_PICTURE = _words(r"\w*(lo[ck]ali[sz]er|scout|survey)\w*|smart ?brain|loc|3 ?pl(ane)?|mip|screen ?save|sub")
_OTHER_MAP = _words(r"col ?fa|colou?r\w*|e ?adc|exp(onential)?|t1 ?map|t1 ?rho|molli|b1 ?map|field ?map")
_MAP_NAMES = {
    SeriesKind.FA: _words(r"fa(?! ?\d)|fractional aniso\w*"),
    SeriesKind.MD: _words(r"d?adc|md|avdc|average dc|mean diffusivity|apparent diffusion coefficient"),
    SeriesKind.OTHER: _words(r"tracew?|iso(tropic)?|b0"),
}
_T1 = _words(r"[se]?(3d)?t1(wi?|3d)?|mp ?rage|bravo|f?spgr")
_NOT_T1 = _words(r"t2\w*|pdw?|tof|mra|angio\w*|swi|mrac|ute|zte|stir|asl|inv[12]")
_NEVER_TYPES = frozenset(
    {"LOCALIZER", "PROJECTION IMAGE", "MIP", "SCREEN SAVE", "TRACEW", "TRACE", "ISOTROPIC", "DIFFUSION_ISO"}
    | {"COLFA", "EADC", "EXP", "TENSOR", "TENSOR_B0", "CALC_BVALUE", "P", "PHASE", "T1 MAP", "T1_MAP", "SUB"}
    | {"POSDISP", "IMAGINARY", "FAT", "F", "FAT_FRACTION"}
)
_MODALITIES = {
    **dict.fromkeys((SeriesKind.PET, SeriesKind.PET_UNCORRECTED), "PT"),
    **dict.fromkeys((SeriesKind.T1, SeriesKind.FA, SeriesKind.MD, SeriesKind.DWI), "MR"),
    SeriesKind.CT: "CT",
}


def overridden(description: str, modality: str, overrides: Overrides) -> SeriesKind | None:
    """The kind that the site gives this description, if any. PET is never taken for MR, nor MR for PET."""
    for pattern, kind in overrides.items():
        possible = _MODALITIES.get(kind, modality) == modality
        if possible and fnmatchcase(description.casefold(), pattern.casefold().replace("[", "[[]")):
            return kind
    return None


def recognise(frames: Sequence[Elements]) -> SeriesKind:
    """The kind of one PET, MR or CT file. The b = 0 images of a diffusion series are OTHER on their own."""
    frame = frames[0]
    description = re.sub(r"[\s_-]+", " ", frame.text("SeriesDescription").lower())
    types = {*frame.terms("ImageType"), *frame.terms("FrameType"), *frame.terms("ComplexImageComponent")}
    if frame.text("PhotometricInterpretation") not in ("MONOCHROME1", "MONOCHROME2"):
        return SeriesKind.OTHER
    if frame.text("Modality") == "PT":
        return _pet_kind(frame, description, types)
    if frame.text("Modality") == "CT":
        return _ct_kind(frame, description, types)
    is_marked = any("UMAP" in term for term in types) or "mr based umap" in frame.text("ImageComments").lower()
    if is_marked or _ATTENUATION.search(description):
        return _map_kind(description)
    if types & _NEVER_TYPES:
        return SeriesKind.OTHER
    is_fa = "FA" in types or frame.text("DiffusionAnisotropyType") == "FRACTIONAL"
    is_md = bool(types & {"ADC", "MD"})
    if "ORIGINAL" in types and not is_fa and not is_md and any(map(_is_directional, frames)):
        return SeriesKind.DWI
    if _OTHER_MAP.search(description):
        return SeriesKind.OTHER
    if is_fa or is_md:
        return SeriesKind.FA if is_fa else SeriesKind.MD
    if _PICTURE.search(description):
        return SeriesKind.OTHER
    if "DERIVED" in types and not _T1.search(description):
        # Scanners add the map's name to the protocol's, so the last one named is what the series holds.
        named = {match.end(): kind for kind, words in _MAP_NAMES.items() for match in words.finditer(description)}
        if named:
            return named[max(named)]
    reformatted = types & {"MPR", "REFORMATTED", "DIFFUSION", "MOSAIC"}
    return SeriesKind.T1 if not reformatted and _is_t1(frame, description) else SeriesKind.OTHER


def _map_kind(description: str) -> SeriesKind:
    """`umap table` is the hardware alone, and `umap with table` the patient's."""
    is_hardware = _HARDWARE.search(description) and not _WHOLE.search(description) and "+" not in description
    return SeriesKind.HARDWARE_MAP if is_hardware else SeriesKind.ATTENUATION_MAP


def _ct_kind(frame: Elements, description: str, types: set[str]) -> SeriesKind:
    """Only slices through the patient, and no localiser, dose report or rendering."""
    is_picture = types & _NEVER_TYPES or _PICTURE.search(description) or _NOT_CT.search(description)
    is_slice = "AXIAL" in types or not types & _NOT_CT_TYPES
    return SeriesKind.CT if is_slice and not is_picture and frame.has("ImagePositionPatient") else SeriesKind.OTHER


def _pet_kind(frame: Elements, description: str, types: set[str]) -> SeriesKind:
    if units_of(frame) == "1CM" or frame.text("CountsSource") == "TRANSMISSION":
        return _map_kind(description)
    if "REPROJECTION" in frame.terms("SeriesType") or types & {"MIP", "LOCALIZER", "PROJECTION IMAGE"}:
        return SeriesKind.OTHER
    if units_of(frame) in OTHER_QUANTITIES:
        return SeriesKind.OTHER
    corrected = is_attenuation_corrected(frame)
    uncorrected = _UNCORRECTED.search(description) if corrected is None else not corrected
    return SeriesKind.PET_UNCORRECTED if uncorrected else SeriesKind.PET


def _is_directional(frame: Elements) -> bool:
    keys: tuple[Key, ...] = ("DiffusionBValue", _SIEMENS_B_VALUE, _PHILIPS_B_VALUE, _GE_B_VALUE)
    b_value = next(filter(None, map(frame.number, keys)), 0.0) % 1e9  # GE adds 10^9 as a flag.
    isotropic = (
        "ISOTROPIC" in (frame.text("DiffusionDirectionality"), frame.text(_SIEMENS_DIRECTIONALITY))
        or frame.text(_PHILIPS_DIRECTION) == "I"
        or [frame.number(key) for key in _GE_GRADIENT] == [0, 0, 0]
    )
    return b_value > MAX_UNWEIGHTED_B and not isotropic


def _is_t1(frame: Elements, description: str) -> bool:
    echo_ms = frame.number("EchoTime") or frame.number("EffectiveEchoTime")
    if _NOT_T1.search(description) or (echo_ms or 0) > 40:
        return False
    if frame.text("AcquisitionContrast") == "T1" or _T1.search(description):
        return True
    sequence = {*frame.terms("ScanningSequence"), *frame.terms("EchoPulseSequence")}
    if echo_ms is None or "EP" in sequence or frame.text("EchoPlanarPulseSequence") == "YES":
        return False
    if sequence & {"GR", "GRADIENT"}:
        inversion_ms = frame.number("InversionTime") or frame.number("InversionTimes") or 0
        return frame.text("MRAcquisitionType") == "3D" and 300 <= inversion_ms <= 1500 and echo_ms < 10
    return bool(sequence & {"SE", "SPIN"}) and 250 <= (frame.number("RepetitionTime") or 0) <= 900
