"""NIfTI files. The units travel in the header's description."""

import gzip
import os
import tempfile
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.itk import affine_of, from_itk, to_itk
from sparsepet_clinical.imaging.volume import Units, Volume

_DESCRIPTION = "ITK_FileNotes"


def read_nifti(path: Path, units: Units | None = None) -> Volume:
    """One 3D image. Without `units`, those that `write_nifti` recorded, or else arbitrary."""
    image = _read(Path(path))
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
