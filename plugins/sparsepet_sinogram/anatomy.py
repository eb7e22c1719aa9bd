"""The anatomy that scans are simulated from: users' images, or made-up phantoms."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError, SeriesKind

_BED_MM = 220
_MAX_LABELS, _LEAST_IMAGE_LEVELS = 256, 16
_FAT_HU = -30

_Maker = Callable[[api.ImageGrid, np.random.Generator, bool], api.Phantom]


@dataclass(frozen=True)
class Anatomy:
    """Its images are read each time that it is used. `name` holds nothing of the patient."""

    name: str
    kind: str
    """PET, head, CT or made-up."""
    make: _Maker
    bed: int = 0
    """Which of its image's bed positions it is."""

    @property
    def patient_data(self) -> bool:
        """Whether the activity is a measured one."""
        return self.kind == "PET"

    def phantom(self, grid: api.ImageGrid, rng: np.random.Generator, *, reshape: bool = False) -> api.Phantom:
        """A phantom with no lesions added. `reshape` varies the body's shape, for training."""
        return self.make(grid, rng, reshape)


def _made_up(head: bool, grid: api.ImageGrid, rng: np.random.Generator, reshape: bool) -> api.Phantom:
    return api.body_phantom(grid, rng, head=head, lesion_diameters_mm=())


_TRUNK = Anatomy("made-up trunk", "made-up", partial(_made_up, False))
PROCEDURAL = (*[_TRUNK] * 9, Anatomy("made-up head", "made-up", partial(_made_up, True)))


def find_anatomies(inputs: Sequence[Path]) -> list[Anatomy]:
    """Each bed position of each PET image, head's label map and CT with organ labels, in the given order."""
    files = []
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        found = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        files += [file for file in found if not file.name.startswith(".")]
    files = list(dict.fromkeys(files))
    niftis = [file for file in files if file.name.lower().endswith((".nii", ".nii.gz"))]
    zips = [file for file in files if file.suffix.lower() == ".zip"]
    loose = sorted(set(files) - {*niftis, *zips})
    kinds = [*_nifti_bodies(niftis), *(each for source in (*zip(zips), loose) for each in _dicom_bodies(source))]
    if inputs and not kinds:
        raise InputError("The inputs hold no PET image, no head's label map and no CT with organ labels.")
    anatomies, places = [], {file: place for place, file in enumerate(files)}
    for number, (_, kind, read, length_mm) in enumerate(sorted(kinds, key=lambda each: places[each[0]]), start=1):
        n_beds = max(round(length_mm / _BED_MM), 1)
        for bed in range(n_beds):
            name = f"{kind} {number}" + f", bed {bed + 1} of {n_beds}" * (n_beds > 1)
            anatomies.append(Anatomy(name, kind, partial(_posed, read, bed, n_beds), bed))
    return anatomies


_Reader = Callable[[np.random.Generator], "api.Body"]
_Found = tuple[Path, str, _Reader, float]
"""One of its files, its kind, its reader and its length in mm."""


def _posed(
    read: _Reader, bed: int, n_beds: int, grid: api.ImageGrid, rng: np.random.Generator, reshape: bool
) -> api.Phantom:
    place = (bed + rng.random()) / n_beds if reshape else bed / (n_beds - 1) if n_beds > 1 else 0.5
    return api.posed(read(rng), grid, rng, bed=place, reshape=reshape)


def _length_mm(volume: api.Volume) -> float:
    return float(np.abs(volume.affine[2, 2::-1]) @ volume.values.shape)


def _nifti_bodies(paths: Sequence[Path]) -> Iterator[_Found]:
    cts: dict[tuple[object, ...], Path] = {}
    label_maps = []
    for path in paths:
        volume = api.read_nifti(path)
        grid = (path.parent, volume.values.shape, *volume.affine.round(1).ravel())
        if np.mean(volume.values < _FAT_HU) > 0.1:
            if cts.setdefault(grid, path) != path:
                raise InputError(f"{cts[grid]} and {path.name} are CTs on one grid. Give each its own folder.")
        elif _holds_labels(volume.values):
            label_maps.append((grid, path, _length_mm(volume)))
        else:
            yield path, "PET", partial(_pet_file, path), _length_mm(volume)
    for grid, path, length_mm in label_maps:
        if grid in cts:
            yield path, "CT", partial(_ct_files, cts[grid], path), length_mm
        else:
            api.check_labels(api.read_nifti(path), str(path))
            yield path, "head", partial(_head_file, path), 0
    for grid in cts.keys() - {grid for grid, _, _ in label_maps}:
        raise InputError(f"{cts[grid]} is a CT, and needs its organ labels, on the same grid and in the same folder.")


def _holds_labels(values: NDArray[np.float32]) -> bool:
    """Whole numbers in wide patches. An image in few levels has such patches too, but they mostly differ by one."""
    levels = np.unique(values)
    if len(levels) > _MAX_LABELS or not np.array_equal(levels, levels.round()):
        return False
    if len(levels) < _LEAST_IMAGE_LEVELS:
        return True
    steps = np.abs(np.diff(values))[values[..., 1:] > 0]
    return bool(np.mean(steps == 0) > 0.5 and np.mean(steps == 1) < 0.75 * np.mean(steps > 0))


def _pet_file(path: Path, rng: np.random.Generator) -> "api.Body":
    return api.body_from_pet(api.read_nifti(path))


def _head_file(path: Path, rng: np.random.Generator) -> "api.Body":
    return api.body_from_head(api.read_nifti(path), rng)


def _ct_files(ct: Path, organs: Path, rng: np.random.Generator) -> "api.Body":
    return api.body_from_ct(api.read_nifti(ct), api.read_nifti(organs), rng)


def _dicom_bodies(source: Sequence[Path]) -> Iterator[_Found]:
    if not source:
        return
    with TemporaryDirectory() as scratch:
        for header in api.scan(source, Path(scratch)).series:
            if header.kind is SeriesKind.PET and not header.learned:
                files = source if header.files[0].is_relative_to(scratch) else header.files
                first = next(filter(set(files).__contains__, source), source[0])
                yield first, "PET", partial(_pet_series, files, header.series_uid), _length_mm(api.read_volume(header))


def _pet_series(files: Sequence[Path], uid: str, rng: np.random.Generator) -> "api.Body":
    with TemporaryDirectory() as scratch:
        header = next(each for each in api.scan(files, Path(scratch)).series if each.series_uid == uid)
        return api.body_from_pet(api.read_volume(header))
