"""STIR's images: a `.hv` header and its `.v` file, in the scanner's frame."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.raw.interfile import Header, header_lines, read_header, write_header
from sparsepet_clinical.tomography.grid import ImageGrid


@dataclass(frozen=True, eq=False)
class StirImage:
    """All (z, y, x). The first voxel's centre is measured from the axis and, in z, from the centre of ring 0."""

    values: NDArray[np.float32]
    spacing_mm: tuple[float, ...]
    first_voxel_mm: tuple[float, ...]


def read_stir_image(path: Path) -> StirImage:
    return stir_image(read_header(path))


def stir_image(header: Header) -> StirImage:
    shape, spacing_mm, first_voxel_mm = image_axes(header)
    values = np.array(header.map_data(math.prod(shape)), np.float32).reshape(shape)
    with np.errstate(over="ignore", invalid="ignore"):
        values *= header.number("image scaling factor[1]") or 1
    return StirImage(values, tuple(spacing_mm), tuple(first_voxel_mm))


def image_axes(header: Header) -> tuple[list[int], list[float], list[float]]:
    """The sizes, voxel sizes and first voxel's place, each as (z, y, x)."""
    shape, spacing_mm, first_voxel_mm = [], [], []
    for axis in (3, 2, 1):
        size, step_mm = (
            header.count(f"matrix size [{axis}]"),
            header.number(f"scaling factor (mm/pixel) [{axis}]"),
        )
        if step_mm is None or step_mm <= 0:
            raise header.error(f"gives no voxel size for axis {axis}.")
        offset_mm = header.number(f"first pixel offset (mm) [{axis}]")
        shape.append(size)
        spacing_mm.append(step_mm)
        first_voxel_mm.append((0 if axis == 3 else -(size // 2) * step_mm) if offset_mm is None else offset_mm)
    return shape, spacing_mm, first_voxel_mm


def write_stir_image(path: Path, image: NDArray[np.float32], grid: ImageGrid) -> None:
    """Write an image whose first slice is at ring 0, as that of `image_grid` is."""
    entries: dict[str, object] = {"!PET data type": "Image", "number of dimensions": 3}
    for axis, label in enumerate("xyz", start=1):
        entries |= {
            f"matrix axis label [{axis}]": label,
            f"!matrix size [{axis}]": grid.shape[-axis],
            f"scaling factor (mm/pixel) [{axis}]": grid.spacing_mm[-axis],
            f"first pixel offset (mm) [{axis}]": 0 if label == "z" else grid.axes_mm[-axis][0],
        }
    image.astype("<f4").tofile(path.with_suffix(".v"))
    write_header(path, path.with_suffix(".v").name, header_lines(entries | {"number of time frames": 1}))
