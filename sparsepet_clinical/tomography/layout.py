"""Which crystals a scanner has."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.crystal_pairs import mean_pair_product
from sparsepet_clinical.tomography.geometry import SinogramGeometry
from sparsepet_clinical.tomography.scanner import Scanner

_SIZE = r"([1-9]\d{0,3})"
_CHESSBOARD = re.compile(rf"chessboard:{_SIZE}x{_SIZE}(?::(even|odd))?")
_GAPS = re.compile(rf"(ring|block)-gaps:{_SIZE}:{_SIZE}")
_MAX_MASK_BYTES = 64_000_000


@dataclass(frozen=True, eq=False)
class Layout:
    """`present` is (ring, crystal). It says nothing of virtual crystals, which belong to the scanner."""

    name: str
    present: NDArray[np.bool_]

    def measured_fraction(self, geometry: SinogramGeometry) -> NDArray[np.float32]:
        """(plane, view, bin): the share of a bin's crystal pairs that exist."""
        return mean_pair_product(geometry, self.present)


def parse_layout(text: str, scanner: Scanner) -> Layout:
    """`full`, `chessboard:AxT[:odd]`, `ring-gaps:KEEP:DROP`, `block-gaps:KEEP:DROP`, or a mask file's path."""
    rings, crystals = np.ogrid[: scanner.n_rings, : scanner.n_crystals]
    name = text.strip().lower()
    if name == "full":
        present = rings >= 0
    elif board := _CHESSBOARD.fullmatch(name):
        present = (rings // int(board[1]) + crystals // int(board[2])) % 2 == (board[3] == "odd")
    elif gaps := _GAPS.fullmatch(name):
        present = (rings if gaps[1] == "ring" else crystals) % (int(gaps[2]) + int(gaps[3])) < int(gaps[2])
    elif os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises on text too long to be a path)
        name, present = "mask", _read_mask(Path(text), scanner)
    else:
        raise InputError(
            f"The layout {text!r} is neither a file nor one of full, chessboard:AxT, chessboard:AxT:odd, "
            "ring-gaps:KEEP:DROP and block-gaps:KEEP:DROP."
        )
    if not present.any():
        raise InputError(f"The layout {text!r} leaves {scanner.name} no crystals.")
    return Layout(name, np.broadcast_to(present, (scanner.n_rings, scanner.n_crystals)))


def _read_mask(path: Path, scanner: Scanner) -> NDArray[np.bool_]:
    """A `.npy` array, or text with a row for each ring, of 1 (present) and 0 (absent)."""
    shape = (scanner.n_rings, scanner.n_crystals)
    if path.stat().st_size > _MAX_MASK_BYTES:
        raise InputError(f"{path.name} is past the limit of {_MAX_MASK_BYTES:,} bytes for a crystal mask.")
    try:
        mask = np.load(path) if path.suffix.lower() == ".npy" else _read_table(path, scanner)
    except (ValueError, EOFError):
        raise InputError(f"{path.name} is neither a NumPy array of numbers nor UTF-8 text.") from None
    if mask.shape != shape:
        raise InputError(f"{path.name} has shape {mask.shape}, but {scanner.name} has {shape} rings and crystals.")
    if not np.isin(mask, (0, 1)).all():
        raise InputError(f"{path.name} holds values other than 1 (present) and 0 (absent).")
    return mask == 1


def _read_table(path: Path, scanner: Scanner) -> NDArray[np.float64]:
    rows = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        cells = re.findall(r'[^\s,;"]+', line)
        if not cells or cells[0] == "#" or line.startswith("sep="):
            continue
        try:
            rows.append([float(cell) for cell in cells])
        except ValueError as error:
            raise InputError(f"Line {number} of {path.name} must hold only 0 and 1 ({str(error)[:80]}).") from None
        if len(cells) != scanner.n_crystals:
            raise InputError(
                f"Line {number} of {path.name} has {len(cells)} values, "
                f"but a ring of {scanner.name} has {scanner.n_crystals} positions."
            )
    return np.array(rows)
