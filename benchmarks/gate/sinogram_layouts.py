"""The layouts of the sparse-sinogram gate study, and the ways of stating one wrongly."""

from collections.abc import Callable

import numpy as np

from sparsepet_clinical import api

_CHESSBOARDS = ("chessboard:1x1", "chessboard:2x2", "chessboard:3x4")
_PATTERNS = (*_CHESSBOARDS, "chessboard:1x1:odd", "ring-gaps:2:1", "block-gaps:8:4", "block-gaps:4:4")
SPARSE_LAYOUTS = (*_PATTERNS, "chessboard:2x2:odd", "random")
"""Those that leave at least half of the lines to the model."""

_TrueAndStated = tuple[api.Layout, api.Layout]


def sound_layout(index: int, scanner: api.Scanner, rng: np.random.Generator) -> api.Layout:
    name = (*SPARSE_LAYOUTS, "dead blocks")[index % (len(SPARSE_LAYOUTS) + 1)]
    if name == "random":
        return api.Layout(name, rng.random((scanner.n_rings, scanner.n_crystals)) < rng.uniform(0.5, 0.7))
    if name == "dead blocks":
        return api.Layout(name, _less_blocks(api.parse_layout("full", scanner), scanner.block, 12, rng).present)
    return api.parse_layout(name, scanner)


def _less_blocks(layout: api.Layout, block: tuple[int, int], n_blocks: int, rng: np.random.Generator) -> api.Layout:
    rings, crystals = np.indices(layout.present.shape)
    blocks = rings // block[0] * layout.present.shape[1] + crystals // block[1]
    dead = rng.choice(np.unique(blocks[layout.present]), n_blocks, replace=False)
    return api.Layout(f"{layout.name} less {n_blocks} blocks", layout.present & ~np.isin(blocks, dead))


def _any_of(names: tuple[str, ...], scanner: api.Scanner, rng: np.random.Generator) -> api.Layout:
    return api.parse_layout(names[rng.integers(len(names))], scanner)


def _stated_full(scanner: api.Scanner, rng: np.random.Generator) -> _TrueAndStated:
    return _any_of(_PATTERNS, scanner, rng), api.parse_layout("full", scanner)


def _unlisted_blocks(scanner: api.Scanner, rng: np.random.Generator) -> _TrueAndStated:
    stated = _any_of(_PATTERNS, scanner, rng)
    return _less_blocks(stated, scanner.block, int(rng.integers(1, 5)), rng), stated


def _narrow_gaps(scanner: api.Scanner, rng: np.random.Generator) -> _TrueAndStated:
    keep, drop = rng.integers(4, 9), rng.integers(2, 5)
    return api.parse_layout(f"block-gaps:{keep}:{drop}", scanner), api.parse_layout(
        f"block-gaps:{keep + 1}:{drop - 1}", scanner
    )


def _other_colour(scanner: api.Scanner, rng: np.random.Generator) -> _TrueAndStated:
    true = _any_of(_CHESSBOARDS, scanner, rng)
    return true, api.parse_layout(f"{true.name}:odd", scanner)


def _unlisted_ring(scanner: api.Scanner, rng: np.random.Generator) -> _TrueAndStated:
    whole = _any_of(("full", "block-gaps:8:4"), scanner, rng)
    kept = np.arange(scanner.n_rings)[:, None] != rng.integers(2, scanner.n_rings - 2)
    return api.Layout(f"{whole.name} less a ring", whole.present & kept), whole


def _unlisted_strips(scanner: api.Scanner, rng: np.random.Generator) -> _TrueAndStated:
    """One ring deep, where the sinogram sums two or three, so that no bin is silent."""
    stated = _any_of(("full", "block-gaps:8:4"), scanner, rng)
    return _less_blocks(stated, (1, 12), int(rng.integers(2, 6)), rng), stated


WRONG_LAYOUTS: tuple[tuple[str, bool, Callable[[api.Scanner, np.random.Generator], _TrueAndStated]], ...] = (
    ("stated as full", False, _stated_full),
    ("stated as full", True, _stated_full),
    ("dead blocks not listed", False, _unlisted_blocks),
    ("dead blocks not listed", True, _unlisted_blocks),
    ("gaps stated too narrow", False, _narrow_gaps),
    ("the other colour", True, _other_colour),
    ("a missing ring not listed", True, _unlisted_ring),
    ("dead strips not listed", True, _unlisted_strips),
)
"""The mistake; whether the sinogram sums rings, which hides it from the input checks; and the two layouts."""
