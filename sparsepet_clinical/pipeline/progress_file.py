"""A running job's progress, as a file that the worker writes and another process reads."""

import json
import time
from contextlib import suppress
from pathlib import Path

_INTERVAL_S = 0.2


class ProgressFile:
    """A `Progress`. Unlike a queue, it is left in order when the worker is killed."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "progress.json"
        self._stage, self._written = "", 0.0

    def __call__(self, stage: str, done: int, total: int, /) -> None:
        if stage != self._stage or time.monotonic() > self._written + _INTERVAL_S:
            self._stage, self._written = stage, time.monotonic()
            draft = self._path.with_suffix(".new")
            with suppress(OSError):  # No job fails for want of showing its progress.
                draft.write_text(json.dumps([stage, int(done), int(total)]), encoding="utf-8")
                draft.replace(self._path)

    def read(self) -> tuple[str, int, int] | None:
        try:
            stage, done, total = json.loads(self._path.read_bytes())
        except (OSError, ValueError):
            return None
        return stage, done, total
