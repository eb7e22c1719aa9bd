"""DICOM peers, as users write them: AE@HOST and AE@HOST:PORT."""

import re
from dataclasses import dataclass
from typing import Self

from sparsepet_clinical.errors import InputError

DEFAULT_AE_TITLE = "SPARSEPET"

_HOST = r"(?P<host>[A-Za-z0-9_][A-Za-z0-9_-]{0,62}(?:\.[A-Za-z0-9_-]{1,63})*)"


def parse_ae_title(text: str) -> str:
    """The title without the spaces around it, which DICOM ignores."""
    title = text.strip()
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title):
        raise InputError(f"{text!r} is not an AE title, which is 1 to 16 ASCII characters without a backslash.")
    return title


@dataclass(frozen=True)
class Sender:
    """Who may connect, and from where."""

    ae_title: str
    host: str

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(rf"(?P<title>.+)@{_HOST}", text.strip())
        if not found:
            raise InputError(f"{text!r} is not AE@HOST, such as SCANNER@192.0.2.7.")
        return cls(parse_ae_title(found["title"]), found["host"])

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}"


@dataclass(frozen=True)
class Destination:
    """Where objects are sent."""

    ae_title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(rf"(?P<title>.+)@{_HOST}:(?P<port>[0-9]{{1,5}})", text.strip())
        if not found or not 0 < int(found["port"]) < 65536:
            raise InputError(f"{text!r} is not AE@HOST:PORT, such as PACS@192.0.2.9:104.")
        return cls(parse_ae_title(found["title"]), found["host"], int(found["port"]))

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}:{self.port}"
