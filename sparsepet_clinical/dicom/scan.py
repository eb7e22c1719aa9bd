"""Finding the series in files, folders and zips."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydicom import uid

from sparsepet_clinical.dicom.archive import unpack_zip
from sparsepet_clinical.dicom.elements import Elements, read_elements
from sparsepet_clinical.dicom.header import Patient, SeriesHeader
from sparsepet_clinical.dicom.instance import IMAGE_CLASSES, Instance, require_elements, summarise
from sparsepet_clinical.dicom.recognise import Overrides
from sparsepet_clinical.dicom.series import SeriesBuilder
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.staging import PARTIAL_PREFIX

MAX_ZIP_DEPTH = 2


@dataclass(frozen=True)
class Unreadable:
    """A file that belongs to no series that we can tell, and the one-line reason."""

    path: Path
    reason: str


@dataclass(frozen=True)
class Found:
    """`origins` maps each folder that a zip was unpacked into to that zip."""

    series: tuple[SeriesHeader, ...]
    other_files: tuple[Path, ...]
    unreadable: tuple[Unreadable, ...]
    origins: Mapping[Path, Path]

    def origin(self, path: Path) -> str:
        """A path as the user knows it: `study.zip/member` for one that was unpacked."""
        for folder in (path, *path.parents):
            if folder in self.origins:
                return str(Path(self.origin(self.origins[folder]), path.relative_to(folder)))
        return str(path)


def scan(paths: Iterable[Path], scratch: Path, *, overrides: Overrides | None = None) -> Found:
    """Sort everything under `paths` into series. Zips are unpacked under `scratch`, which the caller removes.

    A series is one patient's instances with one study and series UID. Copies of an instance count once.
    """
    walk = _Scan(Path(scratch), overrides or {})
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        walk.visit(path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path, 0)
    lost = {
        each.path.parent: each.reason
        for each in walk.unreadable
        if each.path.suffix.lower() != ".zip" and not os.path.isdir(each.path)  # noqa: PTH112
    }
    series = tuple(_doubted(header, lost) for header in walk.series.finish())
    return Found(series, tuple(dict.fromkeys(walk.other_files)), tuple(walk.unreadable), walk.origins)


def describe_series(files: Iterable[Path], *, overrides: Overrides | None = None) -> SeriesHeader:
    """The header of files that are known to be one series."""
    series = _Series(overrides or {})
    for path in files:
        elements, parsed = require_elements(path)
        series.add(path, summarise(path, elements, parsed), elements)
    headers = series.finish()
    if len(headers) != 1:
        raise InputError(f"The files hold {len(headers)} series or patients where one was expected.")
    return headers[0]


def _doubted(header: SeriesHeader, lost: Mapping[Path, str]) -> SeriesHeader:
    """Without a count, the loss of a first or last slice leaves no gap to see. `lost` gives reasons by folder."""
    if header.problem or header.n_expected or header.is_wrapped or not lost:
        return header
    reason = next((lost[path.parent] for path in header.files if path.parent in lost), None)
    return replace(header, problem=reason and f"An unreadable file in its folder may be one of its slices: {reason}")


class _Series:
    def __init__(self, overrides: Overrides) -> None:
        self._overrides = overrides
        self._builders: dict[tuple[Patient, str, str, str, bool], SeriesBuilder] = {}

    def add(self, path: Path, instance: Instance, elements: Elements) -> None:
        # Philips files its presentation states and private objects under the images' series UID.
        is_image = instance.sop_class_uid in IMAGE_CLASSES
        key = (instance.patient, instance.study_uid, instance.series_uid, instance.part, is_image)
        if key not in self._builders:
            self._builders[key] = SeriesBuilder(instance, elements, self._overrides)
        self._builders[key].add(path, instance, elements)

    def finish(self) -> tuple[SeriesHeader, ...]:
        return tuple(
            builder.finish()
            for (patient, study_uid, series_uid, part, is_image), builder in self._builders.items()
            if is_image or (patient, study_uid, series_uid, part, True) not in self._builders
        )


class _Scan:
    def __init__(self, scratch: Path, overrides: Overrides) -> None:
        self.series = _Series(overrides)
        self.other_files: list[Path] = []
        self.unreadable: list[Unreadable] = []
        self.origins: dict[Path, Path] = {}
        self._scratch = scratch
        self._visited: set[Path] = set()

    def visit(self, path: Path, zip_depth: int) -> None:
        try:
            if path.is_file():
                self._file(path, zip_depth)
            elif path.is_dir():
                self._folder(path, zip_depth)
            elif path.is_symlink():
                raise InputError(f"{path.name} is a link to a file that does not exist.")
        except InputError as error:
            self.unreadable.append(Unreadable(path, str(error)))
        except OSError as error:
            self.unreadable.append(Unreadable(path, f"{path.name} cannot be read: {error.strerror}."))

    def _folder(self, folder: Path, zip_depth: int) -> None:
        real = folder.resolve()
        if real not in self._visited:
            self._visited.add(real)
            for name in sorted(os.listdir(folder)):  # noqa: PTH208
                # What macOS adds beside the files that it copies, and what a killed run of ours left half written.
                if name != "__MACOSX" and not name.startswith(("._", PARTIAL_PREFIX)):
                    self.visit(folder / name, zip_depth)

    def _file(self, path: Path, zip_depth: int) -> None:
        suffix = path.suffix.lower()
        if suffix == ".zip":
            self._zip(path, zip_depth + 1)
        elif read := read_elements(path):
            if read[0].text("MediaStorageSOPClassUID") != uid.MediaStorageDirectoryStorage:
                self.series.add(path, summarise(path, *read), read[0])
        elif suffix in (".dcm", ".ima", ".ptd"):
            raise InputError(f"{path.name} is named as DICOM but is empty, truncated or something else.")
        else:
            self.other_files.append(path)

    def _zip(self, path: Path, zip_depth: int) -> None:
        if zip_depth > MAX_ZIP_DEPTH:
            raise InputError(f"{path.name} is a zip nested more than {MAX_ZIP_DEPTH} deep. Unzip it first.")
        if path.resolve() in self._visited:
            return
        self._visited.add(path.resolve())
        self._scratch.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="zip-", dir=self._scratch))
        try:
            unpack_zip(path, folder)
            self.origins[folder] = path
            self._folder(folder, zip_depth)
        finally:
            # Where scratch lies inside a scanned folder, a half-unpacked zip must not be found later.
            self._visited.add(folder.resolve())
