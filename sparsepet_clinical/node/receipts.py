"""What became of each series' jobs, kept outside the ledger so that a rebuilt one neither repeats nor revives them."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from sparsepet_clinical.node.ledger import Database
from sparsepet_clinical.staging import sync

_FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """A job that has a result or was cancelled."""

    plugin: str
    called: str
    state: str
    reason: str
    signature: str
    folder: str | None
    inputs: dict[str, str]
    """The fingerprint of the series in each role, the primary first."""
    sent: dict[str, list[str]]
    """For each destination, the UIDs of the series that it has."""


def write_receipts(db: Database, primary_series: int) -> None:
    """At the transaction's end, so that the file never tells of half of it, such as half of a rebuild."""
    db.before_commit["receipts", primary_series] = partial(_write, db, primary_series)


def _write(db: Database, primary_series: int) -> None:
    query = "SELECT * FROM jobs WHERE primary_series = ? AND (folder NOT NULL OR state = 'cancelled') ORDER BY id"
    receipts = [
        Receipt(
            **{name: job[name] for name in ("plugin", "called", "state", "reason", "signature", "folder")},
            inputs=_inputs(db, job["id"]),
            sent=_sent(db, job["id"], job["state"]),
        )
        for job in db.execute(query, (primary_series,)).fetchall()
    ]
    [fingerprint] = db.execute("SELECT fingerprint FROM series WHERE id = ?", (primary_series,)).fetchone()
    path = receipts_path(db.folder, fingerprint)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_name("draft")  # The ledger's transaction lets in one writer at a time.
    with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        json.dump({"format_version": _FORMAT_VERSION, "jobs": [*map(asdict, receipts)]}, file)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def read_receipts(folder: Path) -> Iterator[Receipt]:
    """Those of one scan come oldest first. A damaged file is passed over: its results' folders still speak."""
    by_series = []
    for path in sorted(receipts_path(folder, "").parent.glob("*.json")):
        with suppress(ValueError, KeyError, TypeError):
            by_series.append([Receipt(**job) for job in json.loads(path.read_bytes())["jobs"]])
    # A first bed that comes late is a new primary series, whose job has more inputs than the one it replaces.
    for receipts in sorted(by_series, key=lambda own: max((len(one.inputs) for one in own), default=0)):
        yield from receipts


def receipts_path(folder: Path, fingerprint: str) -> Path:
    return folder / "receipts" / f"{fingerprint}.json"


def _inputs(db: Database, job: int) -> dict[str, str]:
    query = (
        "SELECT role, fingerprint FROM job_inputs JOIN series ON id = series WHERE job = ? ORDER BY job_inputs.rowid"
    )
    return dict(db.execute(query, (job,)).fetchall())


def _sent(db: Database, job: int, state: str) -> dict[str, list[str]]:
    query = "SELECT destination, sent FROM deliveries WHERE job = ? AND (NOT withdrawn OR ?)"
    return {to: json.loads(sent) for to, sent in db.execute(query, (job, state in ("cancelled", "superseded")))}
