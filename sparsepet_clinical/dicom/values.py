"""Text, numbers and codes in the form that DICOM's value representations allow."""

import re

from pydicom import Dataset


def decimal(number: float) -> str:
    """A DS value, which holds 16 characters."""
    return f"{number + 0.0:.9g}"


def line(text: str, limit: int = 64) -> str:
    """One LO or SH value: no separator, no control character, at most `limit` bytes."""
    return paragraph(re.sub(r"\s", " ", text).replace("\\", "/"), limit)


def paragraph(text: str, limit: int) -> str:
    """An ST or LT value of at most `limit` bytes."""
    printable = re.sub(r"[\x00-\x09\x0b\x0c\x0e-\x1f\x7f-\x9f]", " ", text)
    return printable.encode(errors="replace")[:limit].decode(errors="ignore")


def code(value: str, scheme: str, meaning: str) -> Dataset:
    item = Dataset()
    item.CodeValue = value
    item.CodingSchemeDesignator = scheme
    item.CodeMeaning = meaning
    return item
