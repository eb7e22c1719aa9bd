"""Reading a manifest: a spreadsheet that gives each case's files under the user's own label."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from bs4.dammit import UnicodeDammit

from sparsepet_clinical.errors import InputError

MAX_BYTES = 16 * 10**6
_COLUMNS = {
    **dict.fromkeys(("case", "label", "case label", "case id", "subject", "subject id", "id"), "case"),
    **dict.fromkeys(("mr", "mri"), "mr"),
    **dict.fromkeys(("reference", "ref"), "reference"),
    **dict.fromkeys(("mu map", "mumap", "umap", "μ map", "attenuation map"), "mu map"),
    **dict.fromkeys(("hardware map", "hardware mu map"), "hardware map"),
    **{name: name for name in ("pet", "t1", "fa", "md", "dwi")},
}
_REGION = re.compile(r"(?:region|mask|roi|voi)s?(?:[\s:_.-]\s*:?\s*(.*)|(\d*))", re.IGNORECASE | re.DOTALL)
_MR = ("mr", "t1", "fa", "md", "dwi")
_HEADINGS = "case, pet, mr, t1, fa, md, dwi, mu-map, hardware-map, reference and region:NAME"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One case. `labels` are its label and the cells of the user's further columns, by heading."""

    line: int
    labels: dict[str, str]
    pet: Path | None
    mr: tuple[tuple[str, Path], ...]
    """Each with its column: `mr`, or a kind of series."""
    reference: Path | None
    regions: dict[str, Path]
    maps: tuple[tuple[str, Path], ...] = ()
    """Each with its column: `mu map` or `hardware map`."""


@dataclass(frozen=True)
class _Column:
    role: str
    name: str


def read_manifest(path: Path) -> list[Row]:
    """Whatever stands above the headings is passed over. Paths start from the manifest's folder."""
    headings, records = _table(path)
    columns = _columns(path, headings)
    rows: dict[str, Row] = {}
    for line, cells in records:
        filled = [cell for cell in cells if cell]
        if not filled or cells == headings or (cells[0].startswith("#") and len(filled) == 1):
            continue
        if any(cell and (n >= len(columns) or not columns[n].name) for n, cell in enumerate(cells)):
            raise InputError(f"{path.name}, line {line}: a cell has no heading. Quote a cell that holds a comma.")
        row = _row(path, line, list(zip(columns, cells + [""] * len(columns), strict=False)))
        label = row.labels["case"]
        if not label:
            raise InputError(f"{path.name}, line {line}: the case has no label.")
        if label in rows:
            raise InputError(f"{path.name}: lines {rows[label].line} and {line} have one label. Give each its own.")
        rows[label] = row
    if not rows:
        raise InputError(f"{path.name} lists no case under its headings.")
    return list(rows.values())


def _table(path: Path) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The headings and the lines below them. The delimiter is the one that sets `pet` apart soonest."""
    if not path.is_file():
        raise InputError(f"The manifest {path} does not exist.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is larger than a manifest may be ({MAX_BYTES:,} bytes).")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path.name} is not text. Save the sheet as CSV UTF-8.")
    found = []
    for delimiter in ",;\t|":
        records = _records(path, text, delimiter)
        for line, cells in records:
            if {"case", "pet"} <= {_COLUMNS.get(_plain(cell)) for cell in cells}:
                found.append((line, cells, records))
                break
    if not found:
        raise InputError(f"{path.name} has no line of headings with both case and pet. A manifest knows {_HEADINGS}.")
    return min(found, key=lambda each: each[0])[1:]


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.replace("\u200b", "").replace("\ufeff", "").strip() for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path.name}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None


def _plain(heading: str) -> str:
    """As `pet` for `PET_path`, and `mr` for `MR 2`."""
    words = re.sub(r"[\W_]+", " ", heading.casefold()).strip()
    return re.sub(r"( (path|folder|dir|file)s?|(?<=mr) ?\d+|(?<=mri) ?\d+)$", "", words)


def _columns(path: Path, headings: Sequence[str]) -> list[_Column]:
    plain = [_plain(heading) for heading in headings]
    label = next(name for name, role in _COLUMNS.items() if role == "case" and name in plain)
    columns = []
    for heading, name in zip(headings, plain, strict=True):
        role = _COLUMNS.get(name)
        if role and (role != "case" or name == label):
            columns.append(_Column(role, role))
        elif region := _REGION.fullmatch(heading):
            columns.append(_Column("region", region[1] or heading))
        elif close := get_close_matches(name, ["reference", "region"], n=1, cutoff=0.8):
            raise InputError(f"{path.name}: the heading {heading!r} is close to {close[0]}. Correct or rename it.")
        else:
            columns.append(_Column("carried", heading))
    for column in columns:
        if column.name and column.role != "mr" and columns.count(column) > 1:
            raise InputError(f"{path.name} has two columns for {column.name}.")
    return columns


def _row(path: Path, line: int, cells: Sequence[tuple[_Column, str]]) -> Row:
    labels = {"case": next(cell for column, cell in cells if column.role == "case")}
    paths = []
    for column, cell in cells:
        where = f"{path.name}, line {line}, column {column.name}"
        if "\n" in cell and (column.role not in ("case", "carried") or _hides_a_case(path, cell)):
            raise InputError(f"{where}: the cell runs over several lines. Is a quotation mark left open?")
        if column.role in ("case", "carried"):
            if column.role == "carried" and re.search(r"\w[/\\]|\.nii|\.zip", cell) and _exists(_path(path, cell)):
                raise InputError(f"{where}: no such column takes a file. A manifest knows {_HEADINGS}.")
            labels |= {column.name: cell} if column.name else {}
        elif cell.casefold() not in ("", "-", "na", "n/a", "#n/a", "nan", "none", "null"):
            paths.append((column, _path(path, cell)))
    by_role = {column.role: found for column, found in paths}
    return Row(
        line=line,
        labels=labels,
        pet=by_role.get("pet"),
        mr=tuple((column.role, found) for column, found in paths if column.role in _MR),
        maps=tuple((column.role, found) for column, found in paths if column.role.endswith(" map")),
        reference=by_role.get("reference"),
        regions={column.name: found for column, found in paths if column.role == "region"},
    )


def _hides_a_case(manifest: Path, cell: str) -> bool:
    """Whether a later line of a remark has cells of its own, one of which names a file."""
    lines = (re.split(r"[,;\t|]", line) for line in cell.split("\n")[1:])
    parts = (part.strip() for line in lines if len(line) > 1 for part in line if re.search(r"\w", part))
    return any(_exists(_path(manifest, part)) for part in parts)


def _path(manifest: Path, cell: str) -> Path:
    """As written if that exists, and otherwise as Windows, a shell or macOS would have meant it."""
    meant = re.sub(r"^~(?=/)", lambda _: str(Path.home()), cell.strip("\"'").replace("\\", "/").replace("\xa0", " "))
    spellings = (cell, meant, *(unicodedata.normalize(form, meant) for form in ("NFC", "NFD")))
    return next(filter(_exists, (manifest.parent / spelling for spelling in spellings)), manifest.parent / meant)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # A long remark is too long for a name.
        return False
