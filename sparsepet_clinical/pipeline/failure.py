"""Saying in one line why a job failed."""

import errno
import re
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sparsepet_clinical.dicom.header import Patient
from sparsepet_clinical.errors import InputError


@dataclass(frozen=True)
class Failure:
    """Why an attempt gave no result. `reason` may name a patient, so it is kept out of the repr, which Dask logs."""

    reason: str = field(repr=False)
    is_crash: bool = False
    """Another attempt may go better, a bounded number of times."""
    is_blameless: bool = False
    """The cause lies outside the job, so the attempt does not count."""
    is_out_of_room: bool = False
    is_refusal: bool = False
    """This worker cannot take the job, and another may."""


STOPPED = Failure("The node was stopped while it ran.", is_blameless=True)


def failure_of(error: BaseException) -> Failure:
    """Not every exception survives pickling, so a worker sends this."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
            reason = "The disk became full while it ran: the job needs more room than there is."
            return Failure(reason, is_crash=True, is_out_of_room=True)
        cause = cause.__cause__ or cause.__context__
    return Failure(explain(error))


def explain(error: BaseException) -> str:
    """The cause. A fault of the program is given with its place, for the bug report."""
    text = str(error)
    if not isinstance(error, InputError | OSError):
        frames = traceback.extract_tb(error.__traceback__)
        place = f" in {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
        text = f"Unexpected {type(error).__name__}{place}: {error}"
    return " ".join(text.split())


def without_identity(text: str, patients: Iterable[Patient]) -> str:
    """`text` fit for a log. A cause may name a raw file, and scanners name those after the patient."""
    return without_words(
        text, (word for patient in patients for word in (patient.id, *re.split(r"[\^= ]", patient.name)))
    )


def without_words(text: str, words: Iterable[str]) -> str:
    """`text` with stars in place of each word, in any case."""
    for word in sorted(filter(None, set(words)), key=len, reverse=True):
        # A short word is hidden only where it stands alone, or little of the sentence would be left.
        pattern = re.escape(word) if len(word) > 3 else rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
        text = re.sub(pattern, "***", text, flags=re.IGNORECASE)
    return text
