"""Checks of a node's folder: its disk, who can read it, and its ledger."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from sparsepet_clinical.network.settings import MB, Limits
from sparsepet_clinical.node.doctor.finding import Finding
from sparsepet_clinical.node.folder import CONFIG_NAME, LEDGER_NAME, require_local, spooled_path
from sparsepet_clinical.node.health import disk_problem
from sparsepet_clinical.node.ledger import opened
from sparsepet_clinical.node.migrate import LEDGER_VERSION
from sparsepet_clinical.node.spool import is_intact
from sparsepet_clinical.node.states import JobState
from sparsepet_clinical.node.status import read_summary

_REBUILD = "Stop the node and move the ledger's files away; `serve` then rebuilds it from the spool."


def check_disk(folder: Path, limits: Limits) -> Iterator[Finding]:
    require_local(folder)
    room_mb = shutil.disk_usage(folder).free / MB - limits.reserve_mb
    text = f"It is local, and has {room_mb / 1000:,.1f} GB free above limits.reserve_mb"
    if problem := disk_problem(folder, limits):
        yield Finding("fail", "disk", problem)
    elif room_mb < limits.max_object_mb:
        yield Finding("warn", "disk", f"{text}, which is less than one object may take.")
    else:
        yield Finding("ok", "disk", f"{text}.")


def check_permissions(folder: Path, secrets: list[Path]) -> Iterator[Finding]:
    """What lies in a private folder is out of others' reach whatever its own mode."""
    owner = folder.stat().st_uid
    entries = [path for path in folder.iterdir() if path.name != CONFIG_NAME and path.exists()]
    exposed = [path for path in dict.fromkeys([*entries, *secrets]) if path.exists() and _is_exposed(path)]
    foreign = [path for path in entries if path.lstat().st_uid != owner and path.name != "lost+found"]
    if not os.access(folder, os.W_OK):
        yield Finding("fail", "permissions", f"This user cannot write to {folder}. Run it as the node's user.")
    elif exposed:
        yield Finding("fail", "permissions", f"Other users can open {_listed(exposed)}. Use chmod go-rwx.")
    elif foreign:
        yield Finding("warn", "permissions", f"The folder's owner does not own {_listed(foreign)}. Use chown.")
    else:
        yield Finding("ok", "permissions", "Only the owner can read the node's state and secrets.")


def has_current_ledger(folder: Path) -> bool:
    """Whether queries can open the ledger without making or migrating it."""
    try:
        return _pragma(folder, "user_version") == LEDGER_VERSION
    except sqlite3.DatabaseError:
        return False


def check_ledger(folder: Path, *, deep: bool) -> Iterator[Finding]:
    if not (folder / LEDGER_NAME).exists():
        is_lost = any(spooled_path(folder, "").parent.glob("*.dcm"))
        yield Finding(
            "warn" if is_lost else "ok",
            "ledger",
            f"There is none. `serve` {'rebuilds it' if is_lost else 'makes one'}.",
        )
        return
    try:
        verdict, version = _pragma(folder, "quick_check(1)"), int(_pragma(folder, "user_version"))
    except sqlite3.OperationalError as error:
        yield Finding("fail", "ledger", f"It cannot be opened: {error}.")
        return
    except sqlite3.DatabaseError as error:
        verdict, version = str(error), 0
    if verdict != "ok":
        yield Finding("fail", "ledger", f"It is damaged ({' '.join(str(verdict).split())}). {_REBUILD}")
    elif version < LEDGER_VERSION:
        yield Finding("warn", "ledger", f"It has format version {version}, which `serve` migrates. Back it up first.")
    else:
        yield from _contents(folder, deep)


def _contents(folder: Path, deep: bool) -> Iterator[Finding]:
    summary = read_summary(folder)
    yield Finding("ok", "ledger", f"It is sound, and lists {summary.n_instances:,} objects.")
    is_there = is_intact if deep else Path.exists
    with opened(folder) as ledger:
        query = "SELECT sha256 FROM instances"
        lost = {sha256 for [sha256] in ledger.rows(query) if not is_there(spooled_path(folder, sha256))}
        lost &= {sha256 for [sha256] in ledger.rows(query)}  # Retention may have removed some meanwhile.
    if lost:
        found = f"Objects missing{' or damaged' * deep}: {len(lost):,}, such as {min(lost)}.dcm."
        yield Finding("fail", "spool", f"{found} Restore them, or send their series again.")
    else:
        yield Finding("ok", "spool", f"Every object is there{' and has its digest' * deep}.")
    counts = {state: summary.jobs.get(state, 0) for state in (JobState.FAILED, JobState.HELD)}
    if waiting := [f"{n} {what}" for what, n in (counts | {"to deliver": sum(summary.owed.values())}).items() if n]:
        yield Finding("warn", "jobs", f"{', '.join(waiting)}. `jobs list` says why.")


def _pragma(folder: Path, name: str) -> str | int:
    with closing(sqlite3.connect(f"{(folder / LEDGER_NAME).resolve().as_uri()}?mode=rw", uri=True)) as db:
        return db.execute(f"PRAGMA {name}").fetchone()[0]


def _is_exposed(path: Path) -> bool:
    real = path.resolve()
    return bool(real.stat().st_mode & 0o077) and all(parent.stat().st_mode & 0o011 for parent in real.parents)


def _listed(paths: list[Path]) -> str:
    return ", ".join(map(str, paths[:5])) + " and more" * (len(paths) > 5)
