"""A DICOM series as an array that remembers where it came from."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.dicom.one_series import MAX_LISTED, read_one
from sparsepet_clinical.dicom.scan import describe_series, scan
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.imaging.volume import Units, Volume
from sparsepet_clinical.library.scratch import Scratch
from sparsepet_clinical.pipeline.layout import is_held_back


@dataclass(frozen=True, eq=False)
class Series(Volume):
    """A `Volume` with its DICOM headers, which `dataclasses.replace(series, values=...)` keeps."""

    header: SeriesHeader
    plugin_units: Units | None = field(repr=False)
    """Those in which a plugin would get it, if it was read as a plugin would."""
    scratch: Scratch = field(repr=False)
    """Holds the header's files, if they came from a zip or a job."""


def read_series(
    path: str | Path, kind: SeriesKind | str | None = None, *, number: int | str | None = None, suv: bool = False
) -> Series:
    """The one image in a DICOM folder, file or zip, as `convert` reads it.

    `kind`, such as "pet", "t1", "fa" or "md", chooses among several, and so does a series' `number` or UID.
    """
    path, scratch, wanted = Path(path).absolute(), Scratch(), None if kind is None else kind_named(kind)
    found = scan([path], scratch.path)
    # A job's folder may hold a result that failed QA, which only its own folder's name gives.
    visible = tuple(header for header in found.series if not is_held_back(header, [path]))
    header, volume = read_one(
        replace(found, series=visible),
        path,
        suv=suv,
        kind=wanted,
        number=None if number is None else str(number),
        option="kind= or number=",
    )
    for unreadable in found.unreadable[:MAX_LISTED]:
        warnings.warn(f"Passed over: {unreadable.reason}", stacklevel=2)
    header = replace(header, kind=wanted or header.kind)
    return Series(volume.values, volume.affine, volume.units, header, None if suv else volume.units, scratch)


def checked_header(series: Series) -> SeriesHeader:
    """An output's patient, times and dose are read from the header's files, so those must still be this series'."""
    then = series.header
    with suppress(InputError, OSError):
        now = describe_series(then.files)
        if (now.patient, now.study_uid, now.series_uid) == (then.patient, then.study_uid, then.series_uid):
            return then
    raise InputError(
        f"The files of the {then.kind} series were moved or replaced after it was read. Keep them until it is written."
    )


def kind_named(name: SeriesKind | str) -> SeriesKind:
    try:
        return SeriesKind(name.lower())
    except ValueError:
        raise InputError(f"{name!r} is not a kind of series. Known: {', '.join(SeriesKind)}.") from None
