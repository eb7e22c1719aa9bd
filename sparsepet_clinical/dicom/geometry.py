"""Whether planes make one regular stack, and where that stack lies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.errors import InputError

N_PLANE_VALUES = 13
"""A plane is its position (3), orientation (6), pixel spacing (2), rows and columns."""

_COSINE_TOLERANCE = 1e-3
_SAME_POSITION_MM = 0.01
_GRID_TOLERANCE = 0.1
"""How far a slice may lie from the regular grid, in voxels. Bed steps leave real PET 0.03 off."""


@dataclass(frozen=True)
class Stack:
    """`order` lists the planes along their normal; `affine` is as on `Volume`."""

    order: NDArray[np.intp]
    affine: NDArray[np.float64]


def plane_of(frame: Elements, name: str) -> tuple[float, ...]:
    plane: tuple[float, ...] = ()
    for keyword, n_values in (
        ("ImagePositionPatient", 3),
        ("ImageOrientationPatient", 6),
        ("PixelSpacing", 2),
        ("Rows", 1),
        ("Columns", 1),
    ):
        numbers = frame.numbers(keyword)
        if len(numbers) != n_values or (n_values < 3 and min(numbers) <= 0):
            raise InputError(f"{name} has no usable {keyword}, so it cannot be placed in the patient.")
        plane += numbers
    return plane


def extent_mm(planes: NDArray[np.float64]) -> tuple[float, float]:
    """The lowest and the highest voxel, from feet to head, whichever way the planes are cut."""
    across = planes[:, 5] * planes[:, 10] * (planes[:, 12] - 1)
    down = planes[:, 8] * planes[:, 9] * (planes[:, 11] - 1)
    corners = planes[:, 2] + np.stack([0 * down, across, down, across + down])
    return float(corners.min()), float(corners.max())


def count_volumes(planes: NDArray[np.float64]) -> int:
    """How many planes share the fullest position, where most positions are repeated; otherwise 1."""
    repeats = np.bincount(_position_numbers(planes))
    return int(repeats.max()) if np.median(repeats) > 1 else 1


def stack_planes(planes: NDArray[np.float64], name_of: Callable[[int], str], lone_mm: float = 1.0) -> Stack:
    """Order (n, 13) planes into one volume. `lone_mm` is the thickness given to a single slice."""
    _check_alike(planes, name_of)
    n_volumes = count_volumes(planes)
    if n_volumes > 1:
        raise InputError(
            f"The series holds {n_volumes} images at each position (dynamic, gated, multi-echo or sent twice "
            "under new UIDs). Export one volume as a series of its own."
        )
    along_row, along_column, normal = _axes(planes)
    order = np.argsort(planes[:, :3] @ normal, kind="stable")
    positions = planes[order, :3]
    step_mm = _regular_step(positions @ normal, lambda index: name_of(int(order[index]))) or lone_mm
    row_mm, column_mm = planes[0, 9:11]
    sideways = np.abs((positions - positions[0]) @ np.stack([along_row / column_mm, along_column / row_mm]).T)
    if sideways.max() > _GRID_TOLERANCE:
        worst = int(order[sideways.max(axis=1).argmax()])
        raise InputError(
            f"{name_of(worst)} lies {sideways.max():.1f} pixels to the side of {name_of(int(order[0]))}, "
            "so the slices are not one upright stack. Export the series as it was reconstructed."
        )
    affine = np.eye(4)
    affine[:3] = np.stack([along_row * column_mm, along_column * row_mm, normal * step_mm, positions[0]], axis=1)
    return Stack(order, affine)


def check_repeated_stack(planes: NDArray[np.float64], name_of: Callable[[int], str]) -> None:
    """Check that the planes are whole repeats of one regular stack, as in a diffusion series."""
    _check_alike(planes, name_of)
    _, firsts, repeats = np.unique(_position_numbers(planes), return_index=True, return_counts=True)
    usual = np.bincount(repeats).argmax()
    if (repeats != usual).any():
        odd = int(np.argmax(repeats != usual))
        raise InputError(
            f"A slice is {'missing' if repeats[odd] < usual else 'duplicated'} at "
            f"{planes[firsts[odd], :3] @ _axes(planes)[2]:.1f} mm, the position of "
            f"{name_of(int(firsts[odd]))}: it has {repeats[odd]} images and the others {usual}. "
            "Export the series again."
        )
    stack_planes(planes[firsts], lambda index: name_of(int(firsts[index])))


def _axes(planes: NDArray[np.float64]) -> NDArray[np.float64]:
    along_row, along_column = planes[0, 3:6], planes[0, 6:9]
    normal = np.cross(along_row, along_column)
    axes = np.stack([along_row, np.cross(normal, along_row), normal])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _position_numbers(planes: NDArray[np.float64]) -> NDArray[np.intp]:
    heights = planes[:, :3] @ np.cross(planes[0, 3:6], planes[0, 6:9])
    order = np.argsort(heights)
    numbers = np.zeros(len(planes), np.intp)
    numbers[order[1:]] = np.cumsum(np.diff(heights[order]) > _SAME_POSITION_MM)
    return numbers


def _check_alike(planes: NDArray[np.float64], name_of: Callable[[int], str]) -> None:
    usual = np.median(planes, axis=0)
    for what, columns, tolerance in (
        ("orientations", slice(3, 9), _COSINE_TOLERANCE),
        ("pixel spacings", slice(9, 11), 1e-4 * usual[9]),
        ("matrix sizes", slice(11, 13), 0.0),
    ):
        distance = np.abs(planes[:, columns] - usual[columns]).max(axis=1)
        if distance.max() > tolerance:
            odd = int(distance.argmax())
            other = int(np.abs(planes[:, columns] - planes[odd, columns]).max(axis=1).argmax())
            raise InputError(
                f"The series has mixed {what}: {name_of(odd)} differs from {name_of(other)}. "
                "Export each stack as a series of its own."
            )
    cosines = planes[0, 3:9].reshape(2, 3)
    if np.abs(cosines).max() > 2 or np.abs(cosines @ cosines.T - np.eye(2)).max() > 10 * _COSINE_TOLERANCE:
        raise InputError(f"The ImageOrientationPatient of {name_of(0)} is not two perpendicular unit vectors.")


def _regular_step(heights: NDArray[np.float64], name_of: Callable[[int], str]) -> float | None:
    gaps = np.diff(heights)
    if not len(gaps):
        return None
    if gaps.min() <= _SAME_POSITION_MM:
        at = int(gaps.argmin())
        raise InputError(
            f"The slice at {heights[at]:.1f} mm is duplicated: {name_of(at)} and {name_of(at + 1)} "
            "both lie there. Remove the one that does not belong."
        )
    usual = float(np.quantile(gaps, 0.5, method="lower"))
    if gaps.max() > 1.5 * usual:
        at = int(gaps.argmax())
        raise InputError(
            f"A slice is missing at {heights[at] + usual:.1f} mm: {name_of(at)} and {name_of(at + 1)} are "
            f"{gaps[at]:.2f} mm apart and the others {usual:.2f} mm. Export the series again."
        )
    step = float(gaps.mean())
    error = np.abs(heights - heights[0] - step * np.arange(len(heights)))
    if error.max() > _GRID_TOLERANCE * step:
        raise InputError(
            f"The slices are unevenly spaced: {name_of(int(error.argmax()))} lies {error.max():.2f} mm "
            f"from a regular grid of {step:.2f} mm. Reconstruct the series with one slice spacing."
        )
    return step
