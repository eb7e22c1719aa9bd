"""A thread that sleeps until it is woken or until its next deadline."""

import logging
import threading
from collections.abc import Callable
from typing import Self

_LOG = logging.getLogger(__name__)

_PAUSE_AFTER_FAULT_S = 5


class Loop:
    """While entered, calls `step`, which returns the seconds until it is next due, or None to wait for `wake`.

    Leaving waits for the step in hand, and calls `interrupt` to cut a long one short.
    """

    def __init__(
        self, name: str, step: Callable[[], float | None], interrupt: Callable[[], None] = lambda: None
    ) -> None:
        self._step, self._interrupt = step, interrupt
        self._woken = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping = True
        self.wake()
        while self._thread.is_alive():
            self._interrupt()
            self._thread.join(0.2)

    def wake(self) -> None:
        self._woken.set()

    def _run(self) -> None:
        while not self._stopping:
            try:
                delay_s = self._step()
            except Exception as error:  # A full disk, say. The ledger still knows what is left to do.
                _LOG.error("The %s met %s and will try again", self._thread.name, type(error).__name__)
                delay_s = _PAUSE_AFTER_FAULT_S
            self._woken.wait(delay_s)
            self._woken.clear()
