"""A thread that sleeps until it is woken or until its next deadline."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from typing import Self

from sparsepet_clinical.node.logs import log_fault

_LOG = logging.getLogger(__name__)

_PAUSE_AFTER_FAULT_S = 2


class Loop:
    """While entered, calls `step`, which returns the seconds until it is next due, or None to wait for `wake`.

    Leaving waits for the step in hand, and calls `interrupt` to cut a long one short. Wakes that come within
    `rest_s` of a step are answered together.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], float | None],
        interrupt: Callable[[], None] = lambda: None,
        rest_s: float = 0,
    ) -> None:
        self._step, self._interrupt, self._rest_s = step, interrupt, rest_s
        self._woken = threading.Event()
        self._is_stopping = self._is_sleeping = False
        self._fault = ""
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_stopping = True
        self.wake()
        while self._thread.is_alive():
            self._interrupt()
            self._thread.join(0.2)

    def wake(self) -> None:
        self._woken.set()

    @property
    def is_idle(self) -> bool:
        """Whether nothing is in hand or due now."""
        return not self._woken.is_set() and self._is_sleeping

    @property
    def problem(self) -> str:
        """Why its last step failed, if it did."""
        return self._fault if self._thread.is_alive() else f"The {self._thread.name} is not running."

    def _run(self) -> None:
        while not self._is_stopping:
            delay_s = self._try_step()
            if delay_s != 0:
                time.sleep(self._rest_s)
                self._is_sleeping = True
                self._woken.wait(delay_s)
                self._is_sleeping = False
            self._woken.clear()

    def _try_step(self) -> float | None:
        try:
            delay_s, self._fault = self._step(), ""
        except Exception as error:  # A full disk, say. The ledger still knows what is left to do.
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            cause = str(error) if isinstance(error, sqlite3.OperationalError) else cause
            fault = f"The {self._thread.name} failed ({cause}), and keeps trying."
            if fault != self._fault:
                _LOG.error("%s", fault)
                log_fault(error)
            delay_s, self._fault = _PAUSE_AFTER_FAULT_S, fault
        return delay_s
