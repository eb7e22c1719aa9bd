"""Arguments and options that several commands share."""

import getpass
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from sparsepet_clinical.errors import InputError

OutOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.")]
NodeArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The node's folder.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting; `plugins` lists them. May be repeated."),
]


def operator_name() -> str:
    """Who is at the command line, for the audit trail. Under sudo it is the person, and not the service's account."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return f"user {os.getuid()}"


def parse_assignments(assignments: Iterable[str] | None, option: str = "--set") -> dict[str, str]:
    """The option's values, by key."""
    values: dict[str, str] = {}
    for assignment in assignments or ():
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise InputError(f"{option} takes KEY=VALUE, not {assignment!r}.")
        if values.setdefault(key, value) != value:
            raise InputError(f"{option} gives {key} twice, as {values[key]!r} and {value!r}.")
    return values
