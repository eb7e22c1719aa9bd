"""Simulated PET and MR volumes as the DICOM series that a scanner would send."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from sparsepet_clinical import __version__
from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.dicom.identity import copy_identity
from sparsepet_clinical.dicom.pet_source import RawSource
from sparsepet_clinical.dicom.provenance import Label, Provenance
from sparsepet_clinical.dicom.times import format_date, format_time
from sparsepet_clinical.dicom.uids import derived_uid
from sparsepet_clinical.dicom.write_pet import write_pet
from sparsepet_clinical.dicom.write_series import upright, write_series
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Volume
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo

_START = datetime(2000, 1, 1, 10)
# Each kind's description and image type, and the factor by which scanners store it.
_MR = {
    SeriesKind.T1: ("T1 MPRAGE", ["DERIVED", "PRIMARY", "M"], 1),
    SeriesKind.FA: ("FA", ["DERIVED", "PRIMARY", "DIFFUSION", "FA"], 1e3),
    SeriesKind.MD: ("ADC", ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"], 1e6),
}


def write_image_study(
    folder: Path, volumes: Mapping[SeriesKind, Volume], identity: Dataset, tracer: str = "Fluorodeoxyglucose"
) -> list[Path]:
    """A folder for each series, in `identity`'s study and in one frame of reference. PET is in Bq/ml."""
    key = derived_uid(identity.StudyInstanceUID, "simulated images")
    files: list[Path] = []
    for number, (kind, volume) in enumerate(volumes.items(), 1):
        if kind is SeriesKind.PET:
            scan = ScanInfo(
                position=PatientPosition.HFS,
                start=_START,
                duration_s=180,
                radionuclide="F-18",
                tracer=tracer,
                injected_bq=200e6,
                injection=_START - timedelta(minutes=45),
                simulated=True,
            )
            corrections = ("DECY", "ATTN", "SCAT", "RAN", "NORM")
            label = Label(name="pet", description="Simulated PET", method="OSEM", corrections=corrections)
            provenance = Provenance(key=key, plugin="demo", plugin_version=__version__)
            files += write_pet(folder / kind, volume, RawSource(scan, identity), label, provenance).files
        elif kind in _MR:
            stored = upright(replace(volume, values=volume.values * np.float32(_MR[kind][2])))
            files += write_series(folder / kind, stored, _mr_attributes(kind, number, identity, key)).files
        else:
            raise InputError(f"demo cannot write an image of the kind {kind}; it writes pet, {', '.join(_MR)}.")
    return files


def _mr_attributes(kind: SeriesKind, number: int, identity: Dataset, key: str) -> Dataset:
    dataset = copy_identity(identity)
    dataset.SeriesDescription, dataset.ImageType, _ = _MR[kind]
    dataset.SOPClassUID = uid.MRImageStorage
    dataset.Modality = "MR"
    dataset.SeriesInstanceUID = derived_uid(key, kind)
    dataset.SeriesNumber = number
    dataset.SeriesDate = format_date(_START)
    dataset.SeriesTime = format_time(_START)
    dataset.FrameOfReferenceUID = derived_uid(key, "frame of reference")
    dataset.SyntheticData = "YES"
    dataset.BodyPartExamined = "BRAIN"
    dataset.PatientPosition = "HFS"
    dataset.ScanningSequence = "GR" if kind is SeriesKind.T1 else "EP"
    dataset.SequenceVariant = "NONE"
    dataset.MRAcquisitionType = "3D" if kind is SeriesKind.T1 else "2D"
    unknown = (
        "Manufacturer",
        "PositionReferenceIndicator",
        "ScanOptions",
        "RepetitionTime",
        "EchoTime",
        "EchoTrainLength",
    )
    for keyword in unknown:
        setattr(dataset, keyword, None)
    return dataset
