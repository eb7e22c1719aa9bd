"""`simulate`, `train`, `evaluate` and `export-onnx`, which each call the plugin's hook of that name."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sparsepet_clinical.cli.options import OutOption, SetOption, parse_assignments
from sparsepet_clinical.errors import InputError

if TYPE_CHECKING:
    from sparsepet_clinical.plugin.contract import Hook

_PluginArgument = Annotated[str, typer.Argument(metavar="PLUGIN", help="As `plugins` names it.")]
_InputsArgument = Annotated[
    list[Path] | None, typer.Argument(metavar="INPUT", help="Data, where the plugin takes any.")
]


def simulate(plugin: _PluginArgument, out: OutOption, inputs: _InputsArgument = None, values: SetOption = None) -> None:
    """Simulate data for a plugin."""
    _call("simulate", plugin, inputs or [], out, values)


def train(plugin: _PluginArgument, out: OutOption, inputs: _InputsArgument = None, values: SetOption = None) -> None:
    """Train a plugin's model."""
    _call("train", plugin, inputs or [], out, values)


def evaluate(plugin: _PluginArgument, out: OutOption, inputs: _InputsArgument = None, values: SetOption = None) -> None:
    """Score a plugin's model against a known truth."""
    _call("evaluate", plugin, inputs or [], out, values)


def export_onnx(
    checkpoint: Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="The folder that `train` wrote.")],
    out: OutOption,
) -> None:
    """Turn a checkpoint into a model folder."""
    try:
        plugin = str(json.loads((checkpoint / "checkpoint.json").read_bytes())["plugin"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{checkpoint} is not a checkpoint: no checkpoint.json in it names a plugin.") from None
    print(_hook(plugin, "export_onnx")(checkpoint, out))


def _call(name: str, plugin: str, inputs: list[Path], out: Path, assignments: list[str] | None) -> None:
    from sparsepet_clinical.cli.progress import progress_bars
    from sparsepet_clinical.plugin.settings import validate_settings

    hook = _hook(plugin, name)
    settings = validate_settings(hook.settings, parse_assignments(assignments), f"{name} {plugin}")
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    with progress_bars() as progress:
        summary = hook(inputs, out, settings, progress)
    print(summary)


def _hook(plugin: str, name: str) -> "Hook":
    from sparsepet_clinical.plugin.discovery import find_plugin

    hook = getattr(find_plugin(plugin), name)
    if hook is None:
        raise InputError(f"The plugin {plugin} does not offer {name.replace('_', '-')}.")
    return hook
