"""The ledger's record of the objects in the spool, by series."""

import hashlib
import json
from contextlib import AbstractContextManager
from dataclasses import astuple, replace

from sparsepet_clinical.dicom.instance import Instance
from sparsepet_clinical.node.ledger import Database, Event, Ledger
from sparsepet_clinical.node.spool import Arrival
from sparsepet_clinical.node.states import JobState, move, touch


class Catalogue:
    """What the spool asks of the ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def transaction(self) -> AbstractContextManager[Database]:
        return self._ledger.transaction()

    def known(self, db: Database, instance: Instance) -> list[str]:
        """The digests of the objects that have come under this instance's patient and UIDs."""
        query = "SELECT sha256 FROM series JOIN instances ON series = id WHERE fingerprint = ? AND sop_instance_uid = ?"
        return [sha256 for [sha256] in db.execute(query, (_filed_under(db, instance), instance.sop_instance_uid))]

    def record(self, db: Database, arrival: Arrival, duplicate_of: str | None) -> None:
        instance = arrival.instance
        is_conflict = duplicate_of is None and bool(self.known(db, instance))
        series = _series_of(db, instance)
        origin = (series, arrival.sender, arrival.called)
        if is_new_origin := db.execute("INSERT OR IGNORE INTO origins VALUES (?, ?, ?)", origin).rowcount:
            db.note(Event("receiving", actor=arrival.sender, detail=_named(instance)))
        if duplicate_of is None:
            received = f"{arrival.received:%Y-%m-%d %H:%M:%S}"
            db.execute(
                "INSERT INTO instances VALUES (?, ?, ?, ?, ?, ?)",
                (arrival.sha256, series, instance.sop_instance_uid, is_conflict, arrival.sender, received),
            )
            unsettle(db, series, n_instances=not is_conflict, n_conflicts=is_conflict, n_bytes=arrival.n_bytes)
        elif is_new_origin or arrival.is_mending or _stands_for_series(db, series, instance):
            if not is_new_origin:
                db.note(Event("receiving again", actor=arrival.sender, detail=_named(instance)))
            unsettle(db, series)
            query = "SELECT job FROM job_inputs JOIN jobs ON id = job WHERE series = ? AND +state = 'failed'"
            for [job] in db.execute(query, (series,)).fetchall():
                move(db, job, JobState.WAITING, "Its series is being sent again.", n_attempts=0)
        else:  # A copy was acknowledged too, so retention starts anew. So does the quiet time, if it is running.
            touch(db, series)
            db.execute(
                "UPDATE series SET revision = revision + 1"
                " WHERE id = ? AND receiving AND n_instances > coalesce(n_expected, 0)",
                (series,),
            )


def unsettle(db: Database, series: int, *, n_instances: int = 0, n_conflicts: int = 0, n_bytes: int = 0) -> None:
    """Add to the series' counts, and have it described and matched anew."""
    db.execute(
        "UPDATE series SET receiving = 1, revision = revision + 1, touched_s = (SELECT running_s FROM counters),"
        " n_instances = n_instances + ?, n_conflicts = n_conflicts + ?, n_bytes = n_bytes + ? WHERE id = ?",
        (n_instances, n_conflicts, n_bytes, series),
    )


def digests_in_use(db: Database, series: int) -> list[str]:
    """One object for each of the series' instance UIDs."""
    query = "SELECT sha256 FROM instances WHERE series = ? AND NOT conflicting"
    return [sha256 for [sha256] in db.execute(query, (series,))]


def fingerprint(instance: Instance) -> str:
    """Two patients' objects are two series, even under the same UIDs. So are two of a vendor's raw objects."""
    identity = [*astuple(instance.patient), instance.study_uid, instance.series_uid, *filter(None, [instance.part])]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()


def _filed_under(db: Database, instance: Instance) -> str:
    """Its fingerprint, or that of its whole series where a ledger from release 0.2 already has it there."""
    if instance.part:
        whole = fingerprint(replace(instance, wraps=None))
        query = "SELECT 1 FROM series JOIN instances ON series = id WHERE fingerprint = ? AND sop_instance_uid = ?"
        if db.execute(query, (whole, instance.sop_instance_uid)).fetchone():
            return whole
    return fingerprint(instance)


def _series_of(db: Database, instance: Instance) -> int:
    key = _filed_under(db, instance)
    if row := db.execute("SELECT id FROM series WHERE fingerprint = ?", (key,)).fetchone():
        return row["id"]
    return db.execute(
        "INSERT INTO series (fingerprint, study_uid, series_uid, modality, n_expected) VALUES (?, ?, ?, ?, ?)"
        " RETURNING id",
        (key, instance.study_uid, instance.series_uid, instance.modality, instance.n_expected),
    ).fetchone()["id"]


def _stands_for_series(db: Database, series: int, instance: Instance) -> bool:
    """True of one instance, so that a series that is sent again is matched once however many it has."""
    [marker] = db.execute("SELECT min(sop_instance_uid) FROM instances WHERE series = ?", (series,)).fetchone()
    return instance.sop_instance_uid == marker


def _named(instance: Instance) -> str:
    return f"series {instance.series_uid} of study {instance.study_uid}"
