"""DICOM peers, as users write them: AE@HOST, AE@HOST:PORT, tls://AE@HOST:PORT and DICOMweb URLs."""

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


def _host(found: re.Match[str]) -> str:
    """Scanners' consoles show addresses like 192.000.002.010, which the system would read as octal: 192.0.2.8."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+){3}", found["host"]):
        return ".".join(str(int(part)) for part in found["host"].split("."))
    return found["host"]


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
        return cls(parse_ae_title(found["title"]), _host(found))

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}"


@dataclass(frozen=True)
class Destination:
    """A peer that speaks DICOM's own protocol."""

    ae_title: str
    host: str
    port: int
    tls: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(rf"(?P<tls>(?i:tls)://)?(?P<title>.+)@{_HOST}:(?P<port>[0-9]{{1,5}})", text.strip())
        if not found or not 0 < int(found["port"]) < 65536:
            raise InputError(f"{text!r} is not AE@HOST:PORT, such as PACS@192.0.2.9:104.")
        return cls(parse_ae_title(found["title"]), _host(found), int(found["port"]), bool(found["tls"]))

    def __str__(self) -> str:
        return f"{'tls://' * self.tls}{self.ae_title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class WebDestination:
    """A DICOMweb service. `path` is its root, to which `/studies` is added."""

    host: str
    port: int
    path: str
    tls: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        pattern = rf"(?i:http(?P<tls>s)?)://{_HOST}(?::(?P<port>[0-9]{{1,5}}))?(?P<path>/[!$-;=@-Z_a-z~]*)?"
        found = re.fullmatch(pattern, text.strip())
        if not found or not 0 < (port := int(found["port"] or (443 if found["tls"] else 80))) < 65536:
            # The text is not quoted, since it may hold a password.
            raise InputError("A DICOMweb address is like https://pacs.example/dicom-web, with no login or query.")
        return cls(_host(found), port, (found["path"] or "").rstrip("/").removesuffix("/studies"), bool(found["tls"]))

    @property
    def authority(self) -> str:
        return self.host if self.port == (443 if self.tls else 80) else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"http{'s' * self.tls}://{self.authority}{self.path}"


def parse_destination(text: str) -> Destination | WebDestination:
    is_web = text.strip().lower().startswith(("http://", "https://"))
    return WebDestination.parse(text) if is_web else Destination.parse(text)


def is_uid(text: str) -> bool:
    """Looser than the standard, which scanners break with leading zeros, but never a path, list or wildcard."""
    return re.fullmatch(r"[0-9][0-9.]{0,63}", text) is not None
