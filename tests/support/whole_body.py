"""Headers and maps of whole-body scans, and a toy plugin that stacks a scan's beds."""

from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from pydicom import uid

from sparsepet_clinical import api
from sparsepet_clinical.dicom.header import Patient, SeriesHeader, SeriesKind
from sparsepet_clinical.plugin import (
    RAW_ROLES,
    Hook,
    Image,
    Orientation,
    Plugin,
    Purpose,
    RawSettings,
    Result,
    SliceTime,
)
from sparsepet_clinical.tomography.corrections.decay import decay_factor
from tests.support import rdf
from tests.support.dicom_files import affine_from, image_slices, mr_slices, pet_slices, save
from tests.support.toy_site import write_distribution

START = datetime(2025, 3, 1, 11)
NEEDS = (SeriesKind.NORM, SeriesKind.ATTENUATION_MAP)
BQ_PER_ML = 5000.0


def header(kind, name, start_s=0, **fields):
    defaults = {
        "files": (Path(name, "file"),),
        "modality": "",
        "patient": Patient("P1"),
        "study_uid": "1.1",
        "series_uid": name,
        "frame_of_reference_uid": "3.1",
        "scanner": "mMR 7",
        "acquired": START + timedelta(seconds=start_s),
    }
    return SeriesHeader(kind=SeriesKind(kind), **defaults | fields)


def bed(name, bed_mm, start_s=0, **fields):
    defaults = {"bed_mm": bed_mm, "duration_s": 180, "length_mm": 260, "needs": NEEDS}
    return header("raw-emission", name, start_s, **defaults | fields)


def cylinder(inside, outside=0, n_slices=8):
    within = np.hypot(*(np.indices((20, 20)) - 9.5)) < 7
    return np.repeat(np.where(within, inside, outside)[None], n_slices, axis=0)


def map_slices(stored=None, z_mm=0.0, **attributes):
    """As the mMR writes it."""
    stored = cylinder(960) if stored is None else stored
    defaults = {"ImageType": ["DERIVED", "PRIMARY", "MRPET_UMAP3D"], "SeriesDate": "20250301", "SeriesTime": "110000"}
    return mr_slices(stored, affine_from(np.eye(3), (4, 4, 5), (-38, -38, z_mm)), **defaults | attributes)


def ct_slices(hounsfield=None, pixel_mm=4.0, **attributes):
    stored = (cylinder(0, -1000) if hounsfield is None else hounsfield) + 1024
    defaults = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "KVP": 120,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    return image_slices(stored, affine_from(np.eye(3), (pixel_mm, pixel_mm, 5), (-38, -38, 0)), **defaults | attributes)


def write_bed(folder, number):
    """A GE sinogram, which needs a norm and a map."""
    folder.mkdir(parents=True, exist_ok=True)
    geometry = rdf.ge_geometry()
    info = replace(rdf.INFO, start=START + timedelta(seconds=190 * number), duration_s=180.0, bed_mm=15.0 * number)
    return rdf.write_sinogram(folder / f"SINO000{number}", geometry, np.ones(geometry.shape), info=info)


def write_norm(folder, days_before):
    folder.mkdir(parents=True)
    acquired = START - timedelta(days=days_before)
    return rdf.write_norm(folder / "norm", rdf.ge_geometry(), np.ones((4, 32)), acquired=acquired)


def packed(path, **study):
    """The files of a container in the study of `map_slices`."""
    [like, *_] = save(pet_slices(**study), path.parent / "like")
    return api.pack(path, path.parent / f"packed-{path.name}", like=like)


class StackSettings(RawSettings):
    calibrated: bool = False
    """Whether it claims to know the orientation."""


def stack(inputs, settings, progress):
    """Two slices for each bed, running from head to feet, whose first voxel is the bed's number."""
    infos = [bed.load().info for bed in inputs["emission"].beds]
    values = np.full((2 * len(infos), 4, 4), BQ_PER_ML, np.float32)
    values[:, 0, 0] = np.repeat(np.arange(len(infos)) + 1, 2) * 100
    times = [SliceTime(one.start, one.duration_s, decay_factor(one, infos[0].start)) for one in infos for _ in "12"]
    result = Image(
        name="stack",
        volume=api.Volume(values, np.diag([4.0, 4.0, -5.0, 1.0]), api.Units.BQ_PER_ML),
        purpose=Purpose.RESULT,
        description="Scaled",
        method="Stack",
        corrections=("NORM", "RAN", "ATTN", "SCAT", "DECY", "DCAL"),
        decay_reference=infos[0].start,
        times=tuple(times),
    )
    details = {role: type(one.data).__name__ for role, one in inputs.items()}
    if "mu-map" in inputs:
        details["map"] = f"{len(inputs['mu-map'].data.values)} slices up to {inputs['mu-map'].data.values.max():.4f}"
    return Result(
        images=(result, replace(result, name="plain", description="Plain", purpose=Purpose.FALLBACK)),
        details=details,
        orientation=Orientation.CALIBRATED if settings.calibrated else None,
    )


STACK = Plugin(
    name="stack",
    version="1",
    contract_version=1,
    summary="Stacks a scan's beds.",
    roles=RAW_ROLES,
    run=Hook(f"{__name__}:stack", StackSettings),
)


def install_stack(site):
    write_distribution(site, "stack", {"stack": f"{__name__}:STACK"})
