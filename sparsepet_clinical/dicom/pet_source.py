"""What a new PET series inherits, whether from a PET series or from raw data."""

import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset

from sparsepet_clinical.dicom.body_size import weight_kg_of
from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.identity import carry_over, copy_identity, unidentified
from sparsepet_clinical.dicom.injection import dose_bq_of, half_life_s_of, injection_of, radiopharmaceutical_of
from sparsepet_clinical.dicom.load import open_series
from sparsepet_clinical.dicom.pet_attributes import duration_s_of
from sparsepet_clinical.dicom.pet_scale import if_stated, pet_scale
from sparsepet_clinical.dicom.radionuclides import Radionuclide, radionuclide_named, radionuclide_of
from sparsepet_clinical.dicom.times import CLOCK_SLACK, acquisition_time, parse_offset
from sparsepet_clinical.dicom.uids import derived_uid
from sparsepet_clinical.dicom.values import decimal
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Units, Volume
from sparsepet_clinical.tomography.scan_info import ScanInfo


@dataclass(frozen=True)
class Timing:
    """When one slice was counted."""

    start: datetime | None
    duration_s: float | None
    decay_factor: float | None = None


@dataclass(frozen=True)
class RawSource:
    """A scan's raw header and, if there is one, a data set that lends its patient and study."""

    scan: ScanInfo
    identity: Dataset | None = None
    frame_of_reference_uid: str = ""
    """That of the image's coordinates. Without one, it gets its own."""
    decay_reference: datetime | None = None
    """None is the start of the scan."""
    timings: tuple[Timing, ...] = ()
    """One for each slice. Without them, all are the scan's."""
    n_beds: int = 1


@dataclass(frozen=True, kw_only=True)
class Inheritance:
    """None means that the source does not say. `attributes` are copied as they stand."""

    attributes: Dataset
    corrections: tuple[str, ...]
    decay_correction: str
    series_time: datetime | None
    """The decay reference, where `decay_correction` is START."""
    position: str | None
    tracer: str | None
    radionuclide: Radionuclide | None
    half_life_s: float | None
    branching_fraction: float | None
    dose_bq: float | None
    injection: datetime | None
    synthetic: bool
    timings: list[Timing]
    """One for each slice of the new volume."""
    is_whole_body: bool = False


def inherit(
    source: SeriesHeader | RawSource, volume: Volume, corrections: tuple[str, ...] | None, key: str
) -> Inheritance:
    if isinstance(source, RawSource):
        return _from_raw(source, volume, corrections or (), key)
    return _from_series(source, volume, corrections, key)


def _from_raw(source: RawSource, volume: Volume, corrections: tuple[str, ...], key: str) -> Inheritance:
    lender = source.identity
    if (
        source.scan.in_utc
        and lender is not None
        and (offset := parse_offset(lender.get("TimezoneOffsetFromUTC") or ""))
    ):
        source = _later_by(source, offset)  # The study's zone is inherited, and speaks for every time in the series.
    scan = source.scan
    attributes = unidentified(key) if lender is None else copy_identity(lender)
    attributes.FrameOfReferenceUID = source.frame_of_reference_uid or derived_uid(key, "frame of reference")
    timings = source.timings or (Timing(scan.start, scan.duration_s),) * len(volume.values)
    corrected = "DECY" in corrections
    first = min(filter(None, (scan.start, *(timing.start for timing in timings))), default=None)
    reference = (corrected and source.decay_reference) or first
    if reference and first and reference > first + CLOCK_SLACK:
        raise InputError("The image is decay corrected to a time after its scan began, which viewers would misread.")
    if scan.in_utc and lender is None:
        attributes.TimezoneOffsetFromUTC = "+0000"
    if corrected and reference is None:
        raise InputError("The image claims decay correction, but the raw data do not say when the scan began.")
    nuclide = radionuclide_named(scan.radionuclide or "")
    return Inheritance(
        attributes=attributes,
        corrections=corrections,
        decay_correction="START" if corrected else "NONE",
        series_time=reference,
        position=scan.position,
        tracer=scan.tracer,
        radionuclide=nuclide,
        half_life_s=scan.half_life_s or (nuclide.half_life_s if nuclide else None),
        branching_fraction=scan.branching_fraction,
        dose_bq=scan.injected_bq,
        injection=scan.injection,
        synthetic=scan.simulated or (lender is not None and lender.get("SyntheticData") == "YES"),
        timings=list(timings),
        is_whole_body=source.n_beds > 1,
    )


def _later_by(source: RawSource, offset: timedelta) -> RawSource:
    def moved(moment: datetime | None) -> datetime | None:
        return moment and moment + offset

    return replace(
        source,
        scan=replace(source.scan, start=moved(source.scan.start), injection=moved(source.scan.injection)),
        decay_reference=moved(source.decay_reference),
        timings=tuple(replace(timing, start=moved(timing.start)) for timing in source.timings),
    )


def _from_series(header: SeriesHeader, volume: Volume, corrections: tuple[str, ...] | None, key: str) -> Inheritance:
    if header.modality != "PT":
        raise InputError(f"A PET series cannot be derived from a series of modality {header.modality}.")
    series = open_series(header, pixels=False)
    scale, image = pet_scale(series.frames), series.frames[0]
    justified = {Units.BQ_PER_ML: scale.units is Units.BQ_PER_ML, Units.SUV_BW: scale.suv.factor is not None}
    if not justified.get(volume.units, True):
        raise InputError(f"The image claims to be in {volume.units}, but its source is in {scale.units}.")
    dataset = pydicom.dcmread(header.files[0], stop_before_pixels=True, force=True)
    attributes = copy_identity(dataset)
    attributes.FrameOfReferenceUID = header.frame_of_reference_uid or derived_uid(key, "frame of reference")
    carry_over(
        dataset, attributes, ("PositionReferenceIndicator", "BodyPartExamined", "Laterality", "LossyImageCompression")
    )
    weight_kg = if_stated(weight_kg_of, image)
    if weight_kg != image.number("PatientWeight"):
        attributes.PatientWeight = weight_kg and decimal(weight_kg)
    decay_correction = scale.decay_correction
    if decay_correction not in ("START", "ADMIN", "NONE"):
        decay_correction = "START" if "DECY" in scale.corrections else "NONE"
    series_time = scale.reference if decay_correction == "START" else header.acquired
    # Where the source has no SUV for any cause but its weight, the copy must not let a viewer compute one.
    withheld = scale.units is Units.BQ_PER_ML and scale.suv.factor is None and weight_kg is not None
    item = if_stated(radiopharmaceutical_of, image) or Elements({})
    corrected_here = image.text("DecayCorrection") == "NONE"
    return Inheritance(
        attributes=attributes,
        corrections=scale.corrections if corrections is None else corrections,
        decay_correction=decay_correction,
        series_time=series_time,
        position=image.text("PatientPosition") or _coded_position(image),
        tracer=header.tracer,
        radionuclide=radionuclide_of(item),
        half_life_s=if_stated(half_life_s_of, image),
        branching_fraction=item.number("RadionuclidePositronFraction"),
        dose_bq=None if withheld else if_stated(dose_bq_of, image),
        injection=series_time and if_stated(injection_of, image, series_time),
        synthetic=header.synthetic,
        timings=[
            Timing(
                acquisition_time(frame),
                duration_s_of(frame),
                None if corrected_here else frame.number("DecayFactor"),
            )
            for frame in (series.frames[index] for index in _nearest_slices(volume, series.affine, len(series.frames)))
        ],
    )


def _nearest_slices(volume: Volume, source_affine: NDArray[np.float64], n_source_slices: int) -> list[int]:
    n_slices, n_rows, n_columns = volume.values.shape
    to_source = (np.linalg.inv(source_affine) @ volume.affine)[2]
    centres = (to_source @ (n_columns / 2, n_rows / 2, index, 1) for index in range(n_slices))
    return [min(max(math.floor(centre + 0.5), 0), n_source_slices - 1) for centre in centres]


def _coded_position(image: Elements) -> str | None:
    def meaning(item: Elements) -> str:
        return item.text("CodeMeaning").lower().replace("-", "").replace(" ", "")

    entry = {"headfirst": "HF", "feetfirst": "FF"}.get(meaning(image.item("PatientGantryRelationshipCodeSequence")))
    modifier = image.item("PatientOrientationCodeSequence").item("PatientOrientationModifierCodeSequence")
    lying = {"supine": "S", "prone": "P"}.get(meaning(modifier))
    return entry + lying if entry and lying else None
