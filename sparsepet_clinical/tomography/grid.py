"""The voxel grid in the scanner's frame, and its place in the patient."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.imaging.volume import Units, Volume
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.placement import in_patient, scanner_to_patient
from sparsepet_clinical.tomography.scan_info import PatientPosition
from sparsepet_clinical.tomography.scanner import Protocol


@dataclass(frozen=True)
class ImageGrid:
    """Square slices of square pixels, centred on the scanner. Images on it are (z, y, x)."""

    matrix: int
    pixel_mm: float
    n_slices: int
    slice_mm: float

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.n_slices, self.matrix, self.matrix

    @property
    def spacing_mm(self) -> tuple[float, float, float]:
        return self.slice_mm, self.pixel_mm, self.pixel_mm

    @property
    def axes_mm(self) -> list[NDArray[np.float64]]:
        """The voxel centres along z, y and x."""
        return [(np.arange(n) - (n - 1) / 2) * step for n, step in zip(self.shape, self.spacing_mm, strict=True)]

    @property
    def affine(self) -> NDArray[np.float64]:
        """From (column, row, slice, 1) to the scanner's (x, y, z)."""
        affine = np.diag([*self.spacing_mm[::-1], 1.0])
        affine[:3, 3] = [axis[0] for axis in self.axes_mm[::-1]]
        return affine

    def volume(self, image: NDArray[np.float32], units: Units, first_slice: int = 0) -> Volume:
        """An image of the slices from `first_slice` on, with its affine in the scanner's axes."""
        affine = self.affine
        affine[2, 3] = self.axes_mm[0][first_slice]
        return Volume(image, affine, units)

    def to_patient(
        self, image: NDArray[np.float32], position: PatientPosition, units: Units, first_slice: int = 0
    ) -> Volume:
        """An image of the slices from `first_slice` on, as an axial volume whose LPS origin is the scanner's centre."""
        return in_patient(self.volume(image, units, first_slice), scanner_to_patient(position))


def default_protocol(geometry: SinogramGeometry) -> Protocol:
    """The scanner's own protocol, or else one scaled to its sampling, with about 8 views in a subset."""
    protocol = geometry.scanner.protocol
    if protocol is not None and geometry.mashing == 1:
        return protocol
    subsets = min(max(geometry.n_views // 8, 1), 28)
    matrix = 2 * round(geometry.field_radius_mm / geometry.bin_mm) + 1
    return Protocol(subsets, -(-56 // subsets), round(2 * geometry.bin_mm, 1), matrix, geometry.bin_mm)


def image_grid(geometry: SinogramGeometry, matrix: int | None = None, pixel_mm: float | None = None) -> ImageGrid:
    """A grid with slices at half the ring pitch. Given one of `matrix` and `pixel_mm`, it keeps the usual field."""
    usual = default_protocol(geometry)
    field_mm = usual.matrix * usual.pixel_mm
    pixel_mm = pixel_mm or (field_mm / matrix if matrix else usual.pixel_mm)
    matrix, scanner = matrix or round(field_mm / pixel_mm), geometry.scanner
    if geometry.segments == ((0, 0),):
        # Direct planes alone would leave every slice between two rings unmeasured.
        return ImageGrid(matrix, pixel_mm, scanner.n_rings, scanner.ring_pitch_mm)
    return ImageGrid(matrix, pixel_mm, 2 * scanner.n_rings - 1, scanner.ring_pitch_mm / 2)
