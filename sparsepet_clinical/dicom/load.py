"""A series' files opened and its frames put in order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.frames import frames_of
from sparsepet_clinical.dicom.geometry import stack_planes
from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.instance import IMAGE_CLASSES, damage_of, require_elements
from sparsepet_clinical.dicom.pixels import Loaded, read_stored
from sparsepet_clinical.dicom.series import planes_of
from sparsepet_clinical.errors import InputError

_MAX_SCALE = 1e25


@dataclass(frozen=True, eq=False)
class OpenSeries:
    """`frames` run along the stack; `order` gives each one's index among the frames as stored."""

    files: list[Loaded]
    frames: list[Elements]
    order: NDArray[np.intp]
    affine: NDArray[np.float64]

    def values(self, slopes: NDArray[np.float64], intercepts: NDArray[np.float64]) -> NDArray[np.float32]:
        """The (slice, row, column) image, each frame scaled by its own slope and intercept."""
        if max(np.abs(slopes).max(), np.abs(intercepts).max()) > _MAX_SCALE:
            raise InputError(f"The series of {self.files[0][0].name} is rescaled past the range of real numbers.")
        stored = [frame for frames in read_stored(self.files) for frame in frames]
        values = np.empty((len(stored), *stored[0].shape), np.float32)
        for plane, index, slope in zip(values, self.order, slopes.astype(np.float32), strict=True):
            np.multiply(stored[index], slope, out=plane)
        if intercepts.any():
            values += intercepts[:, None, None]
        return values


def open_files(header: SeriesHeader, *, pixels: bool) -> list[Loaded]:
    """Parse every file of a PET, MR or CT image series, refusing one with a known problem."""
    if header.problem:
        raise InputError(header.problem)
    files = []
    for path in header.files:
        image, parsed = require_elements(path, pixels=pixels)
        if damage := damage_of(image, parsed):
            raise InputError(f"{path.name} {damage}. Export it again.")
        if image.text("SOPClassUID") not in IMAGE_CLASSES:
            raise InputError(
                f"{path.name} is not a PET, MR or CT image (its modality is {header.modality or 'blank'})."
            )
        files.append((path, image, parsed))
    return files


def open_series(header: SeriesHeader, *, pixels: bool) -> OpenSeries:
    files = open_files(header, pixels=pixels)
    frames: list[Elements] = []
    planes: list[tuple[float, ...]] = []
    names: list[str] = []
    for path, image, _ in files:
        own, name = frames_of(image), path.name
        frames += own
        planes += planes_of(image, own, name)
        names += [name] * len(own)
    stack = stack_planes(np.array(planes), names.__getitem__, abs(frames[0].number("SliceThickness") or 1.0))
    return OpenSeries(files, [frames[index] for index in stack.order], stack.order, stack.affine)
