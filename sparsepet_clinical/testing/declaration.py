"""What can be checked without running a job."""

import inspect
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import get_args

from sparsepet_clinical.dicom.header import Patient, SeriesHeader, SeriesKind
from sparsepet_clinical.errors import one_line
from sparsepet_clinical.plugin.contract import Hook, Plugin, Role, Scope, Settings
from sparsepet_clinical.plugin.discovery import GROUP, unloadable_hooks

HEAVY_MODULES = ("torch", "numba", "onnxruntime", "tensorflow", "jax", "scipy", "SimpleITK", "matplotlib", "pandas")
_ARGUMENTS = {
    "run": ("inputs", "settings", "progress"),
    **dict.fromkeys(("simulate", "train", "evaluate"), ("inputs", "out", "settings", "progress")),
    "export_onnx": ("checkpoint", "out"),
    "example": ("full", "progress"),
}
_LOAD_ALONE = """
import importlib.metadata, sys
importlib.metadata.entry_points(group=sys.argv[1])[sys.argv[2]].load()
print("", *sys.modules, sep="\\n")
"""


def declaration_breaches(plugin: Plugin) -> Iterator[str]:
    if not plugin.summary:
        yield "It has no summary for `plugins` to show."
    yield from _weight(plugin)
    unloadable = unloadable_hooks(plugin)
    yield from unloadable.values()
    for name, hook in plugin.hooks.items():
        yield from _settings(name, hook)
        if name not in unloadable:
            yield from _signature(name, hook)
    first = plugin.roles[0]
    if not first.required or first.scope is not Scope.STUDY:
        yield f"The first role, {first.name}, lends the output its identity, so it must be required and of the study."
    if required := [name for name, field in plugin.run.settings.model_fields.items() if field.is_required()]:
        yield f"The setting {required[0]} of run has no default, so no node starts until its node.toml gives one."
        return
    defaults = plugin.run.settings.model_construct()
    yield from _dependencies(plugin, defaults)
    for role in plugin.roles:
        if breach := next(_role(role, defaults), None):
            yield breach


def _weight(plugin: Plugin) -> Iterator[str]:
    """Only a new interpreter shows what the declaration itself imports."""
    loaded = subprocess.run(
        [sys.executable, "-P", "-c", _LOAD_ALONE, GROUP, plugin.name],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    if loaded.returncode:
        yield f"Its declaration does not load in a new interpreter: {loaded.stderr.strip().rpartition(os.linesep)[2]}"
    elif not loaded.stdout.startswith("\n"):
        yield "Its declaration prints when it is imported, which spoils the commands' --json."
    if heavy := [name for name in HEAVY_MODULES if name in loaded.stdout.splitlines()]:
        yield f"Its declaration imports {', '.join(heavy)}, which slows every command. Leave that to the hooks."


def _settings(name: str, hook: Hook) -> Iterator[str]:
    if not issubclass(hook.settings, Settings):
        yield f"The settings of {name} must be a subclass of Settings, or a misspelt key would go unnoticed."
    for key, field in hook.settings.model_fields.items():
        if not field.description:
            yield f"The setting {key} of {name} has no description. Put a docstring under it."


def _signature(name: str, hook: Hook) -> Iterator[str]:
    try:
        inspect.signature(hook.load()).bind(*_ARGUMENTS[name])
    except TypeError as error:
        yield f"{hook.target} must be a function of ({', '.join(_ARGUMENTS[name])}): {error}."


def _dependencies(plugin: Plugin, defaults: Settings) -> Iterator[str]:
    for key, field in plugin.run.settings.model_fields.items():
        if Path in (field.annotation, *get_args(field.annotation)):
            probe = Path(key).resolve()
            value = probe if field.annotation in (Path, Path | None) else (probe,)
            try:
                paths = [Path(path) for path in plugin.depends_on(defaults.model_copy(update={key: value}))]
            except Exception as error:
                yield f"depends_on must only list paths, but with {key} set it raised {one_line(error)}"
                continue
            if not any(path.resolve().is_relative_to(probe) for path in paths):
                yield f"depends_on leaves out the setting {key}, so a changed file would give the old result."


def _role(role: Role, defaults: Settings) -> Iterator[str]:
    for header, what in _headers():
        try:
            reason = role.objection(header)
            role.needed(header, defaults)
            max_age = role.max_age(defaults) if role.max_age else timedelta()
        except Exception as error:
            yield f"The role {role.name} must judge by headers alone, but for {what} it raised {one_line(error)}"
            return
        if reason is not None and not (isinstance(reason, str) and reason):
            yield f"The objection of the role {role.name} must give None or a reason. For {what} it gave {reason!r}."
        if not isinstance(max_age, timedelta):
            yield f"The max_age of the role {role.name} must give a timedelta, but gave {max_age!r}."


def _headers() -> Iterator[tuple[SeriesHeader, str]]:
    """A node asks about series that it has not yet fetched, so an objection cannot count on files."""
    for kind in SeriesKind:
        blank = SeriesHeader(kind=kind, files=(), modality="")
        yield blank, f"a series of the kind {kind} whose other headers are blank"
        full = replace(
            blank,
            modality="PT",
            description="Kopf Ü 頭",
            patient=Patient("1", "Site", "A^B", "19700101"),
            study_uid="1.2",
            series_uid="1.2.3",
            acquired=datetime(2000, 1, 1),
            tracer="Unheard of",
            n_volumes=20,
            series_number=0,
        )
        yield full, f"a dynamic series of the kind {kind} with an unknown tracer"
