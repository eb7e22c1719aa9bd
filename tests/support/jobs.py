"""A head-like PET study for the toy plugin, and what `process` makes of it."""

import csv

import numpy as np

from sparsepet_clinical import api
from tests.support.dicom_files import affine_from, pet_slices, save

AFFINE = affine_from(np.eye(3), (4.0, 4.0, 5.0), (-70.0, -80.0, -40.0))
SHAPE = (18, 40, 36)
_BLOBS = (((0, 0, 0), 32, 2000), ((24, -20, 10), 9, 3000), ((-16, 28, -12), 12, 1500))


def head(affine=AFFINE, shape=SHAPE, shift_mm=(0, 0, 0)):
    """Three Gaussians at fixed places in the patient, sampled on any grid."""
    places = np.moveaxis(np.indices(shape)[::-1], 0, -1) @ affine[:3, :3].T + affine[:3, 3] - shift_mm
    values = sum(peak * np.exp(-((places - at) ** 2).sum(-1) / (2 * mm**2)) for at, mm, peak in _BLOBS)
    return api.Volume(values.astype(np.float32), affine, api.Units.BQ_PER_ML)


def head_slices(volume=None, **attributes):
    volume = volume or head()
    return pet_slices(np.rint(volume.values), volume.affine, NumberOfSlices=len(volume.values), **attributes)


def save_head(folder, volume=None, **attributes):
    return save(head_slices(volume, **attributes), folder)


def read_table(out, name="batch.csv"):
    with (out / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
