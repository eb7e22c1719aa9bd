"""A PETSIRD scanner's detecting elements, as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError

MAX_ELEMENTS = 1_000_000
MAX_DETECTION_BINS = 20_000_000
_MAX_TYPES = 16
_MAX_MM = 10_000


@dataclass(frozen=True, eq=False)
class ModuleType:
    """A detection bin is a flat index into (module, element, energy)."""

    centres_mm: NDArray[np.float64]
    """(module, element, xyz)"""
    size_mm: NDArray[np.float64]
    """An element's usual extent along the radius, around the ring and along the axis."""
    energy_edges_kev: NDArray[np.float32]

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.centres_mm.shape[0], self.centres_mm.shape[1], len(self.energy_edges_kev) - 1


def module_types(scanner: Any) -> list[ModuleType]:
    """From the library's `ScannerInformation`."""
    replicated, energies = scanner.scanner_geometry.replicated_modules, scanner.event_energy_bin_edges
    if not 0 < len(replicated) == len(energies) <= _MAX_TYPES:
        raise InputError(f"must have 1 to {_MAX_TYPES} types of module, each with its energy bins.")
    shapes = [
        (len(modules.transforms), len(modules.object.detecting_elements.transforms), len(energy.edges) - 1)
        for modules, energy in zip(replicated, energies, strict=True)
    ]
    if min(map(min, shapes)) < 1:
        raise InputError("has a type of module with no module, no element or no energy bin.")
    if sum(m * n for m, n, _ in shapes) > MAX_ELEMENTS or sum(m * n * e for m, n, e in shapes) > MAX_DETECTION_BINS:
        raise InputError(f"is past the limit of {MAX_ELEMENTS:,} elements and {MAX_DETECTION_BINS:,} detection bins.")
    return [_module_type(modules, energy.edges) for modules, energy in zip(replicated, energies, strict=True)]


def _module_type(modules: Any, energy_edges_kev: NDArray[np.float32]) -> ModuleType:
    elements = modules.object.detecting_elements
    outer, inner = (np.array([each.matrix for each in part.transforms]) for part in (modules, elements))
    corners = np.array([corner.c for corner in elements.object.shape.corners])
    if not all((np.abs(values) < _MAX_MM).all() for values in (outer, inner, corners)):
        raise InputError(f"has positions that are NaN or past {_MAX_MM:,} mm.")
    in_module = np.einsum("eij,cj->eci", inner[..., :3], corners, dtype=float) + inner[:, None, :, 3]
    centres = np.einsum("mij,ej->mei", outer[..., :3], in_module.mean(axis=1)) + outer[:, None, :, 3]

    # The element that faces the axis most squarely shows its own sides.
    boxes = in_module @ outer[0, :, :3].T
    angles = np.arctan2(centres[0, :, 1], centres[0, :, 0])[:, None]
    radial, around = (boxes[..., 0] * np.cos(a) + boxes[..., 1] * np.sin(a) for a in (angles, angles + np.pi / 2))
    sizes = np.ptp([radial, around, boxes[..., 2]], axis=2)
    return ModuleType(centres, sizes[:, sizes[1].argmin()], energy_edges_kev)
