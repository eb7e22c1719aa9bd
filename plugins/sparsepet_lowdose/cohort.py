"""A cohort: a CSV table with a row for each subject, whose cells name NIfTI files or DICOM series."""

import csv
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsepet_clinical import api
from sparsepet_clinical.api import SeriesHeader, SeriesKind, Volume
from sparsepet_clinical.plugin import InputError
from sparsepet_lowdose.study import MR_CHANNELS, Study

TABLE_NAME = "cohort.csv"
PAIR_NAME = "spheres.json"

_KINDS = {"low": SeriesKind.PET, "standard": SeriesKind.PET} | {
    name: SeriesKind(name) for name in (*MR_CHANNELS, "dwi")
}
_PATHS = (*_KINDS, "labels", "noise_free", "pairs")
_COLUMNS = ("subject", *_PATHS, "simulated")


@dataclass(frozen=True)
class Subject:
    """Only `line` names a subject in messages, since a site's labels and paths may identify patients."""

    label: str
    line: int
    paths: Mapping[str, Path]
    simulated: bool

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(name for name in MR_CHANNELS if name in self.paths or (name != "t1" and "dwi" in self.paths))

    def read(self, column: str) -> Volume:
        return self._read([column])[column]

    def tracer(self) -> str:
        """As the low-dose series states it. NIfTI states none."""
        if _is_nifti(self.paths["low"]):
            return ""
        with tempfile.TemporaryDirectory() as scratch:
            return _only_series(self.paths["low"], Path(scratch), SeriesKind.PET).tracer

    def study(self) -> Study:
        wanted = [name for name in MR_CHANNELS if name in self.paths]
        images = self._read(["low", *wanted, *(["dwi"] if len(wanted) < len(self.channels) else [])])
        return Study(images["low"], {name: images[name] for name in self.channels})

    def _read(self, columns: Sequence[str]) -> dict[str, Volume]:
        images: dict[str, Volume] = {}
        for column in columns:
            path = self.paths[column]
            try:
                if _is_nifti(path) and column != "dwi":
                    images[column] = api.read_nifti(path)
                    continue
                with tempfile.TemporaryDirectory() as scratch:
                    header = _only_series(path, Path(scratch), _KINDS.get(column))
                    if column == "dwi":
                        maps = api.fit_diffusion(header)
                        images = {"fa": maps.fa, "md": maps.md} | images
                    else:
                        images[column] = api.read_volume(header)
            except InputError as error:
                raise InputError(f"Line {self.line} of the cohort, column {column}: {error}") from None
        # Registration tools leave NaN outside their field.
        return {
            name: Volume(np.nan_to_num(v.values, posinf=0, neginf=0), v.affine, v.units) for name, v in images.items()
        }


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def _only_series(path: Path, scratch: Path, kind: SeriesKind | None) -> SeriesHeader:
    if kind is None:
        raise InputError("it must be a NIfTI file.")
    # The column says what an MR series is, whatever its description. Only PET's own header can say it is corrected.
    found = api.scan([path], scratch, overrides={} if kind is SeriesKind.PET else {"*": kind}).series
    if len(found) != 1 or found[0].kind is not kind:
        kinds = ", ".join(series.kind for series in found) or "no DICOM"
        raise InputError(f"it must be one DICOM series of the kind {kind}, but it holds {kinds}.")
    return found[0]


def read_cohort(inputs: Sequence[Path]) -> list[Subject]:
    """The subjects of every table. A folder stands for its cohort.csv; paths are relative to their table."""
    if not inputs:
        raise InputError(f"Name a cohort: a CSV file, or a folder with a {TABLE_NAME} such as `simulate` writes.")
    subjects = [subject for path in inputs for subject in _read_table(path / TABLE_NAME if path.is_dir() else path)]
    first: dict[Path, Subject] = {}
    for subject in subjects:
        if (earlier := first.setdefault(subject.paths["low"].resolve(), subject)) is not subject:
            raise InputError(f"Lines {earlier.line} and {subject.line} of the cohort name the same low-dose scan.")
    return subjects


def _read_table(path: Path) -> list[Subject]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read as UTF-8 text: {getattr(error, 'strerror', 'save it as CSV UTF-8')}."
        ) from None
    for delimiter in ",;\t":
        rows = [
            (line, [cell.strip() for cell in row]) for line, row in enumerate(csv.reader(lines, delimiter=delimiter), 1)
        ]
        headers = [at for at, (_, row) in enumerate(rows) if {"low", "standard"} <= {cell.lower() for cell in row}]
        if headers:
            break
    else:
        raise InputError(f"{path} has no header with the columns low and standard. It may have {', '.join(_COLUMNS)}.")
    names = [cell.lower().replace(" ", "_") for cell in rows[headers[0]][1]]
    for name in filter(None, names):
        if name not in _COLUMNS or names.count(name) > 1:
            raise InputError(f"{path} has an unknown or repeated column {name!r}. It may have {', '.join(_COLUMNS)}.")
    subjects = []
    for line, row in rows[headers[0] + 1 :]:
        if any(row[len(names) :]):
            raise InputError(f"Line {line} of {path} has more cells than its header.")
        if cells := {name: cell for name, cell in zip(names, row, strict=False) if cell}:
            subjects.append(_subject(cells, line, path))
    if not subjects:
        raise InputError(f"{path} lists no subjects.")
    return subjects


def _subject(cells: Mapping[str, str], line: int, table: Path) -> Subject:
    paths = {name: table.parent / Path(cells[name].replace("\\", "/")).expanduser() for name in _PATHS if name in cells}
    for name in ("low", "standard", *paths):
        if name not in paths or not paths[name].exists():
            raise InputError(f"Line {line} of {table}: its {name} is empty, or names a path that does not exist.")
    if paths["low"].samefile(paths["standard"]):
        raise InputError(f"Line {line} of {table} gives the same scan as low and as standard dose.")
    simulated = cells.get("simulated", "").lower() in ("yes", "y", "true", "1")
    return Subject(cells.get("subject", f"line {line}"), line, paths, simulated)
