"""Interfile text headers, in STIR's and Siemens' dialects, and the binary files that they describe."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.payload import Payload

MAX_HEADER_BYTES = 16_000_000
OWN_PREFIX = ";sparsepet "
"""Marks the lines that we add. Other readers take them as comments."""

_NUMBER_KINDS = {
    "float": "f",
    "shortfloat": "f",
    "longfloat": "f",
    "signedinteger": "i",
    "unsignedinteger": "u",
}


def plain(text: str) -> str:
    """Text without what Interfile ignores: case, spaces, underscores, `!`, `%`, and the format of a date or time."""
    return re.sub(r"\((?:hh|yyyy):[^()]*\)|[\s_!%]", "", text.lower())


def is_interfile(path: Path) -> bool:
    """Whether the file begins, after any comments, as an Interfile header does."""
    with path.open("rb") as file:
        start = file.read(4096).decode("utf-8-sig", errors="replace")
    first = next((line for line in map(plain, start.splitlines()) if line and line[0] != ";"), "")
    return first.startswith("interfile")


@dataclass(frozen=True)
class Header:
    """Each key's values, in the order written. Keys without a value are left out."""

    path: Path
    entries: Mapping[str, Sequence[str]]
    wrapped: Payload | None = None
    """Where the data is, for a header that came out of a DICOM object."""
    text: str = ""

    def error(self, fault: str) -> InputError:
        return InputError(f"{self.path.name} {fault}")

    def get(self, *keys: str) -> str | None:
        """The value of the first of `keys` that the header has."""
        for key in keys:
            if values := self.entries.get(plain(key)):
                if len(set(map(plain, values))) > 1:
                    raise self.error(f"gives '{key}' more than once, with different values.")
                return values[0]
        return None

    def word(self, *keys: str) -> str:
        """A value that is one of a few words, as `plain` text; empty if absent."""
        return plain(self.get(*keys) or "")

    def number(self, *keys: str) -> float | None:
        text = self.get(*keys)
        return None if text is None else self._parse_number(keys[0], text)

    def integers(self, key: str) -> list[int]:
        """A required whole number, or a list of them in braces."""
        text = self.get(key)
        if text is None:
            raise self.error(f"has no '{key}'.")
        values = [self._parse_number(key, item) for item in text.strip("{}").split(",")]
        if not all(value.is_integer() for value in values):
            raise self.error(f"gives '{key}' as {text[:40]!r}, where whole numbers are expected.")
        return [int(value) for value in values]

    def count(self, key: str, default: int | None = None) -> int:
        """One whole number that is not negative, required unless it has a default."""
        if default is not None and self.get(key) is None:
            return default
        first, *others = self.integers(key)
        if others or first < 0:
            raise self.error(f"gives '{key}' as {self.get(key)!r}, where one whole number of 0 or more is expected.")
        return first

    def _parse_number(self, key: str, text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"gives '{key}' as {text.strip()[:40]!r}, which is not a number with a decimal point.")
        return value

    @property
    def payload(self) -> Payload:
        if self.wrapped:
            return self.wrapped
        path = self._data_file()
        offset = self.count("data offset in bytes[1]", self.count("data offset in bytes", 0))
        return Payload(path, offset, path.stat().st_size - offset)

    @property
    def data_path(self) -> Path:
        return self.payload.path

    def _data_file(self) -> Path:
        """The binary file, which must lie beside the header. An absolute path is taken to be from another machine."""
        name = self.get("name of data file")
        named = PureWindowsPath((name or "").strip('"'))
        is_elsewhere = len(named.parts) > 1 and not named.root
        candidates = [] if is_elsewhere else [named.name]
        if self.path.suffix.lower() == ".hdr":
            # Siemens' headers often keep the name that the file had on the scanner.
            candidates = [self.path.stem, *candidates, self.path.stem + named.suffix]
        for path in (self.path.parent / each for each in candidates if len(os.fsencode(each)) < 256):
            if path.is_file() and path != self.path:
                return path
        if name is None:
            raise self.error("has no 'name of data file'.")
        if is_elsewhere:
            raise self.error("names a data file in another folder. Put the two side by side, and correct the name.")
        raise self.error(f"describes the data file {named.name[:80]!r}, which is not beside it.")

    @property
    def dtype(self) -> np.dtype[Any]:
        kind, size = _NUMBER_KINDS.get(self.word("number format")), self.count("number of bytes per pixel")
        # Big-endian is Interfile's default.
        order = {"littleendian": "<", "bigendian": ">", "": ">"}.get(self.word("imagedata byte order"))
        if kind is None or order is None or size not in ((4, 8) if kind == "f" else (1, 2, 4, 8)):
            raise self.error("gives a number format, size or byte order that is not a standard float or integer.")
        return np.dtype(f"{order}{kind}{size}")

    def check_size(self, n_bytes: int) -> None:
        """Refuse a data file that does not hold exactly `n_bytes` after the offset."""
        payload = self.payload
        skipped = 0 if self.wrapped else payload.offset
        found, promised = skipped + payload.n_bytes, skipped + n_bytes
        if found != promised:
            advice = "The export was probably cut short; export it again."
            raise InputError(
                f"{payload.path.name} holds {found:,} bytes but its header promises {promised:,}. "
                + (advice if found < promised else "The header probably belongs to another file.")
            )

    def map_data(self, n_values: int, dtype: np.dtype[Any] | None = None) -> np.memmap[Any, np.dtype[Any]]:
        """The whole data file as a flat, read-only array."""
        dtype = dtype or self.dtype
        self.check_size(n_values * dtype.itemsize)
        if n_values == 0:
            raise self.error("describes no data.")
        return self.payload.map(dtype)


def read_header(path: Path) -> Header:
    if path.stat().st_size > MAX_HEADER_BYTES:
        raise InputError(f"{path.name} is past the limit of {MAX_HEADER_BYTES:,} bytes for an Interfile header.")
    return parse_header(path, path.read_text(encoding="utf-8-sig", errors="replace"))


def parse_header(path: Path, text: str) -> Header:
    """The header `text`, which the file `path` is or holds."""
    if "\x1b[" in text:
        raise InputError(f"{path.name} holds a terminal's colour codes, which hide its keys. Use the original file.")
    entries: dict[str, list[str]] = {}
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    for line in text.replace("\\\n", "").splitlines():
        key, _, value = line.strip().removeprefix(OWN_PREFIX).partition(";")[0].partition(":=")
        if value := value.strip(" \t\0\xa0"):
            entries.setdefault(plain(key), []).append(value)
    if not entries:
        raise InputError(f"{path.name} has no 'key := value' line: it is empty, or is not UTF-8 text.")
    return Header(path, entries, text=text)


def header_lines(entries: Mapping[str, object], prefix: str = "") -> list[str]:
    """A `key := value` line for each value that is not None. Lists go in braces."""
    lines = []
    for key, value in entries.items():
        if isinstance(value, list):
            value = "{" + ",".join(map(str, value)) + "}"
        if value is not None:
            lines.append(f"{prefix}{key} := {' '.join(str(value).split())}".rstrip())
    return lines


def write_header(path: Path, data_name: str, lines: Sequence[str]) -> None:
    """Write STIR's header for little-endian floats, around the `lines` that describe them."""
    opening = {
        "!INTERFILE": "",
        "!imaging modality": "PT",
        "name of data file": data_name,
        "!version of keys": "STIR6.0",
        "!GENERAL DATA": "",
        "!GENERAL IMAGE DATA": "",
        "!type of data": "PET",
        "imagedata byte order": "LITTLEENDIAN",
        "!PET STUDY (General)": "",
        "!number format": "float",
        "!number of bytes per pixel": 4,
    }
    path.write_text("\n".join([*header_lines(opening), *lines, "!END OF INTERFILE :=\n"]), encoding="utf-8")
