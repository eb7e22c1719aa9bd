"""Making a ledger, or bringing an old one up to date. Each script under migrations/ makes the version of its name."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

LEDGER_VERSION = 2


def migrate(db: sqlite3.Connection) -> None:
    """All steps are one transaction, so a crash leaves the old version whole."""
    db.create_function("header_sha256", 1, _header_sha256)
    db.execute("PRAGMA journal_mode = WAL")
    with db:
        db.execute("BEGIN IMMEDIATE")
        [version] = db.execute("PRAGMA user_version").fetchone()
        for step in range(version + 1, LEDGER_VERSION + 1):
            for statement in _statements(step):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {step}")


def _statements(version: int) -> Iterator[str]:
    """One at a time, because `executescript` would end the transaction."""
    statement = ""
    for line in (Path(__file__).parent / f"migrations/{version}.sql").read_text("utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _header_sha256(header: str) -> str:
    from sparsepet_clinical.pipeline.digest import combine  # It loads pydicom, which `jobs list` does not need.

    return combine(Path(name).stem for name in json.loads(header)["files"])
