"""Running many small torch operations on all cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

_CPU = torch.device("cpu")


def bands(n: int, width: int, device: torch.device = _CPU) -> list[slice]:
    """`range(n)` in pieces that suit the CPU's cache, or whole for a GPU."""
    width = width if device.type == "cpu" else n
    return [slice(start, min(start + width, n)) for start in range(0, n, width)]


def parallel_map(function: Callable[[T], R], items: Iterable[T], device: torch.device = _CPU) -> list[R]:
    """Apply `function` on as many threads as torch has, each of which runs torch serially. A GPU needs only one.

    Left to split each small operation itself, torch's threads spin at a barrier after every one. That costs little
    on an idle machine, but makes it some fifty times slower as soon as another program wants a core.
    """
    n_threads = torch.get_num_threads() if device.type == "cpu" else 1
    return list(map(function, items) if n_threads == 1 else _pool(n_threads).map(function, items))


@cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    all_started = Barrier(n_threads)

    def make_serial(_: int) -> None:
        # A thread's first call to torch adopts the process's setting, and would undo ours if it came second.
        torch.get_num_threads()
        torch.set_num_threads(1)
        all_started.wait()

    pool = ThreadPoolExecutor(n_threads)
    list(pool.map(make_serial, range(n_threads)))
    torch.set_num_threads(n_threads)
    return pool
