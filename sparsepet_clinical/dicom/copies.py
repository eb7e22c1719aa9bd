"""Whether two files with one SOP Instance UID hold one instance, perhaps in different encodings.

This is the one definition of a duplicate, for folders and for the node. `comparer` states it.
"""

import atexit
import filecmp
import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

_UNCOMPARABLE = ["what cannot be read or decoded"]


def is_copy(first: Path, second: Path) -> bool:
    """What cannot be compared is not a copy, and so is kept."""
    return not differences(first, second)


def differences(first: Path, second: Path) -> list[str]:
    """The keywords, or for private attributes the tags, whose values differ. No value is quoted."""
    with suppress(OSError):
        if filecmp.cmp(first, second, shallow=False):
            return []
    return _COMPARER.ask(first, second)


class _Comparer:
    """A process of its own, since a codec can crash and an object can be huge. It ends itself when idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        atexit.register(self._stop)

    def ask(self, first: Path, second: Path) -> list[str]:
        question = json.dumps([str(first.absolute()), str(second.absolute())])
        with self._lock:
            for _ in range(2):  # The first try may meet a process that has just ended.
                self._process = process = self._process or subprocess.Popen(
                    [sys.executable, "-P", Path(__file__).with_name("comparer.py")],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    text=True,
                )
                assert process.stdin and process.stdout
                try:
                    print(question, file=process.stdin, flush=True)
                    answer = json.loads(process.stdout.readline())
                    return _UNCOMPARABLE if answer is None else answer
                except (OSError, ValueError):
                    self._stop()
                except BaseException:  # Its answer must not be taken for that to the next question.
                    self._stop()
                    raise
        return _UNCOMPARABLE

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


_COMPARER = _Comparer()
