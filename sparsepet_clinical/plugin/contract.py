"""What a plugin declares. A declaration is light: its hooks are imported only when called."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict

from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.errors import InputError, one_line

CONTRACT_VERSION = 1
PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9-]*")
"""The names of plugins and images, which become parts of paths."""


class Settings(BaseModel):
    """Base of a hook's settings. Validation and help come from the fields and their descriptions."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Progress(Protocol):
    """Told that `done` of `total` steps of the named stage are finished."""

    def __call__(self, stage: str, done: int, total: int, /) -> None: ...


def no_progress(stage: str, done: int, total: int, /) -> None:
    """The `Progress` of a caller who shows none."""


class Scope(StrEnum):
    """Where a role's series is looked for."""

    STUDY = "study"
    SCANNER = "scanner"
    """That scanner's latest series before the scan. It lends no identity to the output."""


@dataclass(frozen=True)
class Role:
    """One input. `objection` gives the reason for turning a series down, or None to take it."""

    name: str
    objection: Callable[[SeriesHeader], str | None]
    required: bool = True
    scope: Scope = Scope.STUDY
    _: KW_ONLY
    all_beds: bool = False
    """Whether it takes a series for each bed position of the scan, so that they make one job."""
    needed: Callable[[SeriesHeader, Any], bool] = lambda primary, settings: True
    """Given the primary series and `run`'s settings. A role that is not needed stays empty, and is not missed."""
    awaited: bool = True
    """Whether the node waits a while for an optional role."""
    preferred: tuple[SeriesKind, ...] = ()
    """Kinds that go before any other, the best first."""
    as_attenuation: bool = False
    """Whether a mu-map or CT is given in 1/mm at 511 keV, and not as it is stored."""
    max_age: Callable[[Any], timedelta] | None = None
    """Given `run`'s settings, how long before the scan a scanner's series may have been made."""


@dataclass(frozen=True)
class Hook:
    """A function named as `module:function`, and the class of the settings that it takes."""

    target: str
    settings: type[Settings] = Settings

    def load(self) -> Callable[..., Any]:
        """Import the function. Whatever that raises becomes an `InputError`."""
        try:
            return resolve_name(self.target)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise InputError(f"{self.target} cannot be imported: {one_line(error)}") from error

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self.load()(*arguments)
        except SystemExit as error:  # It would end a whole batch, and perhaps with the status of a success.
            raise InputError(f"{self.target} tried to end the program: {one_line(error)}") from error


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """The object that an entry point in the group `sparsepet_clinical.plugins` names.

    The first role is the primary one: each series that it takes makes a job, and lends it its identity.

    - `run(inputs: Mapping[str, Input], settings, progress) -> Result`
    - `simulate`, `train` and `evaluate(inputs: Sequence[Path], out: Path, settings, progress) -> str`
    - `export_onnx(checkpoint: Path, out: Path) -> str`
    - `example(full: bool, progress) -> Mapping[SeriesKind, Acquisition | Volume]`, the study that `demo` sends

    The text that a hook returns is shown to the user. A checkpoint is a folder whose `checkpoint.json` names
    its plugin under the key `plugin`.
    """

    name: str
    version: str
    contract_version: int
    summary: str
    roles: tuple[Role, ...]
    run: Hook
    depends_on: Callable[[Any], Sequence[Path]] = lambda settings: ()
    """Given `run`'s settings, the files and folders (the model, a mask) whose contents join a job's key."""
    metric_names: tuple[str, ...] = ()
    """Every metric that `run` may return. With them, a misspelt limit is refused before any job runs."""
    simulate: Hook | None = None
    train: Hook | None = None
    export_onnx: Hook | None = None
    evaluate: Hook | None = None
    example: Hook | None = None

    @property
    def hooks(self) -> dict[str, Hook]:
        """Those that it offers, by name."""
        names = ("run", "simulate", "train", "export_onnx", "evaluate", "example")
        return {name: hook for name in names if (hook := getattr(self, name)) is not None}
