"""Attenuation maps for a job: read from a path or from series, and joined where each bed has its own."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from sparsepet_clinical.dicom.attenuation import checked_attenuation, read_attenuation
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.scan import scan
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.nifti import is_nifti, read_nifti_in_patient
from sparsepet_clinical.imaging.resample import covered, resample, translation
from sparsepet_clinical.imaging.volume import Units, Volume, corner_voxels
from sparsepet_clinical.pipeline.map_choice import one_for_each_place
from sparsepet_clinical.pipeline.pairing import check_one_patient

_NAMED_UNITS = re.compile(r"(?<![a-z])per[-_ ]?([cm]m)\.nii(\.gz)?$", re.IGNORECASE)
_FINEST_PIXEL_MM = 2.1
"""PET resolves nothing finer, and a whole-body CT's own pixels would take most of a gigabyte."""
_MAX_JOINED_VOXELS = 400_000_000


def read_attenuation_map(path: str | Path, *, hardware: bool = False, for_scan: SeriesHeader | None = None) -> Volume:
    """The map in a DICOM folder or zip, or in a NIfTI file, in 1/mm and in the patient's coordinates.

    DICOM holds a mu-map or a CT, as one series or one for each bed. A NIfTI file's name ends in `_per_cm` or
    `_per_mm`, unless `write_nifti` recorded its units. A map of `hardware` need not be as dense as tissue.
    A patient's map is refused if it names another patient than `for_scan` does.
    """
    path = Path(path)
    with tempfile.TemporaryDirectory(prefix="sparsepet-") as scratch:
        headers = map_series(path, Path(scratch), hardware=hardware)
        if for_scan and not hardware:
            check_one_patient(for_scan, headers)
        return joined([load_map(header) for header in headers])


def map_series(path: Path, scratch: Path, *, hardware: bool) -> list[SeriesHeader]:
    """The series that make up the one map at `path`. A NIfTI file stands as a series with no UID."""
    kind = SeriesKind.HARDWARE_MAP if hardware else SeriesKind.ATTENUATION_MAP
    if is_nifti(path):
        return [SeriesHeader(kind=kind, files=(path,), modality="")]
    found = scan([path], scratch)
    if found.unreadable:
        raise InputError(f"The attenuation map cannot be read: {found.unreadable[0].reason}")
    kinds = (kind, SeriesKind.ATTENUATION_MAP if hardware else SeriesKind.CT)
    maps = next(filter(None, ([h for h in found.series if h.kind is wanted] for wanted in kinds)), [])
    if not maps and [header.modality for header in found.series] == ["MR"]:
        maps = list(found.series)  # Whatever it is called, it was named as a map, and its values will tell.
    if not maps:
        raise InputError(f"{path} is no NIfTI file, and holds no DICOM attenuation map{'' if hardware else ' or CT'}.")
    if problem := next((header.problem for header in maps if header.problem), None):
        raise InputError(f"The attenuation map cannot be read: {problem}")
    if not one_for_each_place(maps):
        raise InputError(f"{path} holds {len(maps)} maps that are not the beds of one. Name the folder of one.")
    return [header if header.kind is SeriesKind.CT else replace(header, kind=kind) for header in maps]


def load_map(header: SeriesHeader) -> Volume:
    if header.series_uid:
        volume = read_attenuation(header)
        return _coarsened(volume) if header.kind is SeriesKind.CT else volume
    path = header.files[0]
    volume, named = read_nifti_in_patient(path), _NAMED_UNITS.search(path.name)
    is_per_cm = bool(named and named[1].lower() == "cm")
    if not named and volume.units is not Units.PER_MM:
        raise InputError(f"{path.name} does not state its units. End its name in _per_cm or _per_mm, before .nii.")
    if volume.units is not Units.ARBITRARY and (is_per_cm or volume.units is not Units.PER_MM):
        raise InputError(f"{path.name} is recorded as being in {volume.units}, which its name contradicts.")
    volume = Volume(volume.values * np.float32(0.1 if is_per_cm else 1), volume.affine, Units.PER_MM)
    return checked_attenuation(volume, path.name, is_hardware=header.kind is SeriesKind.HARDWARE_MAP)


def joined(pieces: Sequence[Volume]) -> Volume:
    """On the first one's grid. In an overlap the one whose middle is nearer counts: MR is distorted at its ends."""
    if len(pieces) == 1:
        return pieces[0]
    to_first = np.linalg.inv(pieces[0].affine)
    boxes = [corner_voxels(piece.values.shape) @ (to_first @ piece.affine)[:3].T for piece in pieces]
    spans = [(np.rint(box.min(axis=0)).astype(int), np.rint(box.max(axis=0)).astype(int) + 1) for box in boxes]
    origin = np.min([low for low, _ in spans], axis=0)
    size = np.max([high for _, high in spans], axis=0) - origin
    if size.prod(dtype=float) > _MAX_JOINED_VOXELS:
        raise InputError("The beds' attenuation maps lie too far apart to be of one scan.")
    values, nearest_mm = np.zeros(size[::-1], np.float32), np.full(size[::-1], np.inf, np.float32)
    for piece, (low, high) in zip(pieces, spans, strict=True):
        box = tuple(map(slice, (low - origin)[::-1], (high - origin)[::-1]))
        part = Volume(values[box], pieces[0].affine @ translation(low), piece.units)
        slices, rows, columns = np.ogrid[tuple(map(slice, part.values.shape))]
        x, y, z, first = part.affine[2]
        middle_mm = (corner_voxels(piece.values.shape) @ piece.affine[2]).mean()
        away_mm = np.abs(x * columns + y * rows + z * slices + first - middle_mm)
        wins = covered(piece, part) & (away_mm < nearest_mm[box])
        np.copyto(values[box], resample(piece, part).values, where=wins)
        np.copyto(nearest_mm[box], away_mm, where=wins)
    return Volume(values, pieces[0].affine @ translation(origin), pieces[0].units)


def _coarsened(volume: Volume) -> Volume:
    n = int(_FINEST_PIXEL_MM / volume.spacing_mm[1:].max())
    _, n_rows, n_columns = volume.values.shape
    if n < 2 or min(n_rows, n_columns) < n:
        return volume
    blocks = volume.values[:, : n_rows // n * n, : n_columns // n * n]
    values = np.zeros_like(blocks[:, ::n, ::n])
    for row, column in product(range(n), repeat=2):
        values += blocks[:, row::n, column::n]
    values /= n * n
    return Volume(
        values, volume.affine @ translation(np.array([n - 1, n - 1, 0]) / 2) @ np.diag([n, n, 1, 1]), volume.units
    )
