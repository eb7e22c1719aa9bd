"""FA and MD from a diffusion series. dcm2niix knows each vendor's mosaics, b-values and directions."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import dcm2niix
import numpy as np
import pydicom
from pydicom import uid

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.load import open_files
from sparsepet_clinical.dicom.pixels import is_plain, read_stored
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.nifti import read_nifti_array
from sparsepet_clinical.imaging.tensor import fit_tensor
from sparsepet_clinical.imaging.volume import Units, Volume

_CONVERSION_LIMIT_S = 600
_FITTED_MD_MM2_PER_S = (0.1e-3, 4e-3)
"""Wider than for a scanner's map, since high b-values and unmasked noise both lower a fit."""


@dataclass(frozen=True)
class DiffusionMaps:
    """Fractional anisotropy from 0 to 1 and mean diffusivity in mm²/s, on one grid. Both are 0 in air."""

    fa: Volume
    md: Volume


def fit_diffusion(header: SeriesHeader) -> DiffusionMaps:
    """Fit a tensor to each voxel of a DWI series by ordinary least squares."""
    if header.kind is not SeriesKind.DWI:
        raise InputError(f"The series is of kind {header.kind}, and a tensor needs a diffusion-weighted one.")
    with tempfile.TemporaryDirectory(prefix="sparsepet-dwi-") as scratch:
        folder = Path(scratch)
        _stage(header, folder / "in")
        stem = _convert(folder / "in", folder)
        signal, affine = read_nifti_array(stem.with_suffix(".nii"))
        b_values = np.loadtxt(stem.with_suffix(".bval"), ndmin=1)
        directions = np.loadtxt(stem.with_suffix(".bvec"), ndmin=2).T
    if signal.ndim != 4 or len(signal) != len(b_values):
        raise InputError(f"The diffusion series gives {len(b_values)} b-values for an image of {signal.shape}.")
    fa, md = fit_tensor(signal, b_values, directions)
    median = float(np.median(md[md > 0])) if md.any() else 0.0
    if not _FITTED_MD_MM2_PER_S[0] <= median <= _FITTED_MD_MM2_PER_S[1]:
        raise InputError(
            f"The fit gives a median diffusivity of {median:.2g} mm²/s, which is not tissue. "
            "The images are empty, or their b-values are wrong."
        )
    # dcm2niix stores rows bottom to top. Turned back, the grid is that of the scanner's own maps.
    affine[:3, 3] += affine[:3, 1] * (fa.shape[1] - 1)
    affine[:3, 1] *= -1
    fa, md = (np.ascontiguousarray(values[:, ::-1]) for values in (fa, md))
    return DiffusionMaps(Volume(fa, affine, Units.FRACTION), Volume(md, affine, Units.MM2_PER_S))


def _stage(header: SeriesHeader, folder: Path) -> None:
    """Give dcm2niix this series alone, in an encoding that it reads."""
    folder.mkdir()
    packed = []
    for index, (path, _, parsed) in enumerate(open_files(header, pixels=False)):
        target = folder / f"{index:06}.dcm"
        if is_plain(parsed) and parsed.transfer_syntax != uid.DeflatedExplicitVRLittleEndian:
            target.symlink_to(path.absolute())
        else:
            packed.append((index, target))
    if packed:
        files = open_files(header, pixels=True)
        for (index, target), values in zip(packed, read_stored([files[index] for index, _ in packed]), strict=True):
            dataset = pydicom.dcmread(header.files[index])
            dataset.add_new("PixelData", "OW", values.tobytes())
            dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
            pydicom.dcmwrite(target, dataset, implicit_vr=False, little_endian=True, force_encoding=True)


def _convert(source: Path, folder: Path) -> Path:
    command = [dcm2niix.bin, "-g", "i", "-b", "n", "-z", "n", "-f", "dwi", "-o", str(folder), str(source)]
    try:
        run = subprocess.run(command, capture_output=True, timeout=_CONVERSION_LIMIT_S)
    except subprocess.TimeoutExpired:
        raise InputError(f"Converting the diffusion series took over {_CONVERSION_LIMIT_S} s.") from None
    tables = list(folder.glob("*.bvec"))
    if run.returncode or len(tables) != 1:
        raise InputError(
            "The diffusion series does not give one table of b-values and directions (dcm2niix found "
            f"{len(tables)} and exited with {run.returncode}). An anonymiser may have removed them; "
            "send the original."
        )
    return tables[0]
