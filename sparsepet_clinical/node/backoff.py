"""Pauses that double with each failure."""

from collections.abc import Callable, Iterable
from sqlite3 import Row

_LONGEST_PAUSE_S = 600


class Backoff:
    """Says whose turn it is among jobs whose failures the ledger counts. After a restart all are due at once."""

    def __init__(self, first_pause_s: float, clock: Callable[[], float]) -> None:
        self._first_pause_s, self._clock = first_pause_s, clock
        self._due: dict[int, tuple[int, float]] = {}

    def pause_s(self, n_failures: int) -> float:
        return min(self._first_pause_s * 2 ** min(n_failures - 1, 40), _LONGEST_PAUSE_S) if n_failures else 0

    def take_turn(self, rows: Iterable[Row], attempt: Callable[[int], None]) -> float | None:
        """Of rows of a job and its number of failures, attempt the job that has been due for longest.

        Returns the seconds until another may be due, or None if there are no rows.
        """
        now, turns = self._clock(), []
        for job, n_failures in rows:
            if self._due.setdefault(job, (n_failures, now))[0] != n_failures:
                self._due[job] = n_failures, now + self.pause_s(n_failures)
            turns.append((self._due[job][1], job))
        if not turns:
            return None
        due, job = min(turns)
        if due <= now:
            attempt(job)
        return max(0, due - now)
