"""The SQLite file in which the node records what it holds and what it owes."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from importlib.resources import files
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.staging import sync

LEDGER_NAME = "ledger.sqlite"
LEDGER_VERSION = 1


class JobState(StrEnum):
    """waiting <-> queued -> running -> done, held or failed.

    An interrupted job goes back to queued, and a failed one to waiting when its series is sent again.
    """

    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    HELD = "held"
    FAILED = "failed"
    SUPERSEDED = "superseded"
    """It had not started when its series turned out to make another job, or none."""


class Ledger:
    """One connection, shared by the node's threads. A commit is on the disk when it returns."""

    def __init__(self, folder: Path) -> None:
        path = folder / LEDGER_NAME
        if not path.exists():
            _create(path)
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        try:
            [version] = self._connection.execute("PRAGMA user_version").fetchone()
            if version != LEDGER_VERSION:
                raise InputError(f"{path} has format version {version}, but this release reads {LEDGER_VERSION}.")
            self._connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;")
        except (InputError, sqlite3.DatabaseError) as error:
            self._connection.close()
            raise InputError(f"The ledger cannot be opened: {error}") from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commits if the block succeeds, and rolls back if not."""
        with self._lock, self._connection:
            self._connection.execute("BEGIN")
            yield self._connection

    def rows(self, query: str, *parameters: object) -> list[sqlite3.Row]:
        """Run one statement as a transaction of its own."""
        with self.transaction() as db:
            return db.execute(query, parameters).fetchall()

    def close(self) -> None:
        with self._lock:
            self._connection.close()


def _create(path: Path) -> None:
    """Build it under another name, so that a ledger is never seen without its tables."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)  # SQLite gives its side files the same mode.
    schema = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
    connection = sqlite3.connect(draft)
    try:
        connection.executescript(
            f"BEGIN; {schema} PRAGMA user_version = {LEDGER_VERSION}; COMMIT; PRAGMA journal_mode = WAL;"
        )
    finally:
        connection.close()
    draft.rename(path)
    sync(path.parent)
