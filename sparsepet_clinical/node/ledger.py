"""The SQLite file in which the node records what it holds, what it owes, and what has happened."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.node.folder import CONFIG_NAME, LEDGER_NAME, require_node, require_owner, sole_use
from sparsepet_clinical.node.migrate import LEDGER_VERSION, migrate

_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())  # An operator's command prints its own outcome.

_ADVICE = {
    **dict.fromkeys((sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR), "Check the disk, and free some room on it."),
    **dict.fromkeys((sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB), "Move it away, and `serve` rebuilds it."),
    **dict.fromkeys((sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY), "Run this as the user who owns the node."),
}

NODE = "node"
"""The actor of what the node does by itself."""


@dataclass(frozen=True)
class Event:
    """One line of the audit trail, and of the log. What an operator typed is kept out of the log by its `level`."""

    action: str
    job: int | None = None
    actor: str = NODE
    detail: str = ""
    level: int = logging.INFO


class Database(sqlite3.Connection):
    """The ledger's connection. `events` and `before_commit` are those of the transaction in hand."""

    folder: Path
    events: list[Event]
    before_commit: dict[Hashable, Callable[[], None]]
    """Each is called once, when all else is done."""

    def note(self, event: Event) -> None:
        self.execute(
            "INSERT INTO audit (time_s, actor, action, job, detail) SELECT running_s, ?, ?, ?, ? FROM counters",
            (event.actor, event.action, event.job, event.detail),
        )
        self.events.append(event)

    def job(self, number: int) -> sqlite3.Row:
        if row := self.execute("SELECT * FROM jobs WHERE id = ?", (number,)).fetchone():
            return row
        raise InputError(f"{self.folder} has no job {number}.")


class Ledger:
    """One connection, which threads may share. A commit is on the disk when it returns.

    Only a caller who `is_sole_user` of the folder has an old ledger migrated without first taking its lock.
    """

    def __init__(self, folder: Path, *, is_sole_user: bool = False) -> None:
        path = folder / LEDGER_NAME
        self.folder = folder
        self.on_change: Callable[[], None] = lambda: None
        """Called after a commit with events, and when another connection is seen to have committed."""
        self._data_version = 0
        self._lock = threading.Lock()
        if not path.exists():
            path.touch(mode=0o600)  # SQLite gives its side files the same mode.
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False, factory=Database)
        self._db.row_factory, self._db.folder, self._db.events = sqlite3.Row, folder, []
        try:
            self._db.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")
            self._bring_up_to_date(path, is_sole_user)
        except BaseException as error:
            self._db.close()
            if not isinstance(error, sqlite3.DatabaseError):
                raise
            raise unusable(folder, error) from None

    @contextmanager
    def transaction(self) -> Iterator[Database]:
        """Commits if the block succeeds, and rolls back if not."""
        with self._begun("IMMEDIATE") as db:
            events = db.events = []
            db.before_commit = {}
            yield db
            for call in db.before_commit.values():
                call()
            self.commit(db)
        for event in events:
            _log(event)
        if events:
            self.on_change()

    def commit(self, db: Database) -> None:
        """Every change to the ledger takes effect here."""
        db.commit()

    @contextmanager
    def snapshot(self) -> Iterator[Database]:
        """For several queries that must agree. It holds up no other process."""
        with self._begun("DEFERRED") as db:
            yield db

    def rows(self, query: str, *parameters: object) -> list[sqlite3.Row]:
        with self.snapshot() as db:
            return db.execute(query, parameters).fetchall()

    def look_for_changes(self) -> None:
        """Notice what an operator's command has committed."""
        [[version]] = self.rows("PRAGMA data_version")
        if version != self._data_version:
            self._data_version = version
            self.on_change()

    def erase_deleted(self) -> None:
        """Deleted rows are overwritten, but their earlier forms last in the write-ahead log until it is emptied."""
        with self._lock:
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _begun(self, how: str) -> Iterator[Database]:
        with self._lock:
            self._db.execute(f"BEGIN {how}")
            try:
                yield self._db
            finally:
                self._db.rollback()

    def _bring_up_to_date(self, path: Path, is_sole_user: bool) -> None:
        [version] = self._db.execute("PRAGMA user_version").fetchone()
        if version > LEDGER_VERSION:
            raise InputError(f"{path} has format version {version}, but this release reads up to {LEDGER_VERSION}.")
        if 0 < version < LEDGER_VERSION and not is_sole_user:
            with sole_use(path.parent):  # An earlier release may still be running on it.
                migrate(self._db)
        elif version < LEDGER_VERSION:
            migrate(self._db)


@contextmanager
def opened(folder: Path, *, to_change: bool = False) -> Iterator[Ledger]:
    """The ledger of a node that may or may not be running, on a connection of its own."""
    if not (folder / LEDGER_NAME).exists():
        require_node(folder)
        require_owner(folder / CONFIG_NAME)
    elif to_change:
        require_owner(folder / LEDGER_NAME)
    with closing(Ledger(folder)) as ledger:
        try:
            yield ledger
        except sqlite3.DatabaseError as error:
            raise unusable(folder, error) from None


def unusable(folder: Path, error: sqlite3.DatabaseError) -> InputError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return InputError(f"{folder / LEDGER_NAME} cannot be used: {error}. {_ADVICE.get(code, '')}".strip())


def _log(event: Event) -> None:
    action = event.action.replace("job ", "is ", 1) if event.job else event.action.capitalize()
    words = [f"Job {event.job}"] * bool(event.job) + [action] + [f"({event.actor})"] * (event.actor != NODE)
    fields = {"job": event.job, "action": event.action, "actor": event.actor}
    _LOG.log(event.level, "%s%s", " ".join(words), event.detail and f": {event.detail}", extra=fields)
