"""How the inner loops are compiled."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numba

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


def compiled(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Compile on first use, free of the GIL. Sums may be reordered, and indices are not checked.

    The machine code is kept in `NUMBA_CACHE_DIR`, else beside the source, else in the user's cache folder. It is
    renewed when the function's own file changes, and not when a kernel or constant that it imports does.
    """
    options = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)  # type: ignore[call-overload]
    except RuntimeError:  # None of the three can be written. `doctor` warns of it.
        return numba.njit(**options)(function)  # type: ignore[call-overload]


def keeps_machine_code() -> bool:
    """Whether a kernel of this package has anywhere to be kept."""
    try:
        numba.njit(cache=True)(keeps_machine_code)  # It looks for a folder now, and would compile only on a call.
    except RuntimeError:
        return False
    return True
