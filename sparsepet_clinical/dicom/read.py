"""A series as a volume in known units."""

import numpy as np

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.load import open_series
from sparsepet_clinical.dicom.mr_scale import as_fa, as_md, mr_rescale
from sparsepet_clinical.dicom.pet_scale import PetScale, SuvScale, pet_scale
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Units, Volume

_NOT_PET = "the series is not a PET image"


def read_volume(header: SeriesHeader) -> Volume:
    """Load a PET, MR or CT series.

    PET is in Bq/ml where it is that, in SUVbw where it was stored as an SUV, and otherwise proportional to
    counts. FA runs from 0 to 1, and MD is in mm²/s. Other series, maps and CT among them, are only rescaled.
    """
    if header.kind is SeriesKind.DWI and not header.problem:
        raise InputError(f"The diffusion series holds {header.n_volumes} volumes. Ask for its FA or MD map.")
    if header.modality == "PT":
        return _read_pet(header)[0]
    series = open_series(header, pixels=True)
    slopes, intercepts = np.array([mr_rescale(frame) for frame in series.frames]).T
    values = series.values(slopes, intercepts)
    if header.kind is SeriesKind.FA:
        return Volume(as_fa(values), series.affine, Units.FRACTION)
    if header.kind is SeriesKind.MD:
        return Volume(as_md(values, series.frames[0]), series.affine, Units.MM2_PER_S)
    return Volume(values, series.affine, Units.ARBITRARY)


def read_suv(header: SeriesHeader) -> Volume:
    """Load a PET series in body-weight SUV, or say what stands in the way."""
    if header.modality != "PT":
        raise InputError(f"There is no SUV: {_NOT_PET}.")
    volume, scale = _read_pet(header)
    if scale.suv.factor is None:
        raise InputError(f"There is no SUV: {scale.suv.reason}.")
    return Volume(volume.values * np.float32(scale.suv.factor), volume.affine, Units.SUV_BW)


def suv_scale(header: SeriesHeader) -> SuvScale:
    """The factor that turns `read_volume`'s values into SUVbw, from the headers alone."""
    if header.modality != "PT" or header.kind is SeriesKind.RAW_EMISSION:
        return SuvScale(None, _NOT_PET)
    if not header.series_uid:
        return SuvScale(None, "the image has no DICOM headers")
    try:
        return pet_scale(open_series(header, pixels=False).frames).suv
    except InputError as error:
        return SuvScale(None, str(error).rstrip("."))


def written_scale(header: SeriesHeader) -> tuple[float, float | None]:
    """For values that we wrote as this series: the decay correction that reading adds, and their factor to SUVbw."""
    frames = open_series(header, pixels=False).frames
    scale = pet_scale(frames)
    decay = float(scale.slopes[0]) / (frames[0].number("RescaleSlope") or 1)
    return decay, scale.suv.factor and decay * scale.suv.factor


def _read_pet(header: SeriesHeader) -> tuple[Volume, PetScale]:
    series = open_series(header, pixels=True)
    scale = pet_scale(series.frames)
    return Volume(series.values(scale.slopes, scale.intercepts), series.affine, scale.units), scale
