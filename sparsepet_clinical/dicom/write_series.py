"""A volume as one file for each slice. What the slices share is encoded once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element

from sparsepet_clinical.dicom.times import format_date, format_time
from sparsepet_clinical.dicom.uids import IMPLEMENTATION_NAME, IMPLEMENTATION_UID, derived_uid
from sparsepet_clinical.dicom.values import decimal
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Volume

_MAX_AXIS_COSINE = 1e-4
_MIN_DISTINCT_SLOPE = 1e-3
"""Some readers compare slopes with an absolute tolerance, so smaller ones are not varied by slice."""


@dataclass(frozen=True)
class WrittenSeries:
    series_uid: str
    study_uid: str
    files: tuple[Path, ...]


def upright(volume: Volume) -> Volume:
    """The same voxels, with the slices running along their normal, as DICOM counts them."""
    values, affine = volume.values, volume.affine.copy()
    if values.ndim != 3 or not 0 < min(values.shape) <= max(values.shape) < 2**16:
        raise InputError(f"An image of shape {values.shape} cannot be written as a DICOM series.")
    if not np.isfinite(values).all():
        raise InputError(f"The image holds {np.sum(~np.isfinite(values)):,} values that are not numbers.")
    usable = np.isfinite(affine).all() and volume.spacing_mm.all()
    axes = affine[:3, :3] / volume.spacing_mm[::-1] if usable else np.zeros((3, 3))
    if np.abs(axes.T @ axes - np.eye(3)).max() > _MAX_AXIS_COSINE:
        raise InputError("The image's axes are not perpendicular, so it cannot be written as a DICOM series.")
    if np.linalg.det(axes) < 0:
        affine[:3, 3] += affine[:3, 2] * (len(values) - 1)
        affine[:3, 2] *= -1
        values = values[::-1]
    return Volume(values, affine, volume.units)


def write_series(
    folder: Path,
    volume: Volume,
    shared: Dataset,
    of_slice: Callable[[int], Mapping[str, Any]] = lambda index: {},
) -> WrittenSeries:
    """Write an `upright` volume. `shared` has the series' attributes and `of_slice` gives each slice's."""
    signed = bool(volume.values.min() < 0)
    _add_image_attributes(shared, volume, signed)
    common = {int(element.tag): _encoded(element) for element in shared}
    meta = _encoded_all(
        {
            "FileMetaInformationVersion": b"\0\1",
            "MediaStorageSOPClassUID": shared.SOPClassUID,
            "TransferSyntaxUID": uid.ExplicitVRLittleEndian,
            "ImplementationClassUID": IMPLEMENTATION_UID,
            "ImplementationVersionName": IMPLEMENTATION_NAME,
        }
    )
    normal = volume.affine[:3, 2] / volume.spacing_mm[0]
    folder.mkdir(parents=True, exist_ok=True)
    files = []
    for index, (plane, slope) in enumerate(zip(volume.values, _slopes(volume, signed), strict=True)):
        instance_uid = derived_uid(shared.SeriesInstanceUID, str(index))
        position = (volume.affine @ (0, 0, index, 1))[:3]
        stored = np.rint(plane / np.float64(slope)).astype("<i2" if signed else "<u2")
        own = {
            "SOPInstanceUID": instance_uid,
            "InstanceNumber": index + 1,
            "ImagePositionPatient": [decimal(mm) for mm in position],
            "SliceLocation": decimal(position @ normal),
            "RescaleSlope": slope,
            "PixelData": stored.tobytes(),
            **of_slice(index),
        }
        head = _joined(meta | _encoded_all({"MediaStorageSOPInstanceUID": instance_uid}))
        length = _joined(_encoded_all({"FileMetaInformationGroupLength": len(head)}))
        files.append(folder / f"{index + 1:05}.dcm")
        files[-1].write_bytes(bytes(128) + b"DICM" + length + head + _joined(common | _encoded_all(own)))
    return WrittenSeries(str(shared.SeriesInstanceUID), str(shared.StudyInstanceUID), tuple(files))


def _add_image_attributes(dataset: Dataset, volume: Volume, signed: bool) -> None:
    slice_mm, row_mm, column_mm = volume.spacing_mm
    now = datetime.now()
    dataset.InstanceCreationDate, dataset.InstanceCreationTime = format_date(now), format_time(now)
    cosines = [*volume.affine[:3, 0] / column_mm, *volume.affine[:3, 1] / row_mm]
    dataset.ImageOrientationPatient = [decimal(cosine) for cosine in cosines]
    dataset.PixelSpacing = [decimal(row_mm), decimal(column_mm)]
    dataset.SliceThickness = decimal(slice_mm)
    dataset.Rows, dataset.Columns = volume.values.shape[1:]
    dataset.SamplesPerPixel = 1
    dataset.PhotometricInterpretation = "MONOCHROME2"
    dataset.BitsAllocated = dataset.BitsStored = 16
    dataset.HighBit = 15
    dataset.PixelRepresentation = int(signed)
    dataset.RescaleIntercept = "0"


def _slopes(volume: Volume, signed: bool) -> list[str]:
    """Each slice's slope as it is written, so that quantising uses the very number that readers will."""
    peaks = np.maximum(volume.values.max(axis=(1, 2)), -volume.values.min(axis=(1, 2))).astype(np.float64)
    slopes = peaks / (32767 if signed else 65535)
    largest = slopes.max() or 0.5
    slopes = np.where(slopes > 0, slopes, largest) if largest >= _MIN_DISTINCT_SLOPE else np.full_like(slopes, largest)
    # SimpleITK takes a whole-number slope on the first slice to mean that all values are integers.
    return [decimal(slope * 1.0001 if float(decimal(slope)).is_integer() else slope) for slope in slopes]


def _encoded_all(values: Mapping[str, Any]) -> dict[int, bytes]:
    elements = (
        DataElement(keyword, dictionary_VR(keyword)[-2:], value, validation_mode=config.IGNORE)
        for keyword, value in values.items()
    )
    return {int(element.tag): _encoded(element) for element in elements}


def _encoded(element: DataElement) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, False
    write_data_element(buffer, element, "ISO_IR 192")
    return buffer.getvalue()


def _joined(encoded: Mapping[int, bytes]) -> bytes:
    return b"".join(encoded[tag] for tag in sorted(encoded))
