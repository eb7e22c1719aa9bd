"""Training planes on disk: each full-ring scan, and what each colour of the layout leaves of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api


def save_scan(folder: Path, full: api.Acquisition, sparse: Sequence[api.SparseScan]) -> None:
    """`sparse` has a scan for each colour."""
    kind = np.min_scalar_type(int(full.prompts.max())) if api.has_whole_counts(full) else np.dtype(np.float32)
    np.save(folder / "original.npy", full.prompts.astype(kind, copy=False))
    for colour, scan in enumerate(sparse):
        np.save(folder / f"sparse-{colour}.npy", scan.prompts.astype(kind, copy=False))
        np.save(folder / f"affected-{colour}.npy", np.packbits(scan.fraction < 1, axis=-1))


@dataclass(frozen=True)
class Planes:
    """Every plane of some scans, in every colour. No file stays mapped, so memory does not grow with them."""

    folders: Sequence[Path]
    n_colours: int
    n_planes: int

    def __len__(self) -> int:
        return len(self.folders) * self.n_colours * self.n_planes

    def batch(self, numbers: NDArray[np.int64], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """(plane, view, bin): the sparse counts, the original ones, and whether a bin lost any lines."""
        places = list(zip(*np.unravel_index(numbers, (len(self.folders), self.n_colours, self.n_planes)), strict=True))

        def read(name: str) -> NDArray[np.uint8]:
            planes = (np.load(self.folders[scan] / name.format(colour), "r")[plane] for scan, colour, plane in places)
            return np.stack([np.array(each) for each in planes])

        sparse, original = (read(name).astype(np.float32) for name in ("sparse-{}.npy", "original.npy"))
        affected = np.unpackbits(read("affected-{}.npy"), axis=-1, count=sparse.shape[-1]) > 0
        return (
            torch.from_numpy(sparse).to(device),
            torch.from_numpy(original).to(device),
            torch.from_numpy(affected).to(device),
        )
