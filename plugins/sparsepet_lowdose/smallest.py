"""The k smallest of a list, found by counting, which vectorises where a partition would branch."""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.api import compiled


@compiled
def keep_smallest(costs: NDArray[np.float32], items: NDArray[np.int32], n_held: int, n_kept: int) -> np.float32:
    """Move the `n_kept` cheapest of the first `n_held` to the front, in order, and return the dearest's cost.

    Costs must not be negative, for then they sort as their bit patterns do. Ties go to the earlier item.
    """
    bits = costs.view(np.int32)
    low, high = 0, 0x7F800000
    n_below = 0
    while high - low > 1:
        middle = np.int32((low + high) // 2)
        count = np.int32(0)
        for i in range(np.uint64(n_held)):
            count = np.int32(count + np.int32(bits[i] < middle))
        if count <= n_kept:
            low, n_below = int(middle), int(count)
            if count == n_kept:
                break
        else:
            high = int(middle)
    n_ties, n_moved, dearest = n_kept - n_below, 0, np.float32(0)
    for i in range(np.uint64(n_held)):
        cost = bits[i]
        bits[np.uint64(n_moved)], items[np.uint64(n_moved)] = cost, items[i]
        n_moved += int(cost < low)
        if n_ties > 0 and cost == low:
            n_moved, n_ties = n_moved + 1, n_ties - 1
    for i in range(n_kept):
        dearest = max(dearest, costs[i])
    return dearest
