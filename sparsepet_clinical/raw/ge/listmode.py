"""GE list mode, binned a chunk at a time into a sinogram in STIR's order."""

import math

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.raw.ge import records
from sparsepet_clinical.raw.ge.file import RdfFile
from sparsepet_clinical.raw.ge.header import LIST_DATA, RdfHeader
from sparsepet_clinical.raw.pair_tables import pair_tables

CHUNK_BYTES = 1 << 20


def bin_list(
    rdf: RdfFile, header: RdfHeader, window_s: tuple[float, float] | None
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """The prompts and the crystal counts. An event's time is that of the mark before it."""
    geometry, stream = header.geometry, rdf.dataset(LIST_DATA)
    lines, planes = pair_tables(geometry)
    lines = np.ascontiguousarray(lines[::-1, ::-1])
    prompts = np.zeros(math.prod(geometry.shape), np.float32)
    crystal_counts = np.zeros((header.scanner.n_crystals, header.scanner.n_rings), np.int64)
    first_ms = rdf.integer("ListHeader/firstTmAbsTimeStamp") % 2**32
    window_ms = (0, 2**32) if window_s is None else (round(1000 * window_s[0]), round(1000 * window_s[1]))
    # A compressed chunk of HDF5 is unpacked anew for each read that touches it.
    stored = stream.chunks[0] if stream.chunks else 1
    step = stored * math.ceil(CHUNK_BYTES / stored)
    buffer, state = np.empty(step + 2 * records.LONGEST_RECORD, stream.dtype), np.zeros(5, np.int64)
    n_held = 0
    for start in range(0, stream.size, step):
        n_new = min(step, stream.size - start)
        stream.read_direct(buffer[n_held : n_held + n_new], np.s_[start : start + n_new])
        n_held += n_new
        words = buffer[: n_held - n_held % 2].view("<u2")
        n_used = 2 * records.bin_records(words, state, first_ms, window_ms, lines, planes, prompts, crystal_counts)
        if state[records.STOPPED_BY] == records.PADDING:
            break
        if state[records.STOPPED_BY]:
            fault = "no valid length" if state[records.STOPPED_BY] == records.BAD_LENGTH else "an unknown crystal"
            at = start + n_new - n_held + n_used
            raise rdf.error(f"has a record with {fault} at byte {at:,} of its list. It is damaged; export it again.")
        n_held -= n_used
        buffer[:n_held] = buffer[n_used : n_used + n_held]
    if n_held and not state[records.PAST_END]:
        raise rdf.error("ends in the middle of a record. The export was probably cut short; export it again.")
    _check_times(rdf, header, state)
    return prompts.reshape(geometry.shape), crystal_counts.T[:, ::-1].astype(np.float64, order="C")


def _check_times(rdf: RdfFile, header: RdfHeader, state: NDArray[np.int64]) -> None:
    """Counts over another time than the stated one would give a wrong activity."""
    found_s, stated_s = state[records.LATEST_MS] / 1000, header.info.duration_s or 0
    if not state[records.N_TIME_MARKS]:
        raise rdf.error("has no time marks in its list. It is damaged; export it again.")
    if abs(found_s - stated_s) > 0.005 * stated_s + 0.05:
        raise rdf.error(
            f"has events for {found_s:g} s, but its header promises {stated_s:g} s. "
            "It is damaged or was cut short; export it again."
        )
