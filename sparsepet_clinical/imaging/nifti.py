"""NIfTI files. The units travel in the header's description."""

import gzip
import os
import tempfile
import zlib
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.itk import affine_of, from_itk, to_itk
from sparsepet_clinical.imaging.volume import Units, Volume

_DESCRIPTION = "ITK_FileNotes"
_FIRST_TEMPLATE_CODE = 3
"""NIfTI's codes from here on are Talairach, MNI and other templates."""
_FORMS_APART_MM = 1.0


def is_nifti(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((".nii", ".nii.gz"))


def read_nifti(path: Path, units: Units | None = None) -> Volume:
    """One 3D image. Without `units`, those that `write_nifti` recorded, or else arbitrary."""
    return _volume(_read(Path(path)), path, units)


def read_nifti_in_patient(path: Path) -> Volume:
    """`read_nifti`, for an image that is to be laid on a scan. Its header must give it one place in a patient."""
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    image = _read(path)
    volume = _volume(image, path, None)
    qform_code, sform_code = (int(image.GetMetaData(key)) for key in ("qform_code", "sform_code"))
    if not qform_code and not sform_code:
        raise InputError(f"{path} has no qform or sform, so left and right are unknown. Save it with the PET's.")
    if (sform_code or qform_code) >= _FIRST_TEMPLATE_CODE:
        raise InputError(f"{path} is in a template's space, such as MNI. Warp it to the PET first.")
    if sform_code:  # Where the two differ ITK may take the qform, and nibabel takes the sform.
        sform = np.array([image.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], float) * [[-1], [-1], [1]]
        corners = np.array(list(product(*((0, size) for size in image.GetSize()), [1])))
        if np.abs(corners @ (sform - volume.affine[:3]).T).max() > _FORMS_APART_MM:
            raise InputError(f"{path} has an sform and a qform that disagree. Resample it to the PET's grid.")
    return volume


def _volume(image: sitk.Image, path: Path, units: Units | None) -> Volume:
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(f"{path} is not one 3D image of numbers: its size is {image.GetSize()}.")
    noted = image.GetMetaData(_DESCRIPTION) if image.HasMetaDataKey(_DESCRIPTION) else ""
    return from_itk(image, units or next((known for known in Units if known == noted), Units.ARBITRARY))


def read_nifti_array(path: Path) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """The values of a 3D or 4D image, slowest axis first, and its affine."""
    image = _read(path)
    return sitk.GetArrayFromImage(image).astype(np.float32, copy=False), affine_of(image)


def write_nifti(volume: Volume, path: Path) -> None:
    """Write a .nii or .nii.gz file, which appears whole or not at all."""
    path = Path(path)
    if not path.name.endswith((".nii", ".nii.gz")):
        raise InputError(f"{path.name} should end in .nii or .nii.gz.")
    image = to_itk(volume)
    image.SetMetaData(_DESCRIPTION, volume.units.value)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
            sitk.WriteImage(image, Path(folder, path.name))
            Path(folder, path.name).replace(path)
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} cannot be written: {getattr(error, 'strerror', 'the write failed')}.") from None


def _read(path: Path) -> sitk.Image:
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        image = sitk.ReadImage(path, imageIO="NiftiImageIO")
        # ITK fills the end of a truncated file with zeros and says nothing.
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            n_bytes = file.seek(0, os.SEEK_END)
    except (RuntimeError, EOFError, OSError, zlib.error):
        raise InputError(f"{path} is truncated, damaged, or not a NIfTI image with perpendicular axes.") from None
    offset, n_bits = (int(float(image.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
    promised = offset + image.GetNumberOfPixels() * n_bits // 8
    if n_bytes < promised:
        raise InputError(f"{path} holds {n_bytes:,} bytes but its header promises {promised:,}. Copy it again.")
    return image
