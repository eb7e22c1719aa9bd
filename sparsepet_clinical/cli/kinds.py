"""The option by which a site names its own series descriptions."""

from collections.abc import Iterable
from typing import Annotated

import typer

from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.errors import InputError

_KINDS = {kind.value: kind for kind in SeriesKind if kind is not SeriesKind.RAW_EMISSION}

KindOption = Annotated[
    list[str] | None,
    typer.Option(
        "--kind",
        metavar="DESCRIPTION=KIND",
        help=f"Take series so described (* matches anything) as one of: {', '.join(_KINDS)}. May be repeated.",
    ),
]


def parse_kinds(assignments: Iterable[str] | None) -> dict[str, SeriesKind]:
    """The values of `--kind`, as `scan` takes them."""
    overrides: dict[str, SeriesKind] = {}
    for assignment in assignments or ():
        pattern, _, name = (part.strip() for part in assignment.rpartition("="))
        if not pattern or name.lower() not in _KINDS:
            raise InputError(f"--kind takes DESCRIPTION=KIND, with one of {', '.join(_KINDS)}, not {assignment!r}.")
        overrides.setdefault(pattern, _KINDS[name.lower()])
    return overrides
