"""Saying in one line why a job failed."""

import re
import traceback
from collections.abc import Iterable
from pathlib import Path

from sparsepet_clinical.dicom.header import Patient
from sparsepet_clinical.errors import InputError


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
