"""The inner loop over GE's list records, which are 3, 4 or 8 words of 16 bits."""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.compiled import compiled

LONGEST_RECORD = 8
# The entries of the state that is carried from one chunk to the next.
NOW_MS, LATEST_MS, N_TIME_MARKS, PAST_END, STOPPED_BY = range(5)
# What stopped the loop before the end of its chunk.
PADDING, BAD_LENGTH, BAD_CRYSTAL = 1, 2, 3

_TIME_MARK, _END_OF_LIST = 0, 14


@compiled
def bin_records(
    words: NDArray[np.uint16],
    state: NDArray[np.int64],
    first_ms: int,
    window_ms: tuple[int, int],
    lines: NDArray[np.int32],
    planes: NDArray[np.int32],
    prompts: NDArray[np.float32],
    crystal_counts: NDArray[np.int64],
) -> int:
    """Add the window's coincidences to flat `prompts`, and return how many words the whole records took.

    `lines` and `crystal_counts`, which is (crystal, ring), go by GE's crystal numbers.
    """
    n_crystals, n_rings = crystal_counts.shape
    addresses = np.empty(len(words) // 3, np.int32)
    wanted = window_ms[0] <= state[NOW_MS] < window_ms[1]
    at = n_found = 0
    while at < len(words):
        head = np.int64(words[at])
        if head & 3 == 0:
            state[STOPPED_BY] = PADDING if state[PAST_END] else BAD_LENGTH
            break
        length = 3 if head & 3 == 1 else 4 if head & 3 == 2 else LONGEST_RECORD
        if at + length > len(words):
            break
        high, low = np.int64(words[at + 1]), np.int64(words[at + 2])
        if head & 4:
            crystal_1, ring_1, crystal_2, ring_2 = high >> 6, high & 63, low >> 6, low & 63
            if max(crystal_1, crystal_2) >= n_crystals or max(ring_1, ring_2) >= n_rings:
                state[STOPPED_BY] = BAD_CRYSTAL
                break
            line = lines[crystal_1, crystal_2]
            if wanted and line >= 0:
                addresses[n_found] = planes[line & 1, ring_1, ring_2] + (line >> 1)
                n_found += 1
                crystal_counts[crystal_1, ring_1] += 1
                crystal_counts[crystal_2, ring_2] += 1
        elif head >> 3 & 15 == _TIME_MARK:
            # The counter wraps at 32 bits.
            now_ms = max(int((((low << 16 | high) - first_ms + 2**31) & 0xFFFFFFFF) - 2**31), 0)
            state[NOW_MS], state[LATEST_MS] = now_ms, max(now_ms, state[LATEST_MS])
            state[N_TIME_MARKS] += 1
            wanted = window_ms[0] <= now_ms < window_ms[1]
        state[PAST_END] = head & 4 == 0 and head >> 3 & 15 == _END_OF_LIST
        at += length
    # In a loop of their own, these scattered additions wait for memory together.
    for event in range(n_found):
        prompts[addresses[event]] += 1
    return at
