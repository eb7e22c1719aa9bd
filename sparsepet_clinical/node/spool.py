"""Received objects on disk. Each is named by its digest, so no text from a peer becomes a path."""

import hashlib
import json
import os
import re
import sqlite3
import tempfile
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from sparsepet_clinical.dicom.header import SeriesHeader
from sparsepet_clinical.dicom.instance import Instance, read_instance
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.node.duplicates import same_object
from sparsepet_clinical.node.ledger import Ledger
from sparsepet_clinical.staging import PARTIAL_PREFIX, sync

_HEADER = TypeAdapter(SeriesHeader)
_UID = re.compile(r"[0-9][0-9.]{0,63}")


class WrongObjectError(InputError):
    """The data set is not the one that its request announced."""


@dataclass(frozen=True)
class Announced:
    """What a request says of its data set, and who sent it."""

    sop_class_uid: str
    sop_instance_uid: str
    sender: str


class Spool:
    """The folder of received objects, kept in step with the ledger's instances and series."""

    def __init__(self, node_folder: Path, ledger: Ledger) -> None:
        self._folder = node_folder / "spool"
        self._incoming = node_folder / "incoming"
        self._ledger = ledger
        for folder in (self._folder, self._incoming):
            folder.mkdir(mode=0o700, exist_ok=True)
        sync(node_folder)
        for unacknowledged in self._incoming.glob(f"{PARTIAL_PREFIX}*"):
            unacknowledged.unlink()

    def store(self, preamble: bytes, dataset: bytes | memoryview, announced: Announced) -> Instance:
        """Return only once the object would survive a power cut. `preamble` includes the file meta."""
        descriptor, name = tempfile.mkstemp(prefix=PARTIAL_PREFIX, dir=self._incoming)
        draft = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(preamble)
                file.write(dataset)
            instance = _checked(draft, announced)
            sha256 = hashlib.sha256(dataset).hexdigest()
            sync(draft)
            with self._ledger.transaction() as db:
                self._admit(db, draft, sha256, instance, announced.sender)
        finally:
            draft.unlink(missing_ok=True)
        return instance

    def files(self, series: int) -> list[Path]:
        """The first object that came under each of the series' instance UIDs."""
        rows = self._ledger.rows("SELECT sha256 FROM instances WHERE series = ? AND NOT conflicting", series)
        return [self._path(row["sha256"]) for row in rows]

    def dump_header(self, header: SeriesHeader) -> str:
        """JSON without the spool's location, so that the node's folder can be moved."""
        return _HEADER.dump_json(replace(header, files=tuple(Path(f.name) for f in header.files))).decode()

    def load_header(self, text: str) -> SeriesHeader:
        header = _HEADER.validate_json(text)
        return replace(header, files=tuple(self._folder / file for file in header.files))

    @staticmethod
    def digest(path: Path) -> str:
        """The digest of a spooled file's data set."""
        return path.stem

    def _path(self, sha256: str) -> Path:
        return self._folder / f"{sha256}.dcm"

    def _admit(self, db: sqlite3.Connection, draft: Path, sha256: str, instance: Instance, sender: str) -> None:
        series = _series_of(db, instance)
        query = "SELECT sha256 FROM instances WHERE series = ? AND sop_instance_uid = ?"
        known = [row["sha256"] for row in db.execute(query, (series, instance.sop_instance_uid))]
        is_recoded = sha256 not in known and any(same_object(draft, self._path(other)) for other in known)
        if not is_recoded:
            draft.replace(self._path(sha256))  # Also for a duplicate, which thereby mends a lost or damaged file.
            sync(self._folder)
        if is_recoded or sha256 in known:
            _note_duplicate(db, series, instance.sop_instance_uid)
            return
        db.execute(
            "INSERT INTO instances (sha256, series, sop_instance_uid, conflicting, sender) VALUES (?, ?, ?, ?, ?)",
            (sha256, series, instance.sop_instance_uid, bool(known), sender),
        )
        db.execute(
            "UPDATE series SET receiving = 1, n_instances = n_instances + ?, n_conflicts = n_conflicts + ?"
            " WHERE id = ?",
            (not known, bool(known), series),
        )


def _checked(path: Path, announced: Announced) -> Instance:
    """No message quotes the object, because the listener logs them."""
    try:
        instance = read_instance(path)
    except InputError:
        raise InputError("it cannot be parsed, or has no series UID") from None
    if instance.damage:
        raise InputError(f"it {instance.damage}")
    if not all(map(_UID.fullmatch, (instance.study_uid, instance.series_uid, instance.sop_instance_uid))):
        raise InputError("its study, series or instance UID is missing or malformed")
    if (instance.sop_class_uid, instance.sop_instance_uid) != astuple(announced)[:2]:
        raise WrongObjectError("its class or instance UID differs from its request's")
    return instance


def _note_duplicate(db: sqlite3.Connection, series: int, sop_instance_uid: str) -> None:
    """A series that is sent again is matched again, and its failed jobs get another try.

    One instance stands for the series, so that this happens once however many it has.
    """
    [marker] = db.execute("SELECT min(sop_instance_uid) FROM instances WHERE series = ?", (series,)).fetchone()
    if sop_instance_uid == marker:
        db.execute("UPDATE series SET receiving = 1 WHERE id = ?", (series,))
        db.execute(
            "UPDATE jobs SET state = 'waiting', reason = 'Its series is being sent again.', n_attempts = 0,"
            " updated = CURRENT_TIMESTAMP WHERE primary_series = ? AND state = 'failed'",
            (series,),
        )


def _series_of(db: sqlite3.Connection, instance: Instance) -> int:
    """Two patients' objects are two series, even under the same UIDs."""
    identity = [*astuple(instance.patient), instance.study_uid, instance.series_uid]
    fingerprint = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    if row := db.execute("SELECT id FROM series WHERE fingerprint = ?", (fingerprint,)).fetchone():
        return row["id"]
    return db.execute(
        "INSERT INTO series (fingerprint, study_uid, series_uid, modality, n_expected) VALUES (?, ?, ?, ?, ?)"
        " RETURNING id",
        (fingerprint, instance.study_uid, instance.series_uid, instance.modality, instance.n_expected),
    ).fetchone()["id"]
