"""A derived PET series that keeps its source's patient, place and SUV."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid

from sparsepet_clinical.dicom.decay import mean_count_time_s
from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.injection import MAX_HALF_LIVES
from sparsepet_clinical.dicom.pet_source import Inheritance, RawSource, inherit
from sparsepet_clinical.dicom.provenance import Label, Provenance, add_provenance, described
from sparsepet_clinical.dicom.times import UNKNOWN_TIME, format_date, format_time
from sparsepet_clinical.dicom.uids import derived_uid, series_number
from sparsepet_clinical.dicom.values import code, decimal, line
from sparsepet_clinical.dicom.write_series import WrittenSeries, upright, write_series
from sparsepet_clinical.imaging.volume import Units, Volume

_UNVERIFIED = "ORIENTATION UNVERIFIED "
_UNITS = {Units.BQ_PER_ML: "BQML", Units.SUV_BW: "GML", Units.PROPORTIONAL_COUNTS: "PROPCNTS"}
UNPAIRED_PARTS = (
    "WHOLEBODY",
    "BRAIN",
    "HEAD",
    "HEADNECK",
    "NECK",
    "CHEST",
    "HEART",
    "ABDOMEN",
    "PELVIS",
    "PROSTATE",
)
_ENTRY = {"HF": ("102540008", "SCT", "headfirst"), "FF": ("102541007", "SCT", "feet-first")}
_LYING = {
    "S": ("40199007", "SCT", "supine"),
    "P": ("1240000", "SCT", "prone"),
    "DR": ("102535000", "SCT", "right lateral decubitus"),
    "DL": ("102536004", "SCT", "left lateral decubitus"),
}


def write_pet(
    folder: Path, volume: Volume, source: SeriesHeader | RawSource, label: Label, provenance: Provenance
) -> WrittenSeries:
    """Write a file for each slice into `folder`. The UIDs follow from the job's key and the image's name."""
    given, volume = volume, upright(volume)
    if isinstance(source, RawSource) and volume.values is not given.values:
        source = replace(source, timings=source.timings[::-1])
    inherited = inherit(source, volume, label.corrections, provenance.key)
    dataset = inherited.attributes
    if label.unverified and not (isinstance(source, SeriesHeader) and source.unverified):
        dataset.FrameOfReferenceUID = derived_uid(provenance.key, "frame of reference")
    dataset.StudyInstanceUID = dataset.StudyInstanceUID or derived_uid(provenance.key, "study")
    dataset.SeriesInstanceUID = derived_uid(provenance.key, "series", label.name)
    dataset.SeriesNumber = series_number(dataset.SeriesInstanceUID)
    dataset.SeriesDescription = described(_UNVERIFIED * label.unverified + label.description, provenance.replaces)
    dataset.ReconstructionMethod = line(label.method)
    dataset.Units = _UNITS.get(volume.units, "NONE")
    if volume.units is Units.SUV_BW:
        dataset.SUVType = "BW"
    dataset.NumberOfSlices = len(volume.values)
    if inherited.synthetic or any(header.synthetic for header in provenance.inputs.values()):
        dataset.SyntheticData = "YES"
    _add_series(dataset, inherited)
    _add_position(dataset, inherited.position or "")
    dataset.RadiopharmaceuticalInformationSequence = [_radiopharmaceutical(inherited)]
    add_provenance(dataset, label, provenance)
    return write_series(Path(folder), volume, dataset, lambda index: _timing(inherited, index))


def _add_series(dataset: Dataset, inherited: Inheritance) -> None:
    dataset.SOPClassUID = uid.PositronEmissionTomographyImageStorage
    dataset.Modality = "PT"
    dataset.ImageType = ["DERIVED", "PRIMARY"]
    dataset.SeriesType = ["WHOLE BODY" if inherited.is_whole_body else "STATIC", "IMAGE"]
    dataset.CountsSource = "EMISSION"
    dataset.CorrectedImage = [term for term in inherited.corrections if re.fullmatch(r"[A-Z0-9_ ]{1,16}", term)]
    dataset.DecayCorrection = inherited.decay_correction
    # Viewers decay the dose to this moment, so it is never the time of processing.
    moment = inherited.series_time or UNKNOWN_TIME
    dataset.SeriesDate, dataset.SeriesTime = format_date(moment), format_time(moment)
    dataset.CollimatorType = None
    dataset.setdefault("PositionReferenceIndicator", None)
    # Laterality is forbidden for an unpaired body part and required for any other.
    if dataset.get("BodyPartExamined") in UNPAIRED_PARTS:
        dataset.pop("Laterality", None)
    else:
        dataset.pop("BodyPartExamined", None)
        dataset.setdefault("Laterality", None)


def _add_position(dataset: Dataset, position: str) -> None:
    dataset.PatientOrientationCodeSequence = []
    dataset.PatientGantryRelationshipCodeSequence = []
    if position[:2] in _ENTRY and position[2:] in _LYING:
        recumbent = code("102538003", "SCT", "recumbent")
        recumbent.PatientOrientationModifierCodeSequence = [code(*_LYING[position[2:]])]
        dataset.PatientOrientationCodeSequence = [recumbent]
        dataset.PatientGantryRelationshipCodeSequence = [code(*_ENTRY[position[:2]])]


def _radiopharmaceutical(inherited: Inheritance) -> Dataset:
    item = Dataset()
    nuclide = inherited.radionuclide
    item.RadionuclideCodeSequence = [code(nuclide.snomed_ct, "SCT", nuclide.meaning)] if nuclide else []
    if inherited.tracer:
        item.Radiopharmaceutical = line(inherited.tracer)
    for keyword, number in (
        ("RadionuclideTotalDose", inherited.dose_bq),
        ("RadionuclideHalfLife", inherited.half_life_s),
        ("RadionuclidePositronFraction", inherited.branching_fraction),
    ):
        if number:
            setattr(item, keyword, decimal(number))
    # Without an injection time, no viewer can decay the dose to a series time that was not stated.
    if inherited.injection and inherited.series_time:
        item.RadiopharmaceuticalStartTime = format_time(inherited.injection)
        item.RadiopharmaceuticalStartDateTime = format_date(inherited.injection) + format_time(inherited.injection)
    return item


def _timing(inherited: Inheritance, index: int) -> dict[str, Any]:
    """A slice's times, such that working back from them gives the series time too."""
    timing, reference, half_life_s = inherited.timings[index], inherited.series_time, inherited.half_life_s
    # Viewers distrust a series time that is later than an acquisition time.
    start = max(timing.start, reference) if timing.start and reference else None
    offset_s = (start - reference).total_seconds() if start and reference else 0.0
    if timing.duration_s:
        offset_s += mean_count_time_s(timing.duration_s, half_life_s) if half_life_s else timing.duration_s / 2
    attributes = {
        "ImageIndex": index + 1,
        "AcquisitionDate": start and format_date(start),
        "AcquisitionTime": start and format_time(start),
        "ActualFrameDuration": timing.duration_s and round(1000 * timing.duration_s),
        "FrameReferenceTime": decimal(1000 * offset_s),
    }
    if inherited.decay_correction != "NONE":
        n_half_lives = min(offset_s / half_life_s, MAX_HALF_LIVES) if half_life_s else 0
        attributes["DecayFactor"] = decimal(timing.decay_factor or 2**n_half_lives)
    return attributes
