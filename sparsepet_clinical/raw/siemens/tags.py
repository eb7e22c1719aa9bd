"""The tags between a list's events: time, singles, lost events and the bed (PETLINK, section 4)."""

import math
from dataclasses import replace
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.raw.siemens.buckets import N_BUCKETS, crystal_singles
from sparsepet_clinical.raw.siemens.keys import MAX_BED_TRAVEL_MM
from sparsepet_clinical.raw.study_keys import scan_info
from sparsepet_clinical.raw.time_window import windowed
from sparsepet_clinical.tomography.scan_info import ScanInfo

Words = NDArray[np.uint32]

TAG = 1 << 31
TIME, _SINGLES = 0b100, 0b101
"""A word's top three bits."""

_LOST = (0b101110, 0b101111)
_LOST_OF = (1 << 20) - 1
_HORIZONTAL_BED = 0xC4
_BED_STEP_MM = 0.01
_MAX_STEP_MS = 1000


def tag_positions(words: Words) -> NDArray[np.intp]:
    return np.flatnonzero(words >= TAG)


class Frame:
    """What the tags say of a time window, as a list's words are shown to it in order.

    An event belongs to the last time tag before it, or to the first if there is none. The window is in seconds from
    that first tag.
    """

    def __init__(self, header: Header, window_s: tuple[float, float] | None = None) -> None:
        self._header, self._name, self._info = header, header.data_path.name, scan_info(header)
        windowed(self._info, window_s)
        start_s, stop_s = window_s or (0, math.inf)
        # The header's duration is rounded, so a window that reaches it runs to the list's end.
        stop_s = stop_s if stop_s < (self._info.duration_s or 0) else math.inf
        self._edges_ms = np.round(1000 * np.array([start_s, stop_s], float))
        self._is_whole = window_s is None
        self._interval_ms = header.count("timing tagwords interval (msec)", 1)
        self._first_ms: int | None = None
        self._last_ms = 0
        self.start_ms: int | None = None
        """The time tag that opened the window."""
        self._stop_ms: int | None = None
        self._is_open = self._edges_ms[0] == 0
        self._bed_mm: float | None = None
        self._polls, self._singles = np.zeros((2, N_BUCKETS))
        self._nearest_polls = np.zeros(N_BUCKETS, np.uint32)
        self._lost, self._loss_reports = np.zeros((2, len(_LOST)))

    def select(self, words: Words, tags_at: NDArray[np.intp]) -> slice:
        """Note the tags of the list's next `words`, and return the words that are in the window."""
        tags = words[tags_at]
        is_time = tags >> 29 == TIME
        inside = self._advance(tags[is_time].astype(np.int64) - TAG, tags_at[is_time], len(words))
        others, others_at = tags[~is_time], tags_at[~is_time]
        if len(others):
            before, within, after = np.split(others, np.searchsorted(others_at, (inside.start, inside.stop)))
            self._check_bed(np.concatenate([before, within]))
            self._note_singles(before, within, after)
            for stage, code in enumerate(_LOST):
                lost = within[within >> 26 == code] & _LOST_OF
                self._lost[stage] += lost.sum()
                self._loss_reports[stage] += len(lost)
        return inside

    def _advance(self, times_ms: NDArray[np.int64], at: NDArray[np.intp], n_words: int) -> slice:
        if len(times_ms):
            if self._first_ms is None:
                self._first_ms = self._last_ms = int(times_ms[0])
            steps = np.diff(times_ms, prepend=self._last_ms)
            if len(jumps := np.flatnonzero((steps < 0) | (steps > self._interval_ms + _MAX_STEP_MS))):
                to_ms, step_ms = times_ms[jumps[0]], steps[jumps[0]]
                raise InputError(
                    f"The clock in {self._name} jumps from {(to_ms - step_ms) / 1000:.3f} s to {to_ms / 1000:.3f} s, "
                    "so the list is damaged or was joined from several. Export it again."
                )
            self._last_ms = int(times_ms[-1])
        if self._stop_ms is not None:
            return slice(0, 0)
        opens, closes = np.searchsorted(times_ms, self._edges_ms + (self._first_ms or 0))
        start = 0 if self._is_open else n_words
        if self.start_ms is None and opens < len(at):
            start = 0 if self._is_open else int(at[opens])
            self.start_ms, self._is_open = int(times_ms[opens]), True
        if closes == len(at):
            return slice(start, n_words)
        self._stop_ms = int(times_ms[closes])
        return slice(start, int(at[closes]))

    def _check_bed(self, tags: Words) -> None:
        """The header's position holds until the bed first moves."""
        positions_mm = ((tags[tags >> 24 == _HORIZONTAL_BED] << 12).view(np.int32) >> 12) * _BED_STEP_MM
        if len(positions_mm) and self._bed_mm is None:
            self._bed_mm = positions_mm[0]
        if len(positions_mm) and (travel_mm := np.abs(positions_mm - self._bed_mm).max()) > MAX_BED_TRAVEL_MM:
            raise InputError(
                f"The bed moves by {travel_mm:.0f} mm during {self._name}. Acquire each bed position as its own "
                "list, or keep the time before the move with sparsify --window."
            )

    def _note_singles(self, before: Words, within: Words, after: Words) -> None:
        polls, buckets = _polls(before)
        self._nearest_polls[buckets] = polls
        polls, buckets = _polls(within)
        self._polls += np.bincount(buckets, minlength=N_BUCKETS)
        self._singles += np.bincount(buckets, _rates(polls), N_BUCKETS)
        polls, buckets = _polls(after[::-1])
        unknown = self._nearest_polls[buckets] == 0
        self._nearest_polls[buckets[unknown]] = polls[unknown]

    @property
    def borrowed_polls(self) -> Words:
        """For the buckets that were not polled in the window, the singles tag before it or else the one after."""
        return self._nearest_polls[(self._polls == 0) & (self._nearest_polls > 0)]

    @property
    def singles_hz(self) -> NDArray[np.float64] | None:
        """(ring, crystal). A bucket that was never polled counts as an average one."""
        rates = np.where(self._polls > 0, self._singles / self._polls.clip(min=1), _rates(self._nearest_polls))
        if not rates.any():
            return None
        known = (self._polls > 0) | (self._nearest_polls > 0)
        if not (scale := self._header.count("singles scale factor", 8)):
            raise self._header.error("gives 'singles scale factor' as 0, but the mMR's is 8.")
        return crystal_singles(scale * np.where(known, rates, rates[known].mean()))

    @property
    def recorded_share(self) -> float:
        """The share of the events that the electronics did not drop. Each report covers equally many."""
        share = np.prod(1 - self._lost / (_LOST_OF * self._loss_reports.clip(min=1)))
        if share < 0.01:
            raise InputError(f"{self._name} reports that nearly all of its events were lost, so it is damaged.")
        return float(share)

    def timed(self, info: ScanInfo) -> ScanInfo:
        """The whole list's `info` with the window's start and duration, once every word has been shown."""
        end_ms = 0 if self._first_ms is None else self._last_ms + self._interval_ms
        length_s, promised_s = (end_ms - (self._first_ms or 0)) / 1000, self._info.duration_s
        if promised_s and length_s < 0.9 * promised_s - 2:
            raise InputError(
                f"{self._name} ends after {length_s:.1f} s but its header promises {promised_s:g} s. "
                "The export was probably cut short; export it again."
            )
        if self._is_whole and self._last_ms == (self._first_ms or 0):
            return info
        stop_ms = end_ms if self._stop_ms is None else self._stop_ms
        if self.start_ms is None or stop_ms <= self.start_ms:
            raise InputError(f"The time window holds none of {self._name}, which lasts {length_s:g} s.")
        start = info.start and info.start + timedelta(milliseconds=self.start_ms)
        return replace(info, start=start, duration_s=(stop_ms - self.start_ms) / 1000)


def _polls(tags: Words) -> tuple[Words, NDArray[np.intp]]:
    """The singles tags, and the bucket of each. Lost events have the same top bits, and higher bucket numbers."""
    buckets = (tags >> 19 & 0x3FF).astype(np.intp)
    is_poll = (tags >> 29 == _SINGLES) & (buckets < N_BUCKETS)
    return tags[is_poll], buckets[is_poll]


def _rates(polls: Words) -> Words:
    return polls & np.uint32(0x7FFFF)
