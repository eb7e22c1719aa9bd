"""Volumes as SimpleITK images, which share their LPS millimetres."""

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from sparsepet_clinical.imaging.volume import Units, Volume


def to_itk(volume: Volume) -> sitk.Image:
    spacing_mm = volume.spacing_mm[::-1]
    image = sitk.GetImageFromArray(volume.values)
    image.SetSpacing(spacing_mm.tolist())
    image.SetDirection((volume.affine[:3, :3] / spacing_mm).ravel().tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    return image


def from_itk(image: sitk.Image, units: Units) -> Volume:
    return Volume(sitk.GetArrayFromImage(image).astype(np.float32, copy=False), affine_of(image), units)


def affine_of(image: sitk.Image) -> NDArray[np.float64]:
    """The affine of an image's first three axes."""
    n_axes = image.GetDimension()
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (n_axes, n_axes))[:3, :3] * image.GetSpacing()[:3]
    affine[:3, 3] = image.GetOrigin()[:3]
    return affine
