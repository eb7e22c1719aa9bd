"""The node's log: one event a line, and only in our own words, since a library's may quote a patient's header."""

import json
import logging
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

LogFormat = Literal["text", "json"]

_LOG = logging.getLogger(__name__)
_PACKAGE = __name__.partition(".")[0]
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def start_logging(log_format: LogFormat = "text") -> logging.Logger:
    """Send this process's log to stderr. What a call gives as `extra` becomes fields of its JSON line."""
    warnings.simplefilter("ignore")
    logging.setLogRecordFactory(_record)
    logging.getLogger().addHandler(logging.NullHandler())
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines() if log_format == "json" else _TextLines("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger(_PACKAGE)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    threading.excepthook = lambda caught: log_fault(caught.exc_value)
    sys.unraisablehook = lambda caught: log_fault(caught.exc_value)
    return log


def log_fault(error: BaseException | None) -> None:
    """Log a fault of the program by its type and place. Its message is left out."""
    frames = traceback.extract_tb(error.__traceback__) if error else []
    place = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames[-3:]))
    _LOG.error("Unexpected %s in %s", type(error).__name__, place or "an unknown place")


def _record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
    """Blank a library's record where it is made, because the library may have a handler of its own."""
    record = logging.LogRecord(*arguments, **keywords)
    record.exc_info = None
    if (record.name or "").partition(".")[0] != _PACKAGE:
        record.msg, record.args = "A library's message is withheld (%s:%d)", (record.filename, record.lineno)
    return record


class _TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Control characters are escaped, so that a peer's text cannot forge a line."""
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in super().format(record))


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "source": record.name.removeprefix(f"{_PACKAGE}."),
            "message": record.getMessage(),
        }
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        return json.dumps(extra | event, default=str)
