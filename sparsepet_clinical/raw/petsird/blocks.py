"""A PETSIRD file's time blocks, binned. The library would make an object of each event, so they are decoded here."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.raw.pair_tables import pair_tables
from sparsepet_clinical.raw.petsird.detector import Detector
from sparsepet_clinical.raw.petsird.kernels import MAX_VARINT_BYTES, add_events, decode_varints
from sparsepet_clinical.raw.petsird.stream import Stream, decoder

CHUNK_EVENTS = 1 << 16
_KINDS = ("Event", "ExternalSignal", "BedMovement", "GantryMovement", "DeadTime", "SinglesHistogram")
# A block's lists in order: how many types of module index them, and how many numbers make an event.
_LISTS = {"singles": (1, 2), "prompts": (2, 3), "delayeds": (2, 3), "triples": (3, 5), "quadruples": (4, 5)}
_STILL_MM, _STILL_TURN = 0.5, 0.001


class Binner:
    """It takes the blocks that begin in the window, which is counted from the first block of events.

    Events on crystals that are not `present` are left out.
    """

    def __init__(
        self, stream: Stream, detector: Detector, present: NDArray[np.bool_], window_s: tuple[float, float] | None
    ) -> None:
        self._stream, self._tables = stream, pair_tables(detector.geometry)
        self._places = [np.where(present[tuple(each.T)][:, None], each, -1) for each in detector.places]
        self._window_ms = (-math.inf, math.inf) if window_s is None else tuple(round(1000 * s, 3) for s in window_s)
        self._values = np.empty(5 * CHUNK_EVENTS, np.int64)
        self._bed: NDArray[np.float32] | None = None
        scanner = detector.geometry.scanner
        self.prompts = np.zeros(math.prod(detector.geometry.shape), np.float32)
        self.fans = {kind: np.zeros((scanner.n_rings, scanner.n_crystals)) for kind in ("prompts", "delayeds")}
        self.all_ms: tuple[int, int] | None = None
        self.taken_ms: tuple[int, int] | None = None
        self.bed: NDArray[np.float32] | None = None
        """The bed's transform during the blocks that were taken."""

    def run(self) -> None:
        stream = self._stream
        decoders = {kind: decoder(f"{kind}TimeBlock") for kind in _KINDS[1:]}
        while n_blocks := stream.read_unsigned_varint():
            for _ in range(n_blocks):
                stream.begin_record()
                kind = _KINDS[stream.read_unsigned_varint()]
                if kind == "Event":
                    self._event_block()
                else:
                    self._other_block(kind, decoders[kind].read(stream))

    def _other_block(self, kind: str, block: Any) -> None:
        if kind == "BedMovement":
            self._bed = block.transform.matrix
            if not np.isfinite(self._bed).all():
                raise self._stream.error("gives the bed's position as NaN or infinite.")
        elif kind == "GantryMovement" and any(_differ(each.matrix, None) for each in block.transforms):
            raise self._stream.error("is from a gantry that moves, which is not supported.")

    def _event_block(self) -> None:
        stream = self._stream
        start, stop = stream.read_unsigned_varint(), stream.read_unsigned_varint()
        first, last = self.all_ms or (start, stop)
        if not first <= start <= stop < 2**32:
            raise stream.error(f"has a time block from {start} to {stop} ms that is out of order.")
        self.all_ms = (first, max(last, stop))
        taken = self._window_ms[0] <= start - first < self._window_ms[1]
        if taken:
            if self.taken_ms is None:
                self.taken_ms, self.bed = (start, stop), self._bed
            elif self._bed is not self.bed and _differ(self._bed, self.bed):
                raise stream.error(
                    f"has a bed that moves after {(start - first) / 1000:g} s. Write a file for each bed position."
                )
            self.taken_ms = (min(self.taken_ms[0], start), max(self.taken_ms[1], stop))
        for kind, (depth, n_numbers) in _LISTS.items():
            for types, values in self._events(depth, n_numbers, ()):
                if taken and kind in self.fans:
                    self._add(kind, types, values)

    def _events(
        self, depth: int, n_numbers: int, types: tuple[int, ...]
    ) -> Iterator[tuple[tuple[int, ...], NDArray[np.int64]]]:
        """A nested list's events, a chunk at a time, each with its place in the nest."""
        stream = self._stream
        length = stream.read_unsigned_varint()
        if len(types) < depth:
            for index in range(length):
                yield from self._events(depth, n_numbers, (*types, index))
            return
        for done in range(0, length, CHUNK_EVENTS):
            values = self._values[: n_numbers * min(length - done, CHUNK_EVENTS)]
            stream.hold(MAX_VARINT_BYTES * len(values))
            stream.at = decode_varints(stream.data, stream.at, values)
            if stream.at < 0:
                raise EOFError
            yield types, values

    def _add(self, kind: str, types: tuple[int, ...], values: NDArray[np.int64]) -> None:
        if types[1] > types[0]:
            return  # The format does not use this half, and the library's own example repeats events in it.
        sinogram = self.prompts if kind == "prompts" else self.prompts[:0]
        first, second = self._places[types[0]], self._places[types[1]]
        if not add_events(values, first, second, *self._tables, sinogram, self.fans[kind]):
            raise self._stream.error("has an event on a detector that its scanner lacks. It is damaged.")


def _differ(first: NDArray[np.float32] | None, second: NDArray[np.float32] | None) -> bool:
    """None is the reference position."""
    one, other = (np.eye(3, 4) if matrix is None else matrix.astype(float) for matrix in (first, second))
    return not np.allclose(one, other, rtol=0, atol=np.array([_STILL_TURN] * 3 + [_STILL_MM]))
