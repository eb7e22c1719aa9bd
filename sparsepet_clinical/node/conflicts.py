"""Different objects under one instance UID: how they differ, and an operator's choice between them."""

from dataclasses import dataclass
from pathlib import Path

from pydicom.datadict import dictionary_VR, tag_for_keyword

from sparsepet_clinical.dicom.copies import differences
from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.dicom.instance import require_elements
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.node.catalogue import unsettle
from sparsepet_clinical.node.folder import spooled_path
from sparsepet_clinical.node.ledger import Database, opened

_SET_ASIDE = 2
_MOST_DIFFERENCES = 20
_INJECTION = "RadiopharmaceuticalInformationSequence"
_OF_INJECTION = ("RadionuclideTotalDose", "RadiopharmaceuticalStartTime")
_SHOWN_VRS = ("DS", "IS", "TM")
"""Values of other kinds may identify the patient."""


@dataclass(frozen=True)
class Conflict:
    """`differences` are those between the first and the last copy of one of the `n_instances`."""

    role: str
    series_uid: str
    n_instances: int
    differences: list[str]


def read_conflicts(folder: Path, job: int) -> list[Conflict]:
    """The series of the job that await a choice."""
    with opened(folder) as ledger, ledger.snapshot() as db:
        found = [(role, uid, _copies(db, series)) for role, series, uid in conflicting_inputs(db, job)]
    return [
        Conflict(role, uid, len(copies), _differences(*(spooled_path(folder, sha256) for sha256 in copies[0])))
        for role, uid, copies in found
    ]


def conflicting_inputs(db: Database, job: int) -> list[tuple[str, int, str]]:
    """The role, number and UID of each."""
    query = "SELECT role, id, series_uid FROM job_inputs JOIN series ON id = series WHERE job = ? AND n_conflicts"
    return db.execute(query, (job,)).fetchall()


def resolve(db: Database, series: int, *, keep_last: bool) -> None:
    """Every copy stays in the spool, and sending one that was set aside again changes nothing."""
    copies = _copies(db, series)
    n_open = db.execute(
        "UPDATE instances SET conflicting = ? WHERE series = ? AND conflicting = 1", (_SET_ASIDE, series)
    ).rowcount
    if keep_last:
        marks = [mark for first, last in copies for mark in ((_SET_ASIDE, first), (0, last))]
        db.executemany("UPDATE instances SET conflicting = ? WHERE sha256 = ?", marks)
    unsettle(db, series, n_conflicts=-n_open)


def _copies(db: Database, series: int) -> list[tuple[str, str]]:
    """For each disputed instance, the digest of the copy in use and that of the last to come."""
    query = "SELECT sop_instance_uid, sha256 FROM instances WHERE series = ? AND conflicting = ? ORDER BY rowid"
    in_use, last = (dict(db.execute(query, (series, mark)).fetchall()) for mark in (0, 1))
    return [(in_use[uid], sha256) for uid, sha256 in last.items()]


def _differences(first: Path, last: Path) -> list[str]:
    try:
        keywords = differences(first, last)[:_MOST_DIFFERENCES]
        one, other = (require_elements(path)[0] for path in (first, last))
    except (InputError, OSError):
        return ["The copies cannot be compared."]
    return [_in_words(keyword, one, other) for keyword in keywords]


def _in_words(keyword: str, first: Elements, last: Elements) -> str:
    if keyword == _INJECTION:
        one, other = first.item(_INJECTION), last.item(_INJECTION)
        changed = [_in_words(name, one, other) for name in _OF_INJECTION if one.text(name) != other.text(name)]
        return "; ".join(changed) or f"{keyword} differs"
    if tag_for_keyword(keyword) is None or dictionary_VR(keyword) not in _SHOWN_VRS:
        return f"{keyword} differs"
    before, after = (elements.text(keyword)[:80] or "empty" for elements in (first, last))
    return f"{keyword} is {before} in the first and {after} in the last" if before != after else f"{keyword} differs"
