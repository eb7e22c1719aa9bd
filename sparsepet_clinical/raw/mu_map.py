"""A STIR image as an attenuation map, in the axes of the scanner."""

import math

import numpy as np

from sparsepet_clinical.imaging.volume import Units, Volume
from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.raw.stir_image import image_axes, stir_image
from sparsepet_clinical.raw.study_keys import BED_KEY
from sparsepet_clinical.tomography.scan_info import PatientPosition

_MM_PER_CM = 10
_DENSEST_PER_CM = 5.0
"""Tungsten has 2.6 per cm at 511 keV."""


def check_mu_map(header: Header) -> None:
    shape, _, _ = image_axes(header)
    header.number(BED_KEY)
    header.check_size(math.prod(shape) * header.dtype.itemsize)


def read_mu_map(header: Header, bed_mm: float | None) -> Volume:
    """The map as seen from the bed position `bed_mm`. One that states no position of its own is taken to share it."""
    from sparsepet_clinical.tomography.placement import scanner_to_patient

    image = stir_image(header)
    if not abs(image.values).max() <= _DENSEST_PER_CM:
        raise header.error(
            f"holds values that are NaN or pass {_DENSEST_PER_CM:g}, so it is no map in 1/cm. Check its units and "
            "byte order, or rename it if it is another image."
        )
    affine = np.diag([*image.spacing_mm[::-1], 1.0])
    affine[:3, 3] = image.first_voxel_mm[::-1]
    # STIR's projectors put the middle slice of an image with no offset at the scanner's centre, whatever its length.
    affine[2, 3] -= image.spacing_mm[0] * (len(image.values) - 1) / 2
    if bed_mm is not None and (stated_mm := header.number(BED_KEY)) is not None:
        here, there = (scanner_to_patient(PatientPosition.HFS, mm) for mm in (bed_mm, stated_mm))
        affine = np.linalg.inv(here) @ there @ affine
    return Volume(image.values / np.float32(_MM_PER_CM), affine, Units.PER_MM)
